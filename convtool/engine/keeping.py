"""A mean or a display range needs a whole map. Keep strips while they fit; compute the others again."""

import math
from collections.abc import Callable

import numpy as np

from convtool.engine import pages
from convtool.engine.maps import STRIP_BYTES, Maps, byte_count, read_only, rows_within, scratch_for
from convtool.engine.statistics import Statistics
from convtool.terms import Shape

BUDGET_BYTES = 176 << 20
HUGE_BUDGET_BYTES = 416 << 20  # to draw maps of over 64 megapixels, whose image alone outweighs the above
PART_BYTES = 96 << 20  # how many maps to work on at once, where they can be taken apart


def fits(maps: Maps) -> bool:
    return byte_count(maps.shape) <= BUDGET_BYTES


def is_small(shape: Shape) -> bool:
    """Whether a stage can be stored to spare work, beside the next one and the result."""
    return byte_count(shape) <= 0.4 * BUDGET_BYTES


def keep(maps: Maps, means: bool = False) -> Maps:
    """The same maps, with their statistics, and as many of their rows stored as the budget allows."""
    if maps.statistics is not None:
        known = maps.statistics.total is not None
        return maps if known or not means else maps._replace(statistics=measure(maps, means))
    kept_rows = _rows_kept(maps, BUDGET_BYTES)
    store = pages.empty((maps.items, maps.channels, kept_rows, maps.width), np.float32)

    def visit(rows: tuple[int, int]) -> Statistics:
        strip = maps.read(*rows)
        if rows[1] <= kept_rows:
            np.copyto(store[:, :, slice(*rows)], strip)
            strip = store[:, :, slice(*rows)]
        return Statistics.of(strip, means)

    statistics = Statistics.merge(maps.workers.map(visit, maps.strips()))
    if kept_rows == maps.height:
        return _stored(maps, store)._replace(statistics=statistics)
    stored = read_only(store)
    return maps.derive(
        lambda start, stop: stored[:, :, start:stop] if stop <= kept_rows else maps.read(start, stop),
        statistics=statistics,
    )


def keep_for_drawing(maps: Maps) -> Maps:
    """Like `keep`, but maps too large for it are held in 16 bits of each strip's own range: to within a
    500th of a grey level, at half the memory."""
    if maps.statistics is not None or fits(maps):
        return keep(maps)
    kept_rows = _rows_kept(maps, 2 * _drawing_budget(maps.shape))
    store = pages.empty((maps.items, maps.channels, kept_rows, maps.width), np.uint16)
    steps: dict[int, tuple[np.ndarray, np.ndarray]] = {}

    def visit(rows: tuple[int, int]) -> Statistics:
        strip = maps.read(*rows)
        statistics = Statistics.of(strip)
        low = statistics.low[..., None, None]
        step = (statistics.high[..., None, None] - low) / 65535
        all_finite = (statistics.finite == strip[0, 0].size).all()
        in_float_range = ((step == 0) | ((step > 1e-37) & (step < 1e33))).all()
        if rows[1] <= kept_rows and all_finite and in_float_range:
            levels = np.subtract(strip, low, out=scratch_for(strip))
            levels *= 1 / np.where(step > 0, step, 1)
            np.copyto(store[:, :, slice(*rows)], np.rint(levels, out=levels), "unsafe")
            steps[rows[0]] = low, step
        return statistics

    def read(start: int, stop: int) -> np.ndarray:
        if start not in steps or stop > start + maps.strip:
            return maps.read(start, stop)
        low, step = steps[start]
        strip = store[:, :, start:stop].astype(np.float32)
        strip *= step
        strip += low
        return strip

    return maps.derive(read, statistics=Statistics.merge(maps.workers.map(visit, maps.strips())))


def _drawing_budget(shape: Shape) -> int:
    return HUGE_BUDGET_BYTES if math.prod(shape[1:]) > 64_000_000 else BUDGET_BYTES


def _rows_kept(maps: Maps, budget: int) -> int:
    rows = rows_within(budget, maps.shape)
    return maps.height if byte_count(maps.shape) <= budget else rows // maps.strip * maps.strip


def store(maps: Maps) -> Maps:
    """The same maps computed once and for all, whatever their size."""
    return _stored(maps, maps.to_array())


def narrowed(source: Maps, width: int, narrow: Callable[[np.ndarray], np.ndarray]) -> Maps:
    """Reduce the columns a strip at a time, so that a tall window never holds its rows at full width."""

    def read(start: int, stop: int) -> np.ndarray:
        return np.concatenate([narrow(source.read(*rows)) for rows in source.strips(start, stop)], 2)

    maps = source.derive(read, shape=(source.channels, source.height, width))
    return store(maps) if fits(maps) else maps


def measure(maps: Maps, means: bool = False) -> Statistics:
    strips = maps.workers.map(lambda rows: Statistics.of(maps.read(*rows), means), maps.strips())
    return Statistics.merge(strips)


def _stored(maps: Maps, array: np.ndarray) -> Maps:
    stored = read_only(array)
    return maps.derive(
        lambda start, stop: stored[:, :, start:stop], strip=rows_within(STRIP_BYTES, maps.shape), margin=0
    )
