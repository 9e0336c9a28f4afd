"""A PNG grid of maps, streamed a row of tiles at a time."""

from collections.abc import Iterator
from functools import partial
from typing import BinaryIO

import numpy as np

from convtool.engine.keeping import keep, keep_for_drawing
from convtool.engine.maps import Maps
from convtool.files import grid_record
from convtool.files.grid_record import GridLayout
from convtool.files.png_stream import Band, PngStream, deflate_band
from convtool.models.result import Result
from convtool.render.scale import Scale, brightness_scale, fitted_scale, shared_rule
from convtool.render.style import Style, palette


def write_grid(out: BinaryIO, result: Result, style: Style, recipe: str) -> GridLayout:
    layout = style.layout(result.shape, result.traits, recipe)
    colours = None if style.cmap is None else palette(style.cmap)
    png = PngStream(out, layout.size, layout.planes, colours)
    png.text(grid_record.LAYOUT_KEY, layout.to_text())
    painter = _Painter(layout, _gap_level(colours))
    rule = shared_rule(result) if style.scale == "shared" else style.scale
    per_row = layout.columns * layout.planes
    # Brightness needs no range, so a row of tiles can be drawn in one pass with nothing kept.
    for channels in result.partition(per_row, 0) if layout.brightness else result.partition(per_row):
        for band in painter.paint(result.part(channels), rule, is_first=channels.start == 0):
            png.band(band)
    png.end_pixels()
    png.text(
        grid_record.RANGES_KEY, grid_record.ranges_to_text(np.concatenate(painter.ranges), painter.losses)
    )
    png.end()
    return layout


def _gap_level(colours: np.ndarray | None) -> int:
    """White, or the palette's nearest to white or black."""
    if colours is None:
        return 255
    return int(np.minimum(colours.max(1), 255 - colours.min(1)).argmin())


class _Painter:
    def __init__(self, layout: GridLayout, gap_level: int) -> None:
        self.layout, self.gap_level = layout, gap_level
        self.ranges: list[np.ndarray] = []
        self.losses: set[str] = set()

    def paint(self, maps: Maps, rule: str | tuple[float, float], is_first: bool) -> Iterator[Band]:
        """The bands of these maps, which fill whole rows of tiles."""
        layout = self.layout
        if layout.shrunk:
            from convtool.layers.resizing import shrink

            maps = shrink(maps, layout.tile)
        if layout.brightness:
            scale = brightness_scale(maps.channels)
        else:
            # A range of the user's may be far narrower than a strip's, and then needs every bit.
            maps = keep(maps) if isinstance(rule, tuple) else keep_for_drawing(maps)
            assert maps.statistics is not None
            scale = fitted_scale(
                rule, maps.statistics, maps.rounding().noise, layout.planes, maps.height * maps.width
            )
        self.ranges.append(scale.ranges)
        enlarged = layout.tile != (maps.height, maps.width)
        # Rows that were not kept are then computed in other strips, and may round differently.
        scale = scale._replace(safe=scale.safe and not enlarged)
        per_row, bands = layout.columns * layout.planes, []
        for first in range(0, maps.channels, per_row):
            row = maps.select(slice(first, first + per_row))
            if enlarged:
                from convtool.layers.resizing import enlarge

                row = enlarge(row, layout.tile)
            row_scale, gap = (
                scale.select(slice(first, first + per_row)),
                0 if is_first and not first else layout.gap,
            )
            bands += [
                partial(self._band, row, row_scale, rows, 0 if rows[0] else gap) for rows in row.strips()
            ]
        return maps.workers.map(lambda band: band(), bands)

    def _band(self, maps: Maps, scale: Scale, rows: tuple[int, int], gap_above: int) -> Band:
        layout, planes = self.layout, self.layout.planes
        levels = scale.levels(maps.read(*rows)[0], self.losses)
        tiles, width = maps.channels // planes, maps.width
        canvas = np.empty(
            (gap_above + rows[1] - rows[0], layout.columns, width + layout.gap, planes), np.uint8
        )
        canvas[:gap_above] = canvas[:, tiles:] = canvas[:, :, width:] = self.gap_level
        for plane in range(planes):
            canvas[gap_above:, :tiles, :width, plane] = levels[plane::planes].transpose(1, 0, 2)
        return deflate_band(canvas.reshape(len(canvas), -1)[:, : layout.size[1] * planes], planes)
