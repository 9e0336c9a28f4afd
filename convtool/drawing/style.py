"""The drawing options, and the grid that they give."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from convtool import limits
from convtool.channels import Channels
from convtool.errors import unknown
from convtool.files.grid_record import GridLayout
from convtool.terms import DEFAULT_GAP, DEFAULT_QUALITY, MapChoice, Pair, ScaleRule, Shape, as_maps

MOST_PIXELS = 80_000_000  # under the size at which Pillow, and many viewers, balk
TINY_SIDE, ENLARGED_SIDE = 32, 96


class Style(NamedTuple):
    scale: ScaleRule = "auto"
    columns: int | None = None
    gap: int = DEFAULT_GAP
    cmap: str | None = None
    tile_size: str | int = "auto"
    maps: MapChoice | None = None
    overlay: bool = False
    quality: int = DEFAULT_QUALITY

    def draws_colour(self, channels: Channels) -> bool:
        return channels.is_picture and self.cmap is None

    def keeps_brightness(self, channels: Channels) -> bool:
        return channels.brightness and self.scale == "auto"

    def layout(self, shape: Shape, channels: Channels, recipe: str) -> GridLayout:
        shape, colour = as_maps(shape), self.draws_colour(channels)
        tiles = shape[0] // (3 if colour else 1)
        columns = min(tiles, self.columns or math.isqrt(tiles - 1) + 1)
        layout = GridLayout(
            shape, (shape[1], shape[2]), columns, self.gap, colour, self.keeps_brightness(channels), recipe
        )
        layout = layout._replace(tile=self._tile(layout, is_photo=channels.brightness and tiles == 1))
        limits.check(
            "the grid's pixel count", math.prod(layout.size), limits.RESULT_VALUES, "try --tile-size"
        )
        limits.check("the grid's side", max(layout.size), limits.WHOLE_NUMBER, "try --columns")
        return layout

    def _tile(self, layout: GridLayout, is_photo: bool) -> Pair:
        (height, width), longest = layout.tile, max(layout.tile)
        if isinstance(self.tile_size, int):
            return max(1, round(height * self.tile_size / longest)), max(
                1, round(width * self.tile_size / longest)
            )
        if self.tile_size == "full":
            return layout.tile
        if longest < TINY_SIDE and not is_photo:
            room = math.isqrt(MOST_PIXELS // (2 * layout.rows * layout.columns * height * width))
            zoom = max(1, min(math.ceil(ENLARGED_SIDE / longest), room))
            return height * zoom, width * zoom
        factor, tile = 1, layout.tile
        while math.prod(layout._replace(tile=tile).size) > MOST_PIXELS and tile != (1, 1):
            factor += 1
            tile = math.ceil(height / factor), math.ceil(width / factor)
        return tile


@cache
def palette(name: str) -> np.ndarray:
    """uint8 (256, 3)."""
    from matplotlib import colormaps

    if name not in colormaps:
        raise unknown("colour map", name, colormaps)
    return np.asarray(colormaps[name]((np.arange(256) + 0.5) / 256, bytes=True))[:, :3]
