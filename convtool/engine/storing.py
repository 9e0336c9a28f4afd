"""Maps that are needed more than once: in memory while they fit, and otherwise computed again or on disk."""

import math
import threading
import weakref

import numpy as np

from convtool.arithmetic.pointwise import scratch_for
from convtool.arithmetic.statistics import Statistics
from convtool.engine import memory
from convtool.engine.maps import Maps, byte_count, from_array, from_reader, rows_within
from convtool.terms import Pair, Shape, as_maps

BUDGET_BYTES = 176 << 20
HUGE_BUDGET_BYTES = 416 << 20  # to draw maps of over 64 megapixels, whose image alone outweighs the above


def fits(shape: Shape) -> bool:
    return byte_count(shape) <= BUDGET_BYTES


def is_small(shape: Shape) -> bool:
    """Whether a stage can be stored to spare work, beside the next one and the result."""
    return byte_count(shape) <= 0.4 * BUDGET_BYTES


def stored(maps: Maps) -> Maps:
    """The same maps computed once and for all, whatever their size."""
    if maps.is_stored:
        return maps
    return _of_array(maps, maps.to_array()) if fits(maps.shape) else _on_disk(maps)


def for_two_passes(maps: Maps) -> Maps:
    """Maps too large for memory are computed twice. But work is repeated only once, or time would grow as the
    square of a network's depth."""
    if fits(maps.shape) or maps.is_repeated or maps.is_stored:
        return stored(maps)
    return maps._replace(is_repeated=True)


def measured(maps: Maps, means: bool = False) -> tuple[Maps, Statistics]:
    """Maps that can be read again, and their statistics."""
    if maps.is_stored or not fits(maps.shape):
        return maps, Statistics.merge(maps.each_strip(lambda strip: Statistics.of(strip, means)))
    whole = memory.empty((maps.items, *as_maps(maps.shape)))

    def visit(rows: Pair) -> Statistics:
        return Statistics.of(maps.read_into(*rows, whole[:, :, slice(*rows)]), means)

    return _of_array(maps, whole), Statistics.merge(maps.workers.map(visit, maps.strips()))


def measured_for_drawing(maps: Maps) -> tuple[Maps, Statistics]:
    """Like `measured`, but maps too large for it are held in 16 bits of each strip's own range: to within a
    500th of a grey level, at half the memory. Rows that still do not fit are computed again."""
    if maps.is_stored or fits(maps.shape):
        return measured(maps)
    budget = HUGE_BUDGET_BYTES if math.prod(maps.shape[1:]) > 64_000_000 else BUDGET_BYTES
    kept_rows = min(maps.height, rows_within(2 * budget, maps.shape))
    store = memory.empty((maps.items, maps.map_count, kept_rows, maps.width), np.uint16)
    steps: dict[int, tuple[np.ndarray, np.ndarray]] = {}

    def visit(rows: Pair) -> Statistics:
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

    def read(start: int, stop: int, out: np.ndarray | None) -> np.ndarray:
        if start not in steps or stop > start + maps.strip_rows:
            return maps.read(start, stop)
        low, step = steps[start]
        strip = store[:, :, start:stop].astype(np.float32)
        strip *= step
        strip += low
        return strip

    return maps._replace(reader=read), Statistics.merge(maps.workers.map(visit, maps.strips()))


def _of_array(maps: Maps, whole: np.ndarray) -> Maps:
    return from_array(whole.reshape(maps.items, *maps.shape), maps.workers, maps.channels)


def _on_disk(maps: Maps) -> Maps:
    """In a nameless temporary file, row after row."""
    import tempfile

    file, turn = tempfile.TemporaryFile(), threading.Lock()  # noqa: SIM115
    row = maps.items, maps.map_count, maps.width

    def read(start: int, stop: int, out: np.ndarray | None) -> np.ndarray:
        rows = np.empty((stop - start, *row), np.float32)
        with turn:
            file.seek(start * byte_count(row))
            file.readinto(rows.data)
        return rows.transpose(1, 2, 0, 3)

    weakref.finalize(read, file.close)
    for rows in maps.each_strip(lambda strip: np.ascontiguousarray(strip.transpose(2, 0, 1, 3))):
        file.write(rows.data)
    return from_reader(maps.shape, maps.items, read, maps.workers, maps.channels)
