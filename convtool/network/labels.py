"""Read a file of class names, with one on each line."""

from convtool import limits
from convtool.errors import ConvtoolError, about

MAX_BYTES = 16_000_000
NOT_UTF_8 = "it is not UTF-8 text; save it as UTF-8"


def read_labels(path: str) -> tuple[str, ...]:
    """Return the names in order. Blank lines are left out."""
    with about(path), open(path, "rb") as stream:
        content = stream.read(MAX_BYTES + 1)
        limits.check("its size in bytes", len(content), MAX_BYTES)
        try:
            text = content.decode("utf-8-sig")
        except UnicodeDecodeError:
            raise ConvtoolError(NOT_UTF_8) from None
        if "\0" in text:  # UTF-16 without a byte order mark decodes, but is full of these.
            raise ConvtoolError(NOT_UTF_8)
        lines = [line.strip() for line in text.splitlines() if line.strip()]
        if not lines:
            raise ConvtoolError("it holds no names; write one a line")
    # Teachable Machine writes each class's number before its name.
    numbered = [line.split(maxsplit=1) for line in lines]
    if all(len(words) == 2 and words[0].rstrip(":,") == str(index) for index, words in enumerate(numbered)):
        return tuple(name for _, name in numbered)
    return tuple(lines)
