"""A grid of maps, painted a row of tiles at a time."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import BinaryIO, TypeVar

import numpy as np

from convtool.drawing.scale import Scale, fit_scale, settled_rule
from convtool.drawing.style import Style, palette
from convtool.engine.applying import apply, apply_all, select
from convtool.engine.maps import Maps
from convtool.engine.result import Result
from convtool.files import grid_record
from convtool.files.encoders.photos import check_size, write_photo
from convtool.files.encoders.png_stream import PngStream, deflate_band
from convtool.files.grid_record import GridLayout
from convtool.files.picture import from_pixels
from convtool.layers.resizing import enlarging, shrinking
from convtool.terms import Pair, Percent, ScaleRule

Band = TypeVar("Band")


def write_png_grid(out: BinaryIO, result: Result, style: Style, layout: GridLayout) -> None:
    painter = Painter(layout, style)
    png = PngStream(out, layout.size, layout.planes, painter.colours)
    png.text(grid_record.LAYOUT_KEY, layout.to_text())
    for band in painter.bands(result, lambda rows: deflate_band(rows, layout.planes)):
        png.band(band)
    png.end_pixels()
    png.text(
        grid_record.RANGES_KEY, grid_record.ranges_to_text(np.concatenate(painter.ranges), painter.losses)
    )
    png.end()


def write_lossy_grid(out: BinaryIO, result: Result, style: Style, layout: GridLayout, kind: str) -> None:
    """As JPEG or WebP, which hold no record of the maps."""
    check_size(kind, layout.size)
    painter, top = Painter(layout, style), 0
    canvas = np.empty((*layout.size, layout.planes if painter.colours is None else 3), np.uint8)
    for rows in painter.bands(
        result, lambda rows: rows if painter.colours is None else painter.colours[rows]
    ):
        canvas[top : (top := top + len(rows))] = rows.reshape(len(rows), *canvas.shape[1:])
    write_photo(out, kind, from_pixels(canvas), style.quality, result.source.workers)


class Painter:
    def __init__(self, layout: GridLayout, style: Style) -> None:
        self.layout, self.rule = layout, style.scale
        self.colours = colours = None if style.cmap is None else palette(style.cmap)
        # White, or the palette's nearest to white or black.
        self.gap_level = (
            255 if colours is None else int(np.minimum(colours.max(1), 255 - colours.min(1)).argmin())
        )
        self.ranges: list[np.ndarray] = []
        self.losses: set[str] = set()

    def bands(self, result: Result, finish: Callable[[np.ndarray], Band]) -> Iterator[Band]:
        """From the top down, what `finish` makes on a worker of each uint8 (rows, W * planes)."""
        rule, per_row = settled_rule(result, self.rule), self.layout.columns * self.layout.planes
        is_fixed = isinstance(rule, tuple) and not isinstance(rule, Percent)
        # A fixed range needs no look at the maps, so a row of tiles is drawn in one pass with nothing stored.
        for run in result.partition(per_row, 0 if is_fixed else None):
            tasks = self._tasks(result.part(run), rule, is_first=run.start == 0)
            yield from result.source.workers.map(lambda paint: finish(paint()), tasks)
            del tasks  # and with them the stored maps, before the next are computed

    def _tasks(self, maps: Maps, rule: ScaleRule, is_first: bool) -> list[Callable[[], np.ndarray]]:
        """For maps that fill whole rows of tiles."""
        layout, per_row = self.layout, self.layout.columns * self.layout.planes
        if layout.shrunk:
            maps = apply_all(shrinking(maps.shape, layout.tile), maps)
        maps, scale = fit_scale(maps, rule, layout.planes)
        self.ranges.append(scale.ranges)
        enlarged = layout.tile != (maps.height, maps.width)
        # Rows that were not stored are then computed in other strips, and may round differently.
        scale = scale._replace(safe=scale.safe and not enlarged)
        tasks: list[Callable[[], np.ndarray]] = []
        for first in range(0, maps.map_count, per_row):
            row = select(maps, range(maps.map_count)[first : first + per_row])
            row = apply(enlarging(row.shape, layout.tile), row) if enlarged else row
            row_scale, gap = (
                scale.select(slice(first, first + per_row)),
                0 if is_first and not first else layout.gap,
            )
            tasks += [
                partial(self._paint, row, row_scale, rows, 0 if rows[0] else gap) for rows in row.strips()
            ]
        return tasks

    def _paint(self, maps: Maps, scale: Scale, rows: Pair, gap_above: int) -> np.ndarray:
        layout, planes = self.layout, self.layout.planes
        levels = scale.levels(maps.read(*rows)[0], self.losses)
        tiles, width = maps.map_count // planes, maps.width
        canvas = np.empty(
            (gap_above + rows[1] - rows[0], layout.columns, width + layout.gap, planes), np.uint8
        )
        canvas[:gap_above] = canvas[:, tiles:] = canvas[:, :, width:] = self.gap_level
        for plane in range(planes):
            canvas[gap_above:, :tiles, :width, plane] = levels[plane::planes].transpose(1, 0, 2)
        return canvas.reshape(len(canvas), -1)[:, : layout.size[1] * planes]
