"""Protocol buffers, read in place.

The `onnx` package takes longer to import and to copy a model's weights than the model takes to run. This
reader steps over the weights.
"""

from collections import defaultdict
from collections.abc import Iterator

VARINT, SIZED = 0, 2
FIXED_BYTES = {1: 8, 5: 4}


class Message:
    """The fields of one message, by their numbers in onnx.proto."""

    def __init__(self, data: memoryview) -> None:
        self._numbers: dict[int, list[int]] = defaultdict(list)
        self._spans: dict[int, list[memoryview]] = defaultdict(list)
        at, end = 0, len(data)
        while at < end:
            key, at = _varint(data, at)
            field, kind = key >> 3, key & 7
            if kind == VARINT:
                number, at = _varint(data, at)
                self._numbers[field].append(number)
                continue
            if kind != SIZED and kind not in FIXED_BYTES:
                raise ValueError("it is no protocol buffer")
            size, at = _varint(data, at) if kind == SIZED else (FIXED_BYTES[kind], at)
            if at + size > end:
                raise ValueError("it ends early")
            self._spans[field].append(data[at : at + size])
            at += size

    def spans(self, field: int) -> list[memoryview]:
        return self._spans.get(field, [])

    def messages(self, field: int) -> Iterator["Message"]:
        return map(Message, self.spans(field))

    def message(self, field: int) -> "Message":
        """An absent message reads as an empty one."""
        first, *more = self.spans(field) or [memoryview(b"")]
        return Message(memoryview(b"".join([first, *more])) if more else first)

    def texts(self, field: int) -> list[str]:
        return [str(span, "utf-8") for span in self.spans(field)]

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


def _varint(data: memoryview, at: int) -> tuple[int, int]:
    if data[at] < 0x80:
        return data[at], at + 1
    number = 0
    for index, byte in enumerate(data[at : at + 10]):
        number |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return number, at + index + 1
    raise ValueError("a number in it has no end")
