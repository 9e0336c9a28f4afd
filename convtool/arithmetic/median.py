"""The median of sliding windows.

Small windows go through a sorting network, which is a fixed sequence of comparisons. Since the sequence does
not depend on the values, each step is one `np.minimum` or `np.maximum` of whole arrays, and serves every
window at once. Two things keep the steps few. Each column of a window is sorted once for all the windows that
share it, and merging the columns takes only the steps that lead to the middle value.

Large windows, and windows with absent pixels, are copied out and sorted one by one.
"""

import math
from functools import cache
from itertools import zip_longest
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from convtool.arithmetic.windows import windows_covering
from convtool.terms import Pair

MAX_NETWORK_TAPS = 81  # Above this, sorting each window is faster.
NETWORK_BLOCK_BYTES = 1 << 18  # With this much output at a time, the network's arrays stay in cache.
SORT_BLOCK_VALUES = 1 << 18


def median(
    x: np.ndarray, size: Pair, stride: Pair, upper: bool = False, absent: np.ndarray | None = None
) -> np.ndarray:
    """Return the median of each window of (N, C, H, W), as float32 (N, C, h, w).

    The median of an even count is the mean of the middle two, or the greater of them if `upper` is set.
    `absent` is a mask, which broadcasts to `x`, of pixels that take no part. A window gives NaN if it holds a
    NaN that is not absent, or if all its pixels are absent.
    """
    out = np.full(_windows(x, size, stride).shape[:4], np.nan, np.float32)
    if math.prod(size) <= MAX_NETWORK_TAPS:
        _median_by_network(x, size, stride, upper, out)
        to_sort = np.zeros(out.shape, bool)
    else:
        to_sort = np.ones(out.shape, bool)
    absent_windows = None
    if absent is not None:
        to_sort |= windows_covering(absent, size, stride)
        to_sort &= windows_covering(~absent, size, stride)  # A window with nothing in it needs no sorting.
        absent_windows = _windows(np.broadcast_to(absent, x.shape), size, stride)
    _median_by_sorting(_windows(x, size, stride), absent_windows, to_sort, upper, out)
    return out


def _windows(x: np.ndarray, size: Pair, stride: Pair) -> np.ndarray:
    """View (N, C, H, W) as (N, C, h, w, kh, kw)."""
    return sliding_window_view(x, size, (2, 3))[:, :, :: stride[0], :: stride[1]]


