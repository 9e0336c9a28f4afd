"""Find damage in coded pixels that have no checksum, by testing which bytes the picture depends on."""

from collections.abc import Callable

import numpy as np

NOISE = bytes(range(0x95, 0xF5, 3))  # It has no 0xFF, and so holds no JPEG marker.


def count_trailing_zeros(content: bytes) -> int:
    """Count the zero bytes at the end of the content."""
    return len(content) - len(content.rstrip(b"\0"))


def pixels_depend_on(
    content: bytes, start: int, stop: int, pixels: np.ndarray, decode: Callable[[bytes], np.ndarray]
) -> bool:
    """Tell whether noise in place of `content[start:stop]` changes the pixels that `decode` gives."""
    length = stop - start
    noise = (NOISE * (length // len(NOISE) + 1))[:length]
    try:
        return not np.array_equal(decode(content[:start] + noise + content[stop:]), pixels)
    except MemoryError:
        raise
    except Exception:  # Each library reports damage with exceptions of its own.
        return True
