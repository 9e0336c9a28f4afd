"""A mean or a display range needs a whole map. Keep strips while they fit; compute the others again."""

import numpy as np

from convtool.strips.maps import STRIP_BYTES, Maps, as_maps, byte_count, read_only, rows_within
from convtool.strips.statistics import Statistics

BUDGET_BYTES = 176 << 20
PART_BYTES = 96 << 20  # how many maps to work on at once, where they can be taken apart


def fits(maps: Maps, share: float = 1) -> bool:
    return byte_count(maps.shape) <= BUDGET_BYTES * share


def keep(maps: Maps, means: bool = False) -> Maps:
    """The same maps, with their statistics, and as many of their rows stored as the budget allows."""
    if maps.statistics is not None:
        known = maps.statistics.total is not None
        return maps if known or not means else maps._replace(statistics=measure(maps, means))
    kept_rows = maps.height
    if not fits(maps):
        kept_rows = rows_within(BUDGET_BYTES, maps.shape) // maps.strip * maps.strip
    store = np.empty((maps.items, maps.channels, kept_rows, maps.width), np.float32)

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


def store(maps: Maps) -> Maps:
    """The same maps computed once and for all, whatever their size."""
    return _stored(maps, maps.to_array())


def measure(maps: Maps, means: bool = False) -> Statistics:
    strips = maps.workers.map(lambda rows: Statistics.of(maps.read(*rows), means), maps.strips())
    return Statistics.merge(strips)


def _stored(maps: Maps, array: np.ndarray) -> Maps:
    assert array.shape[1:] == as_maps(maps.shape)
    stored = read_only(array)
    return maps.derive(
        lambda start, stop: stored[:, :, start:stop], strip=rows_within(STRIP_BYTES, maps.shape), margin=0
    )
