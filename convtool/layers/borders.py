"""Strips that reach past the edge of their maps."""

from itertools import pairwise

import numpy as np

from convtool.engine.maps import Maps
from convtool.terms import Pair


def read_padded(source: Maps, rows: Pair, columns: Pair, border: str) -> np.ndarray:
    """The region from start to stop on each axis. Outside lies zero, or what `numpy.pad` would put there."""
    (top, bottom), (left, right) = rows, columns
    if top >= 0 and left >= 0 and bottom <= source.height and right <= source.width:
        return source.read(top, bottom)[..., left:right]
    first, last = max(top, 0), min(bottom, source.height)
    body = source.read(first, last) if first < last else None  # first, or every layer would hold a buffer
    right_edge = max(right, source.width)
    padded = np.empty((source.items, source.channels, bottom - top, right_edge - left), np.float32)
    inside = slice(-left, source.width - left)
    if body is not None:
        padded[:, :, first - top : last - top, inside] = body
    rows_outside = np.r_[top : min(bottom, 0), max(top, source.height) : bottom]
    columns_outside = np.r_[left:0, source.width : right_edge]
    if border != "zero":
        wanted = _fold(rows_outside, source.height, border)
        for start, stop in _runs(np.unique(wanted)):
            found = (wanted >= start) & (wanted < stop)
            at_hand = first <= start and stop <= last
            block = padded[:, :, start - top :, inside] if at_hand else source.read(start, stop)
            padded[:, :, rows_outside[found] - top, inside] = block[:, :, wanted[found] - start]
        padded[..., columns_outside - left] = padded[..., _fold(columns_outside, source.width, border) - left]
    else:
        padded[:, :, rows_outside - top] = 0
        padded[..., : inside.start] = padded[..., inside.stop :] = 0
    return padded[..., : right - left]


def _fold(index: np.ndarray, length: int, border: str) -> np.ndarray:
    """The inside index that each outside index copies."""
    if border == "wrap":
        return np.asarray(index % length)
    if border == "edge" or length == 1:
        return np.asarray(index.clip(0, length - 1))
    repeats_edge = border == "symmetric"
    period = 2 * length if repeats_edge else 2 * length - 2
    index = index % period
    return np.asarray(np.minimum(index, period - repeats_edge - index))


def _runs(ascending: np.ndarray) -> list[Pair]:
    cuts = [*np.flatnonzero(np.diff(ascending, prepend=-2) > 1), len(ascending)]
    return [(int(ascending[start]), int(ascending[stop - 1]) + 1) for start, stop in pairwise(cuts)]