def _middle_ranks(count: np.ndarray, upper: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return the ranks of the two values whose mean is the median. They may be the same."""
    high = count // 2
    low = high if upper else (count - 1) // 2
    return low, high


def _median_by_sorting(
    windows: np.ndarray, absent_windows: np.ndarray | None, wanted: np.ndarray, upper: bool, out: np.ndarray
) -> None:
    """Sort the windows, (N, C, h, w, kh, kw), where `wanted` is true, and write their medians to `out`."""
    taps = math.prod(windows.shape[4:])
    flat_indices = np.flatnonzero(wanted)
    block = max(1, SORT_BLOCK_VALUES // taps)
    for first in range(0, len(flat_indices), block):
        indices = np.unravel_index(flat_indices[first : first + block], out.shape)
        values = windows[indices].reshape(-1, taps)
        counts = np.full(len(values), taps)
        if absent_windows is not None:
            is_absent = absent_windows[indices].reshape(-1, taps)
            values[is_absent] = np.inf  # They then sort after the values that count.
            counts -= is_absent.sum(1)
        values.sort(1)
        low, high = (values[np.arange(len(values)), rank] for rank in _middle_ranks(counts, upper))
        has_nan = np.isnan(values[:, -1])  # NaN sorts last of all.
        # Halving first keeps the sum from overflowing.
        out[indices] = np.where(has_nan, np.nan, np.where(low == high, low, low / 2 + high / 2))


def _median_by_network(x: np.ndarray, size: Pair, stride: Pair, upper: bool, out: np.ndarray) -> None:
    """Write the median of every window of (N, C, H, W) to `out`, a block of maps or of rows at a time."""
    rows, columns = size
    height, width = out.shape[2:]
    ranks = tuple({int(rank) for rank in _middle_ranks(np.array(rows * columns), upper)})
    sort_column = _merging_network(rows, 1, tuple(range(rows)))
    merge_columns = _merging_network(columns, rows, ranks)

    x, divisor = _as_bytes_if_exact(x)
    maps = x.reshape(-1, *x.shape[2:])
    out = out.reshape(-1, height, width)
    block_rows = max(1, NETWORK_BLOCK_BYTES // (width * x.itemsize))
    block_maps = max(1, block_rows // height)
    for first in range(0, len(maps), block_maps):
        for top in range(0, height, block_rows):
            target = out[first : first + block_maps, top : top + block_rows]
            source = maps[first : first + block_maps, top * stride[0] :]
            # After this, `by_rank[r]` holds the value of rank r in the column that starts at each pixel.
            by_rank = sort_column.run(
                [source[:, row :: stride[0]][:, : target.shape[1]] for row in range(rows)]
            )
            sorted_columns = [
                values[..., column :: stride[1]][..., :width]
                for column in range(columns)
                for values in by_rank
            ]
            middle = [values / divisor for values in merge_columns.run(sorted_columns)]
            target[...] = middle[0] if len(middle) == 1 else middle[0] / 2 + middle[1] / 2


def _as_bytes_if_exact(x: np.ndarray) -> tuple[np.ndarray, np.float32]:
    """Return the values as uint8 if that loses nothing, with the divisor that restores them.

    Bytes sort four times as fast as floats. An 8-bit picture was divided by 255, and a measurement was not.
    """
    for divisor in (np.float32(255), np.float32(1)):
        with np.errstate(invalid="ignore", over="ignore"):
            levels = (x * divisor).astype(np.uint8)
        if np.array_equal(levels / divisor, x):
            return levels, divisor
    return x, np.float32(1)


class _Step(NamedTuple):
    """One step of a network. Values are numbered, starting with the network's inputs."""

    result: int
    operation: np.ufunc  # np.minimum or np.maximum
    operands: tuple[int, int]


class _Network(NamedTuple):
    steps: list[_Step]
    outputs: list[int]
    last_reader: dict[int, int]  # for each value but the outputs, the result of the last step to read it

    def run(self, inputs: list[np.ndarray]) -> list[np.ndarray]:
        """Apply the steps to arrays of one shape, and return the outputs."""
        values = dict(enumerate(inputs))
        for result, operation, (first, second) in self.steps:
            values[result] = operation(values[first], values[second])
            for operand in (first, second):
                if self.last_reader.get(operand) == result:
                    del values[operand]  # The next step can then reuse memory that is in cache.
        return [values[output] for output in self.outputs]


@cache
def _merging_network(list_count: int, list_length: int, ranks: tuple[int, ...]) -> _Network:
    """Build the network that takes sorted lists, one after another, and gives the values of these ranks."""
    input_count = list_count * list_length
    steps: list[_Step] = []

    def compare(first: int, second: int) -> list[int]:
        low = input_count + len(steps)
        high = low + 1
        steps.append(_Step(low, np.minimum, (first, second)))
        steps.append(_Step(high, np.maximum, (first, second)))
        return [low, high]

    def merge(first: list[int], second: list[int]) -> list[int]:
        """Merge two sorted lists by Batcher's odd-even method."""
        if not first or not second:
            return first + second
        if len(first) == len(second) == 1:
            return compare(first[0], second[0])
        evens = merge(first[::2], second[::2])
        odds = merge(first[1::2], second[1::2])
        merged = evens[:1]
        for odd, even in zip_longest(odds, evens[1:]):
            if odd is None:
                merged.append(even)
            elif even is None:
                merged.append(odd)
            else:
                merged += compare(odd, even)
        return merged

    queue = [list(range(start, start + list_length)) for start in range(0, input_count, list_length)]
    while len(queue) > 1:
        queue = [*queue[2:], merge(queue[0], queue[1])]
    return _pruned_network(steps, [queue[0][rank] for rank in ranks])


def _pruned_network(steps: list[_Step], outputs: list[int]) -> _Network:
    """Return the network of only those steps that the outputs depend on."""
    needed = set(outputs)
    for step in reversed(steps):
        if step.result in needed:
            needed.update(step.operands)
    steps = [step for step in steps if step.result in needed]
    last_reader = {value: step.result for step in steps for value in step.operands if value not in outputs}
    return _Network(steps, outputs, last_reader)
