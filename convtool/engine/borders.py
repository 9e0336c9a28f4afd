"""Strips that reach past the edge of their maps."""

from collections.abc import Callable

import numpy as np

from convtool.engine.maps import Maps
from convtool.layers.layer import Window


def padded_reader(source: Maps, window: Window) -> Callable[[int, int], np.ndarray]:
    """Reads from a top row to a bottom one, with what `numpy.pad` would put outside the maps."""
    ((above, below), (left, right)), border = window.pads, window.border
    height, width = source.height, source.width
    if border is None:
        return lambda top, bottom: source.read(max(top, 0), min(bottom, height))
    inside, columns_outside = (
        slice(left, left + width),
        np.array([*range(-left, 0), *range(width, width + right)], int),
    )
    if border == "wrap":
        # Read once. Otherwise each strip at an edge would read both ends, in every layer before this one too.
        head, tail = min(max(below, 1), height), min(max(above, 1), height)
        ends = np.concatenate([source.read(0, head), source.read(height - tail, height)], 2)

    def read(top: int, bottom: int) -> np.ndarray:
        if top >= 0 and bottom <= height and not len(columns_outside):
            return source.read(top, bottom)
        rows = np.arange(top, bottom)
        is_outside = (rows < 0) | (rows >= height)
        copied = _fold(rows, height, border)
        needed = rows[~is_outside] if border in ("zero", "wrap") else copied
        first, last = (int(needed.min()), int(needed.max()) + 1) if len(needed) else (0, 1)
        body = source.read(first, last)  # before the next line, or every layer would hold a buffer
        padded = np.empty((*body.shape[:2], bottom - top, left + width + right), np.float32)
        start, stop = max(top, 0), max(min(bottom, height), top, 0)
        padded[:, :, start - top : stop - top, inside] = body[:, :, start - first : stop - first]
        if border == "zero":
            padded[:, :, is_outside] = padded[..., :left] = padded[..., inside.stop :] = 0
            return padded
        wanted = copied[is_outside]
        if border == "wrap":
            padded[:, :, is_outside, inside] = ends[:, :, np.where(wanted < head, wanted, wanted - height)]
        else:
            padded[:, :, is_outside, inside] = body[:, :, wanted - first]
        padded[..., columns_outside + left] = padded[..., _fold(columns_outside, width, border) + left]
        return padded

    return read


def _fold(index: np.ndarray, length: int, border: str) -> np.ndarray:
    """The inside index that each index copies."""
    if border == "wrap":
        return np.asarray(index % length)
    if border in ("zero", "edge") or length == 1:
        return np.asarray(index.clip(0, length - 1))
    repeats_edge = border == "symmetric"
    period = 2 * length if repeats_edge else 2 * length - 2
    index = index % period
    return np.asarray(np.minimum(index, period - repeats_edge - index))
