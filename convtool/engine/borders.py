"""Read strips that reach past the edge of their maps."""

from collections.abc import Callable

import numpy as np

from convtool.arithmetic.padding import copied_lines
from convtool.engine.maps import Maps
from convtool.layers.window import Window


def padded_reader(source: Maps, window: Window) -> Callable[[int, int], np.ndarray]:
    """Return a function that reads from a top row to a bottom one, padded as the window says."""
    height, width, border = source.height, source.width, window.border
    if border is None:
        return lambda top, bottom: source.read(max(top, 0), min(bottom, height))
    (above, below), (left, right) = window.pads
    inside = slice(left, left + width)
    columns_outside = np.array([*range(-left, 0), *range(width, width + right)], int)
    if border == "wrap":
        # Both ends are read once, or each strip at an edge would read them in every earlier layer too.
        head, tail = min(max(below, 1), height), min(max(above, 1), height)
        ends = np.concatenate([source.read(0, head), source.read(height - tail, height)], 2)

    def read(top: int, bottom: int) -> np.ndarray:
        if top >= 0 and bottom <= height and not len(columns_outside):
            return source.read(top, bottom)
        rows = np.arange(top, bottom)
        is_outside = (rows < 0) | (rows >= height)
        copied = copied_lines(rows, height, border)
        needed = rows[~is_outside] if border in ("zero", "wrap") else copied
        first, last = (int(needed.min()), int(needed.max()) + 1) if len(needed) else (0, 1)
        # The source is read before the buffer is made, or every layer would hold a buffer at the same time.
        body = source.read(first, last)
        padded = np.empty((*body.shape[:2], bottom - top, left + width + right), np.float32)
        start = max(top, 0)
        stop = max(min(bottom, height), start)
        padded[:, :, start - top : stop - top, inside] = body[:, :, start - first : stop - first]
        if border == "zero":
            padded[:, :, is_outside] = padded[..., :left] = padded[..., inside.stop :] = 0
            return padded
        wanted = copied[is_outside]
        if border == "wrap":  # The last rows are counted from the end of `ends`.
            padded[:, :, is_outside, inside] = ends[:, :, np.where(wanted < head, wanted, wanted - height)]
        else:
            padded[:, :, is_outside, inside] = body[:, :, wanted - first]
        padded[..., columns_outside + left] = padded[..., copied_lines(columns_outside, width, border) + left]
        return padded

    return read
