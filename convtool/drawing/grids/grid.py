"""A grid of maps, painted a row of tiles at a time."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import BinaryIO, TypeVar

import numpy as np

from convtool.drawing.scale import Scale, fit_scale, resolve_rule
from convtool.drawing.style import Style, palette
from convtool.engine.applying import apply, apply_all, select
from convtool.engine.maps import Maps
from convtool.engine.result import Result
from convtool.files import grid_record
from convtool.files.encoders.png_stream import PngStream, deflate_band
from convtool.files.grid_record import GridLayout
from convtool.files.picture import from_pixels
from convtool.layers.resizing import enlarging, shrinking
from convtool.terms import Percent, ScaleRule

Band = TypeVar("Band")
PaintTask = Callable[[], np.ndarray]

WHITE = 255


def write_png_grid(out: BinaryIO, result: Result, style: Style, layout: GridLayout) -> None:
    """Write a grid as a PNG, with the record of its layout and ranges that lets it be read back as maps."""
    painter = Painter(layout, style)
    png = PngStream(out, layout.size, layout.planes, painter.palette)
    png.text(grid_record.LAYOUT_KEY, layout.to_text())
    for band in painter.bands(result, lambda levels: deflate_band(levels, layout.planes)):
        png.band(band)
    png.end_pixels()
    ranges = np.concatenate(painter.ranges)
    png.text(grid_record.RANGES_KEY, grid_record.ranges_to_text(ranges, painter.losses))
    png.end()


def write_lossy_grid(out: BinaryIO, result: Result, style: Style, layout: GridLayout, kind: str) -> None:
    """Write a grid as JPEG or WebP, which hold no record of the maps."""
    from convtool.files.encoders.photos import check_size, write_photo

    check_size(kind, layout.size)
    painter = Painter(layout, style)
    canvas = np.empty((*layout.size, layout.planes if painter.palette is None else 3), np.uint8)

    def to_pixels(levels: np.ndarray) -> np.ndarray:
        return levels if painter.palette is None else painter.palette[levels]

    top = 0
    for band in painter.bands(result, to_pixels):
        canvas[top : top + len(band)] = band.reshape(len(band), *canvas.shape[1:])
        top += len(band)
    write_photo(out, kind, from_pixels(canvas), style.quality, result.source.workers)


class Painter:
    """Paints a grid in horizontal bands, so that neither all its maps nor all its pixels are held at once.

    A band is one strip of all the maps in one row of tiles. When the last has been painted, `ranges` and
    `losses` hold what a PNG records about the scale.
    """

    def __init__(self, layout: GridLayout, style: Style) -> None:
        self.layout = layout
        self.rule = style.scale
        self.maps_per_row = layout.columns * layout.planes
        self.palette = None if style.cmap is None else palette(style.cmap)
        self.gap_level = WHITE if self.palette is None else _nearest_to_white_or_black(self.palette)
        self.ranges: list[np.ndarray] = []  # an array of shape (maps, 2) for each part of the result
        self.losses: set[str] = set()

    def bands(self, result: Result, encode: Callable[[np.ndarray], Band]) -> Iterator[Band]:
        """Yield the encoded bands from the top down.

        `encode` runs on a worker. It is given a band's levels, as uint8 of shape (rows, W * planes).
        """
        rule = resolve_rule(result, self.rule)
        is_fixed_range = isinstance(rule, tuple) and not isinstance(rule, Percent)
        # A fixed range needs no look at the maps, so a row of tiles is drawn in one pass with nothing stored.
        budget = 0 if is_fixed_range else None
        for indices in result.partition(self.maps_per_row, budget):
            tasks = self._paint_tasks(result.part(indices), rule, starts_grid=indices.start == 0)
            yield from result.source.workers.map(lambda paint: encode(paint()), tasks)
            del tasks  # This frees the stored maps before the next ones are computed.

    def _paint_tasks(self, maps: Maps, rule: ScaleRule, starts_grid: bool) -> list[PaintTask]:
        """Fit the scale of some whole rows of tiles, and return a task that paints each of their bands."""
        layout = self.layout
        if layout.shrunk:
            maps = apply_all(shrinking(maps.shape, layout.tile), maps)
        maps, scale = fit_scale(maps, rule, layout.planes)
        self.ranges.append(scale.ranges)
        is_enlarged = layout.tile != (maps.height, maps.width)
        if is_enlarged:
            # Rows that were not stored are then computed in other strips, and may round differently.
            scale = scale._replace(in_range=False)
        tasks: list[PaintTask] = []
        for first in range(0, maps.map_count, self.maps_per_row):
            stop = min(first + self.maps_per_row, maps.map_count)
            row_maps = select(maps, range(first, stop))
            if is_enlarged:
                row_maps = apply(enlarging(row_maps.shape, layout.tile), row_maps)
            row_scale = scale.select(slice(first, stop))
            is_top_row = starts_grid and first == 0
            for top, bottom in row_maps.strips():
                gap_above = layout.gap if top == 0 and not is_top_row else 0
                tasks.append(partial(self._paint, row_maps, row_scale, top, bottom, gap_above))
        return tasks

    def _paint(self, maps: Maps, scale: Scale, top: int, bottom: int, gap_above: int) -> np.ndarray:
        """Paint some rows of the maps side by side, as uint8 of shape (gap_above + rows, W * planes)."""
        layout = self.layout
        planes = layout.planes
        tiles = maps.map_count // planes
        levels = scale.levels(maps.read(top, bottom)[0], self.losses)
        # Every tile has a gap to its right here. The last gap is cut off at the end.
        canvas = np.empty(
            (gap_above + bottom - top, layout.columns, maps.width + layout.gap, planes), np.uint8
        )
        canvas[:gap_above] = self.gap_level
        canvas[:, tiles:] = self.gap_level  # The last row of the grid may not be full.
        canvas[:, :, maps.width :] = self.gap_level
        for plane in range(planes):
            canvas[gap_above:, :tiles, : maps.width, plane] = levels[plane::planes].transpose(1, 0, 2)
        return canvas.reshape(len(canvas), -1)[:, : layout.size[1] * planes]


def _nearest_to_white_or_black(colours: np.ndarray) -> int:
    """Return the index of the colour, among uint8 (256, 3), that will best serve for the gaps."""
    from_black = colours.max(1)
    from_white = WHITE - colours.min(1)
    return int(np.minimum(from_black, from_white).argmin())
