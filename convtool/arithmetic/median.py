"""The median of sliding windows.

Small windows go through a sorting network, whose steps are `minimum` and `maximum` of whole arrays. Each
column is sorted once for all the windows that share it, and only the steps that lead to the middle are taken.
"""

import math
from functools import cache
from itertools import zip_longest

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from convtool.arithmetic.windows import covering
from convtool.terms import Pair

NETWORK_TAPS = 81  # above this, sorting each window is faster
NETWORK_BYTES = 1 << 18  # of outputs to work on at once, so that the network's arrays stay in cache
SORTED_VALUES = 1 << 18

Steps = list[tuple[np.ufunc, int, int]]
"""Each makes a new value from two earlier ones. The inputs are the first values."""


def median(
    x: np.ndarray, size: Pair, stride: Pair, upper: bool = False, absent: np.ndarray | None = None
) -> np.ndarray:
    """(N, C, H, W) to (N, C, h, w). Of an even count it is the mean of the middle two, or the `upper` one.
    Pixels that are marked `absent` take no part."""
    windows = sliding_window_view(x, size, (2, 3))[:, :, :: stride[0], :: stride[1]]
    out, taps = np.full(windows.shape[:4], np.nan, np.float32), math.prod(size)
    if taps <= NETWORK_TAPS:
        _by_network(x, size, stride, upper, out)
        unsorted = np.zeros(out.shape, bool)
    else:
        unsorted = np.ones(out.shape, bool)
    if absent is not None:
        unsorted |= covering(absent, size, stride)
        unsorted &= covering(~absent, size, stride)  # a window with nothing in it needs no sorting
        absences = sliding_window_view(np.broadcast_to(absent, x.shape), size, (2, 3))
    places, group = np.flatnonzero(unsorted), max(1, SORTED_VALUES // taps)
    for first in range(0, len(places), group):
        at = np.unravel_index(places[first : first + group], out.shape)
        values, counts = windows[at].reshape(-1, taps), np.full(len(at[0]), taps)
        if absent is not None:
            gone = absences[:, :, :: stride[0], :: stride[1]][at].reshape(-1, taps)
            values[gone], counts = np.inf, counts - gone.sum(1)
        values.sort(1)
        low, high = (values[np.arange(len(values)), rank] for rank in _middle(counts, upper))
        out[at] = np.where(np.isnan(values[:, -1]), np.nan, np.where(low == high, low, low / 2 + high / 2))
    return out


def _middle(count: np.ndarray, upper: bool) -> tuple[np.ndarray, np.ndarray]:
    return count // 2 if upper else (count - 1) // 2, count // 2


def _by_network(x: np.ndarray, size: Pair, stride: Pair, upper: bool, out: np.ndarray) -> None:
    (rows, columns), (down, across), (height, width) = size, stride, out.shape[2:]
    ranks = tuple({int(rank) for rank in _middle(np.array(rows * columns), upper)})
    sort_column, merge_columns = _network(rows, 1, tuple(range(rows))), _network(columns, rows, ranks)
    x, white = _in_fewest_bytes(x)
    block = max(1, NETWORK_BYTES // (width * x.itemsize))
    planes = max(1, block // height)
    x, out = x.reshape(-1, *x.shape[2:]), out.reshape(-1, height, width)
    for first in range(0, len(x), planes):
        for top in range(0, height, block):
            target = out[first : first + planes, top : top + block]
            lines = x[first : first + planes, top * down :]
            column = _run(*sort_column, [lines[:, row::down][:, : target.shape[1]] for row in range(rows)])
            shifted = [rank[..., left::across][..., :width] for left in range(columns) for rank in column]
            middle = [each / white for each in _run(*merge_columns, shifted)]
            target[...] = middle[0] if len(middle) == 1 else middle[0] / 2 + middle[1] / 2


def _in_fewest_bytes(x: np.ndarray) -> tuple[np.ndarray, np.float32]:
    """The values, and what to divide them by. Those of an 8-bit picture sort four times as fast as bytes."""
    for white in (np.float32(255), np.float32(1)):  # A measurement is not scaled as a picture is.
        with np.errstate(invalid="ignore", over="ignore"):
            levels = (x * white).astype(np.uint8)
        if np.array_equal(levels / white, x):
            return levels, white
    return x, np.float32(1)


@cache
def _network(lists: int, length: int, ranks: tuple[int, ...]) -> tuple[Steps, list[int]]:
    """The steps that merge sorted lists as far as these ranks need, and the values that hold the ranks."""
    inputs, steps = lists * length, Steps()

    def exchange(one: int, other: int) -> list[int]:
        steps.extend([(np.minimum, one, other), (np.maximum, one, other)])
        return [inputs + len(steps) - 2, inputs + len(steps) - 1]

    def merge(one: list[int], other: list[int]) -> list[int]:
        """Batcher's odd-even merge."""
        if not one or not other:
            return one + other
        if len(one) == len(other) == 1:
            return exchange(one[0], other[0])
        even, odd = merge(one[::2], other[::2]), merge(one[1::2], other[1::2])
        merged = even[:1]
        for pair in zip_longest(odd, even[1:]):
            merged += [each for each in pair if each is not None] if None in pair else exchange(*pair)
        return merged

    waiting = [list(range(first, first + length)) for first in range(0, inputs, length)]
    while len(waiting) > 1:
        waiting = [*waiting[2:], merge(*waiting[:2])]
    results = [waiting[0][rank] for rank in ranks]
    needed = set(results)
    for value in reversed(range(inputs, inputs + len(steps))):
        if value in needed:
            needed.update(steps[value - inputs][1:])
    number = {value: at for at, value in enumerate(sorted(needed | set(range(inputs))))}
    kept = [step for value, step in enumerate(steps, inputs) if value in needed]
    return [(pick, number[one], number[other]) for pick, one, other in kept], [number[at] for at in results]


def _run(steps: Steps, results: list[int], inputs: list[np.ndarray]) -> list[np.ndarray]:
    values = dict(enumerate(inputs))
    last_use = {value: at for at, (_, *pair) in enumerate(steps) for value in pair if value not in results}
    for at, (pick, one, other) in enumerate(steps):
        values[len(inputs) + at] = pick(values[one], values[other])
        for value in (one, other):
            if last_use.get(value) == at:
                del values[value]  # so that the next step reuses memory that is in cache
    return [values[at] for at in results]
