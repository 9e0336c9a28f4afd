"""Finding damage in coded pixels with no checksum, by seeing which bytes the picture rests on."""

from collections.abc import Callable

import numpy as np

NOISE = bytes(range(0x95, 0xF5, 3))  # it holds no JPEG marker


def trailing_zeros(content: bytes) -> int:
    return len(content) - len(content.rstrip(b"\0"))


def rests_on(
    content: bytes, start: int, stop: int, pixels: np.ndarray, decode: Callable[[bytes], np.ndarray]
) -> bool:
    """Whether noise in place of these bytes changes the pixels."""
    noise = (NOISE * ((stop - start) // len(NOISE) + 1))[: stop - start]
    try:
        return not np.array_equal(decode(content[:start] + noise + content[stop:]), pixels)
    except MemoryError:
        raise
    except Exception:  # each library has its own
        return True
