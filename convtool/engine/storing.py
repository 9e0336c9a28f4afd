"""Keep maps that are needed more than once: in memory if they fit, or else on disk or computed again."""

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
# Drawing may use more for maps so large that their image alone outweighs the usual budget.
HUGE_BUDGET_BYTES = 416 << 20
HUGE_MAP_PIXELS = 64_000_000
SMALL_SHARE = 0.4
LARGEST_UINT16 = 65535
SMALLEST_STEP, LARGEST_STEP = 1e-37, 1e33  # Beyond these, converting to 16 bits would overflow float32.


def fits(shape: Shape) -> bool:
    """Tell whether such maps may be held in memory."""
    return byte_count(shape) <= BUDGET_BYTES


def is_small(shape: Shape) -> bool:
    """Tell whether a stage can be stored to spare work, beside the next one and the result."""
    return byte_count(shape) <= SMALL_SHARE * BUDGET_BYTES


def stored(maps: Maps, held_bytes: int = 0) -> Maps:
    """Compute the maps once and for all. They go to disk if they do not fit beside what is already held."""
    if maps.is_stored:
        return maps
    if byte_count(maps.shape) + held_bytes <= BUDGET_BYTES:
        return _of_array(maps, maps.to_array())
    return _on_disk(maps)


def for_two_passes(maps: Maps, held_bytes: int = 0) -> Maps:
    """Return maps that may be read twice. If they are too large for memory, they are computed twice.

    No work is repeated more than once, or time would grow faster than a network's depth.
    """
    if fits(maps.shape) or maps.is_repeated or maps.is_stored:
        return stored(maps, held_bytes)
    return maps._replace(is_repeated=True)


def measured(maps: Maps, means: bool = False) -> tuple[Maps, Statistics]:
    """Return the maps, stored if they fit, and their statistics."""
    if maps.is_stored or not fits(maps.shape):
        return maps, Statistics.merge(maps.each_strip(lambda strip: Statistics.of(strip, means)))
    whole = memory.empty((maps.items, *as_maps(maps.shape)))

    def measure(rows: Pair) -> Statistics:
        return Statistics.of(maps.read_into(*rows, whole[:, :, slice(*rows)]), means)

    return _of_array(maps, whole), Statistics.merge(maps.workers.map(measure, maps.strips()))


def measured_for_drawing(maps: Maps) -> tuple[Maps, Statistics]:
    """Do `measured`, but hold maps that are too large for it in 16 bits of each strip's own range.

    That takes half the memory, and is right to a 500th of a grey level. Rows that still do not fit are
    computed again.
    """
    if maps.is_stored or fits(maps.shape):
        return measured(maps)
    budget = HUGE_BUDGET_BYTES if math.prod(maps.shape[1:]) > HUGE_MAP_PIXELS else BUDGET_BYTES
    kept_rows = min(maps.height, rows_within(2 * budget, maps.shape))
    store = memory.empty((maps.items, maps.map_count, kept_rows, maps.width), np.uint16)
    steps: dict[int, tuple[np.ndarray, np.ndarray]] = {}

    def measure(rows: Pair) -> Statistics:
        strip = maps.read(*rows)
        statistics = Statistics.of(strip)
        low = statistics.low[..., None, None]
        step = (statistics.high[..., None, None] - low) / LARGEST_UINT16
        all_finite = (statistics.finite == strip[0, 0].size).all()
        in_float_range = ((step == 0) | ((step > SMALLEST_STEP) & (step < LARGEST_STEP))).all()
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

    return maps._replace(reader=read), Statistics.merge(maps.workers.map(measure, maps.strips()))


def _of_array(maps: Maps, whole: np.ndarray) -> Maps:
    return from_array(whole.reshape(maps.items, *maps.shape), maps.workers, maps.channels)


def _on_disk(maps: Maps) -> Maps:
    """Store the maps in a nameless temporary file, row after row."""
    import tempfile

    file = tempfile.TemporaryFile()  # noqa: SIM115
    lock = threading.Lock()
    row_shape = maps.items, maps.map_count, maps.width

    def read(start: int, stop: int, out: np.ndarray | None) -> np.ndarray:
        rows = np.empty((stop - start, *row_shape), np.float32)
        with lock:
            file.seek(start * byte_count(row_shape))
            file.readinto(rows.data)
        return rows.transpose(1, 2, 0, 3)

    weakref.finalize(read, file.close)
    for rows in maps.each_strip(lambda strip: np.ascontiguousarray(strip.transpose(2, 0, 1, 3))):
        file.write(rows.data)
    return from_reader(maps.shape, maps.items, read, maps.workers, maps.channels)
