"""Stretch maps to another size."""

import math

import numpy as np

from convtool.engine import keeping
from convtool.engine.maps import STRIP_BYTES, Maps, rows_within
from convtool.engine.rounding import EPSILON, Rounding
from convtool.layers.pooling import Pooling
from convtool.terms import Pair


def resize(source: Maps, size: Pair, by_area: bool = False) -> Maps:
    """Bilinear and antialiased, or by area."""
    if size == (source.height, source.width):
        return source
    from PIL import Image

    shape, scale, inherited = (source.channels, *size), source.height / size[0], source.rounding
    method = Image.Resampling.BOX if by_area else Image.Resampling.BILINEAR
    reach = math.ceil(scale) + 1

    def stretch(strip: np.ndarray, rows: int, top: float, bottom: float) -> np.ndarray:
        out = np.empty((*strip.shape[:2], rows, size[1]), np.float32)
        for index in np.ndindex(out.shape[:2]):
            plane = Image.fromarray(strip[index])
            out[index] = np.asarray(plane.resize((size[1], rows), method, (0, top, plane.width, bottom)))
        return out

    if size[1] < source.width and source.height > source.strip:
        source = keeping.narrowed(
            source, size[1], lambda strip: stretch(strip, strip.shape[2], 0, strip.shape[2])
        )

    def read(start: int, stop: int) -> np.ndarray:
        top = max(0, math.floor(start * scale) - reach)
        bottom = min(source.height, math.ceil(stop * scale) + reach)
        return stretch(
            source.read(top, bottom), stop - start, start * scale - top, min(stop * scale, bottom) - top
        )

    def rounding() -> Rounding:
        peak, noise = inherited()
        return Rounding(peak, noise + 2 * EPSILON * peak)

    # Pillow holds the box in float32, so a tall strip would shift its rows.
    strip = min(max(8, int(min(source.strip, 128) / scale)), rows_within(STRIP_BYTES, shape))
    return source.derive(read, shape=shape, strip=strip, rounding=rounding)


def shrink(source: Maps, size: Pair) -> Maps:
    """By area. Pooling takes the whole part of the ratio, which is most of the work."""
    window = _whole_factor(source.height, size[0]), _whole_factor(source.width, size[1])
    if window != (1, 1):
        source = Pooling(window, method="mean", ceil=True).apply(source)
    return resize(source, size, by_area=True)


def _whole_factor(length: int, target: int) -> int:
    """The window that leaves `target` outputs, counting a ragged one, or else a few more."""
    factor = -(-length // target)
    return factor if -(-length // factor) == target else max(1, length // target)


def enlarge(source: Maps, size: Pair) -> Maps:
    """Without smoothing: each pixel becomes a cell."""
    down, across = (
        np.arange(side) * length // side
        for side, length in zip(size, (source.height, source.width), strict=True)
    )

    def read(start: int, stop: int) -> np.ndarray:
        rows = down[start:stop]
        return np.asarray(source.read(rows[0], rows[-1] + 1).take(across, 3).take(rows - rows[0], 2))

    shape = (source.channels, *size)
    return source.derive(read, shape=shape, strip=rows_within(STRIP_BYTES, shape))
