"""Read protocol buffers in place, and write them.

The `onnx` package takes longer to import than most models take to load and run, and it copies all their
weights. This reader steps over them. A `field` is always one of the numbers in `fields.py`.
"""

import struct
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from convtool.errors import ConvtoolError
from convtool.onnx_format.fields import StringStringEntryProto

# Each field starts with a tag, which is its number followed by three bits for one of these wire types.
WIRE_TYPE_BITS = 3
WIRE_TYPE_MASK = 0b111
VARINT = 0
FIXED64 = 1
LENGTH_DELIMITED = 2
FIXED32 = 5
FIXED_SIZES = {FIXED64: 8, FIXED32: 4}

# A varint has seven bits in each byte, the lowest first. The eighth bit says that another byte follows.
VARINT_BITS = 7
VARINT_MASK = 0x7F
CONTINUES = 0x80
MAX_VARINT_BYTES = 10


class Message:
    """The fields of one message. An absent field reads as zero or as empty, as protocol buffers define."""

    def __init__(self, data: memoryview) -> None:
        self.data = data
        self._varints: dict[int, list[int]] = defaultdict(list)
        self._spans: dict[int, list[memoryview]] = defaultdict(list)
        self._extents: list[tuple[int, int, int]] = []  # each field's number, start and end
        offset = 0
        end = len(data)
        while offset < end:
            start = offset
            tag, offset = _read_varint(data, offset)
            field = tag >> WIRE_TYPE_BITS
            wire_type = tag & WIRE_TYPE_MASK
            if wire_type == VARINT:
                number, offset = _read_varint(data, offset)
                self._varints[field].append(number)
            else:
                if wire_type == LENGTH_DELIMITED:
                    size, offset = _read_varint(data, offset)
                elif wire_type in FIXED_SIZES:
                    size = FIXED_SIZES[wire_type]
                else:
                    raise _damaged("it is no protocol buffer")
                self._spans[field].append(data[offset : offset + size])
                offset += size
            self._extents.append((field, start, offset))
        if offset > end:
            raise _damaged("it ends early")

    def replaced(self, fields: Mapping[int, Any]) -> bytes:
        """Encode a copy of the message with new values, as `encode` takes them, for these fields."""
        unchanged = [self.data[start:end] for field, start, end in self._extents if field not in fields]
        return b"".join([*unchanged, *_encode_pieces(fields)])

    def spans(self, field: int) -> list[memoryview]:
        """Return the raw bytes of each value of a field, other than varints, without copying them."""
        return self._spans.get(field, [])

    def messages(self, field: int) -> Iterator["Message"]:
        """Read a repeated field of messages."""
        return map(Message, self.spans(field))

    def message(self, field: int) -> "Message":
        """Read a field that holds one message. If it is stored several times, the parts are merged."""
        spans = self.spans(field)
        if len(spans) == 1:  # joining would copy a graph with all its weights
            return Message(spans[0])
        return Message(memoryview(b"".join(spans)))

    def texts(self, field: int) -> list[str]:
        """Read a repeated field of strings."""
        return [str(span, "utf-8", "replace") for span in self.spans(field)]

    def text(self, field: int) -> str:
        """Read a field that holds one string. If it is stored several times, the last one counts."""
        texts = self.texts(field)
        return texts[-1] if texts else ""

    def integers(self, field: int) -> list[int]:
        """Read a repeated field of signed integers, whether they are stored one by one or packed."""
        numbers = list(self._varints.get(field, ()))
        for span in self.spans(field):
            offset = 0
            while offset < len(span):
                number, offset = _read_varint(span, offset)
                numbers.append(number)
        # A negative number is stored as its 64-bit two's complement.
        return [number - (number >> 63 << 64) for number in numbers]

    def integer(self, field: int) -> int:
        """Read a field that holds one integer. If it is stored several times, the last one counts."""
        numbers = self.integers(field)
        return numbers[-1] if numbers else 0

    def pairs(self, field: int) -> dict[str, str]:
        """Read a repeated field of keys and values, such as metadata."""
        return {
            entry.text(StringStringEntryProto.key): entry.text(StringStringEntryProto.value)
            for entry in self.messages(field)
        }


def encode(fields: Mapping[int, Any]) -> bytes:
    """Encode a message.

    A value is an int, a float, a string, an encoded message, or a list of those. None leaves a field out.
    """
    return b"".join(_encode_pieces(fields))


def _encode_pieces(fields: Mapping[int, Any]) -> Iterator[bytes | memoryview]:
    for field, values in fields.items():
        if values is None:
            continue
        if not isinstance(values, list | tuple):
            values = [values]
        for value in values:
            if isinstance(value, int):
                yield _encode_tag(field, VARINT) + _encode_varint(value % (1 << 64))
            elif isinstance(value, float):
                yield _encode_tag(field, FIXED32) + struct.pack("<f", value)
            else:
                content = value.encode() if isinstance(value, str) else value
                yield _encode_tag(field, LENGTH_DELIMITED) + _encode_varint(len(content))
                yield content


def _encode_tag(field: int, wire_type: int) -> bytes:
    return _encode_varint(field << WIRE_TYPE_BITS | wire_type)


def _encode_varint(number: int) -> bytes:
    if number < CONTINUES:
        return bytes([number])
    return bytes([number & VARINT_MASK | CONTINUES]) + _encode_varint(number >> VARINT_BITS)


def _read_varint(data: memoryview, offset: int) -> tuple[int, int]:
    """Return the number at an offset, and the offset that follows it."""
    if offset < len(data) and data[offset] < CONTINUES:  # most are a single byte
        return data[offset], offset + 1
    number = 0
    for index, byte in enumerate(data[offset : offset + MAX_VARINT_BYTES]):
        number |= (byte & VARINT_MASK) << (VARINT_BITS * index)
        if byte < CONTINUES:
            return number, offset + index + 1
    raise _damaged("a number in it has no end")


def _damaged(symptom: str) -> ConvtoolError:
    # Fields are read when they are needed, so this may come long after the file was opened.
    return ConvtoolError(f"truncated or damaged ONNX file ({symptom})")
