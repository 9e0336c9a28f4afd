"""Borders around maps, as `numpy.pad` makes them, and the way back for a gradient."""

import numpy as np

from convtool.arithmetic.batched import copy_between_layouts, zeros_items_last
from convtool.terms import Pads


def copied_lines(lines: np.ndarray, length: int, border: str) -> np.ndarray:
    """For rows or columns that may lie outside a map of this length, return the lines that they copy.

    A border of zeros copies nothing, and gets the nearest line.
    """
    if border == "wrap":
        return np.asarray(lines % length)
    if border in ("zero", "edge") or length == 1:
        return np.asarray(lines.clip(0, length - 1))
    # A mirrored map repeats with a period of about twice its length. Only `symmetric` repeats the edge too.
    period = 2 * length if border == "symmetric" else 2 * length - 2
    last = period - 1 if border == "symmetric" else period
    lines = lines % period
    return np.asarray(np.minimum(lines, last - lines))


def padded(x: np.ndarray, pads: Pads, border: str) -> np.ndarray:
    """Pad a batch of (N, C, H, W). In memory, the result has the items along its last axis."""
    size = (length + sum(sides) for length, sides in zip(x.shape[2:], pads, strict=True))
    out = zeros_items_last((*x.shape[:2], *size))
    copy_between_layouts(_inside(out, pads), x)
    for lines, outside, inside in _copies(out, pads, border):
        lines[outside] = lines[inside]
    return out


def unpadded(gradient: np.ndarray, pads: Pads, border: str) -> np.ndarray:
    """Turn the gradient at a padded batch into that at the batch itself, in place."""
    for lines, outside, inside in _copies(gradient, pads, border):
        lines[inside] += lines[outside]
    return _inside(gradient, pads)


def _inside(x: np.ndarray, pads: Pads) -> np.ndarray:
    (above, below), (left, right) = pads
    return x[:, :, above : x.shape[2] - below, left : x.shape[3] - right]


def _copies(x: np.ndarray, pads: Pads, border: str) -> list[tuple[np.ndarray, int, int]]:
    """List each line of a padded array's border: the array along that axis, the line, and its source."""
    if border == "zero":
        return []
    copies = []
    for axis, (before, after) in enumerate(pads, 2):
        lines = x.swapaxes(0, axis)
        sources = before + copied_lines(np.arange(len(lines)) - before, len(lines) - before - after, border)
        copies += [(lines, line, source) for line, source in enumerate(sources.tolist()) if line != source]
    return copies
