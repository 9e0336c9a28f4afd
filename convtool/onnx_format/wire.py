"""Protocol buffers, read in place and written.

The `onnx` package takes longer to import than most models take to load and run, and it copies all their
weights. This reader steps over them.
"""

import struct
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from convtool.errors import ConvtoolError

VARINT, DOUBLE, SIZED, FLOAT = 0, 1, 2, 5
FIXED_BYTES = {DOUBLE: 8, FLOAT: 4}


class Message:
    """The fields of one message, by their numbers in onnx.proto."""

    def __init__(self, data: memoryview) -> None:
        self.data = data
        self._numbers: dict[int, list[int]] = defaultdict(list)
        self._spans: dict[int, list[memoryview]] = defaultdict(list)
        self._extents: list[tuple[int, int, int]] = []
        at, end = 0, len(data)
        while (start := at) < end:
            key, at = _varint(data, at)
            field, kind = key >> 3, key & 7
            if kind == VARINT:
                number, at = _varint(data, at)
                self._numbers[field].append(number)
            elif kind == SIZED or kind in FIXED_BYTES:
                size, at = _varint(data, at) if kind == SIZED else (FIXED_BYTES[kind], at)
                self._spans[field].append(data[at : at + size])
                at += size
            else:
                raise _damaged("it is no protocol buffer")
            self._extents.append((field, start, at))
        if at > end:
            raise _damaged("it ends early")

    def replaced(self, fields: Mapping[int, Any]) -> bytes:
        """A copy with these fields in place of its own."""
        kept = [self.data[start:stop] for field, start, stop in self._extents if field not in fields]
        return b"".join([*kept, *_pieces(fields)])

    def spans(self, field: int) -> list[memoryview]:
        return self._spans.get(field, [])

    def messages(self, field: int) -> Iterator["Message"]:
        return map(Message, self.spans(field))

    def message(self, field: int) -> "Message":
        """An absent message reads as an empty one."""
        first, *more = self.spans(field) or [memoryview(b"")]
        return Message(memoryview(b"".join([first, *more])) if more else first)

    def texts(self, field: int) -> list[str]:
        return [str(span, "utf-8", "replace") for span in self.spans(field)]

    def text(self, field: int) -> str:
        return ["", *self.texts(field)][-1]

    def integers(self, field: int) -> list[int]:
        """Signed, whether they are stored one by one or packed."""
        numbers = list(self._numbers.get(field, ()))
        for span in self.spans(field):
            at = 0
            while at < len(span):
                number, at = _varint(span, at)
                numbers.append(number)
        return [number - (number >> 63 << 64) for number in numbers]

    def integer(self, field: int) -> int:
        return [0, *self.integers(field)][-1]

    def pairs(self, field: int) -> dict[str, str]:
        return {entry.text(1): entry.text(2) for entry in self.messages(field)}


def encode(fields: Mapping[int, Any]) -> bytes:
    """Values are whole numbers, floats, text and encoded messages, or lists of those."""
    return b"".join(_pieces(fields))


def _pieces(fields: Mapping[int, Any]) -> Iterator[bytes | memoryview]:
    for field, values in fields.items():
        for value in values if isinstance(values, list | tuple) else [values]:
            if isinstance(value, int):
                yield _as_varint(field << 3 | VARINT) + _as_varint(value % (1 << 64))
            elif isinstance(value, float):
                yield _as_varint(field << 3 | FLOAT) + struct.pack("<f", value)
            else:
                content = value.encode() if isinstance(value, str) else value
                yield _as_varint(field << 3 | SIZED) + _as_varint(len(content))
                yield content


def _as_varint(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + _as_varint(number >> 7)


def _varint(data: memoryview, at: int) -> tuple[int, int]:
    if at < len(data) and data[at] < 0x80:
        return data[at], at + 1
    number = 0
    for index, byte in enumerate(data[at : at + 10]):
        number |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return number, at + index + 1
    raise _damaged("a number in it has no end")


def _damaged(sign: str) -> ConvtoolError:
    """Fields are read when they are needed, so this may come long after the file was opened."""
    return ConvtoolError(f"truncated or damaged ONNX file ({sign})")
