"""Borders around a whole batch, and the way back for their gradient."""

import numpy as np

from convtool.arithmetic.batched import copy_across, items_last
from convtool.terms import Pair

Pads = tuple[Pair, Pair]


def padded(x: np.ndarray, pads: Pads, border: str) -> np.ndarray:
    """As `numpy.pad`, with the items last in memory."""
    size = (length + sum(sides) for length, sides in zip(x.shape[2:], pads, strict=True))
    out = items_last((*x.shape[:2], *size))
    copy_across(_inside(out, pads), x)
    for lines, outside, inside in _copies(out, pads, border):
        lines[outside] = lines[inside]
    return out


def unpadded(gradient: np.ndarray, pads: Pads, border: str) -> np.ndarray:
    """The gradient before padding. It writes over the one it is given."""
    for lines, outside, inside in _copies(gradient, pads, border):
        lines[inside] += lines[outside]
    return _inside(gradient, pads)


def _inside(x: np.ndarray, pads: Pads) -> np.ndarray:
    (above, below), (left, right) = pads
    return x[:, :, above : x.shape[2] - below, left : x.shape[3] - right]


def _copies(x: np.ndarray, pads: Pads, border: str) -> list[tuple[np.ndarray, int, int]]:
    """Each line of a padded array's border, and the line that it repeats."""
    copies = []
    for axis, (before, after) in enumerate(pads if border != "zero" else (), 2):
        lines = x.swapaxes(0, axis)
        sources = np.pad(np.arange(before, len(lines) - after), (before, after), border)  # type: ignore[call-overload]
        copies += [(lines, line, source) for line, source in enumerate(sources.tolist()) if line != source]
    return copies
