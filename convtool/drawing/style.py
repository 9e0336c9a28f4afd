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

MAX_GRID_PIXELS = 80_000_000  # Pillow and many viewers balk at images that are much larger.
# Maps whose longer side is under TINY_SIDE are enlarged to at least ENLARGED_SIDE.
TINY_SIDE = 32
ENLARGED_SIDE = 96


class Style(NamedTuple):
    """The drawing options. Grids store the fields' names and the repr of their values, so keep both."""

    scale: ScaleRule = "auto"
    columns: int | None = None  # None makes the grid about square.
    gap: int = DEFAULT_GAP
    cmap: str | None = None  # a Matplotlib colour map, or None for grey
    tile_size: str | int = "auto"  # "auto", "full", or the length of a tile's longer side
    maps: MapChoice | None = None
    overlay: bool = False
    quality: int = DEFAULT_QUALITY  # for JPEG and WebP

    def draws_colour(self, channels: Channels) -> bool:
        """Tell whether every three maps are drawn together, as one RGB tile."""
        return channels.is_picture and self.cmap is None

    def keeps_brightness(self, channels: Channels) -> bool:
        """Tell whether values from 0 to 1 are drawn as they are, and not stretched."""
        return channels.brightness and self.scale == "auto"

    def layout(self, shape: Shape, channels: Channels, recipe: str) -> GridLayout:
        """Lay out a grid for maps of shape (C, H, W) or a flat vector, and refuse one that is too large."""
        shape = as_maps(shape)
        is_colour = self.draws_colour(channels)
        tiles = shape[0] // 3 if is_colour else shape[0]
        square_columns = math.isqrt(tiles - 1) + 1  # This is the square root, rounded up.
        full_size = GridLayout(
            shape=shape,
            tile=(shape[1], shape[2]),
            columns=min(tiles, self.columns or square_columns),
            gap=self.gap,
            colour=is_colour,
            brightness=self.keeps_brightness(channels),
            recipe=recipe,
        )
        is_photo = channels.brightness and tiles == 1
        layout = full_size._replace(tile=self._tile_size(full_size, is_photo))
        limits.check(
            "the grid's pixel count", math.prod(layout.size), limits.RESULT_VALUES, "try --tile-size"
        )
        limits.check("the grid's side", max(layout.size), limits.WHOLE_NUMBER, "try --columns")
        return layout

    def _tile_size(self, full_size: GridLayout, is_photo: bool) -> Pair:
        """Choose a tile's rows and columns, given the layout in which tiles are as large as the maps."""
        if isinstance(self.tile_size, int):
            return _with_longer_side(full_size.tile, self.tile_size)
        if self.tile_size == "full":
            return full_size.tile
        if max(full_size.tile) < TINY_SIDE and not is_photo:
            return _enlarged_tile(full_size)
        return _tile_within_limit(full_size)


def _with_longer_side(size: Pair, side: int) -> Pair:
    height, width = (max(1, round(length * side / max(size))) for length in size)
    return height, width


def _enlarged_tile(layout: GridLayout) -> Pair:
    """Enlarge tiny tiles by a whole factor, as long as they fill no more than half of `MAX_GRID_PIXELS`."""
    height, width = layout.tile
    wanted_zoom = math.ceil(ENLARGED_SIDE / max(height, width))
    max_zoom = math.isqrt(MAX_GRID_PIXELS // (2 * layout.rows * layout.columns * height * width))
    zoom = max(1, min(wanted_zoom, max_zoom))
    return height * zoom, width * zoom


def _tile_within_limit(layout: GridLayout) -> Pair:
    """Shrink the tiles by the smallest whole factor that keeps the grid within `MAX_GRID_PIXELS`."""
    height, width = tile = layout.tile
    factor = 1
    while math.prod(layout._replace(tile=tile).size) > MAX_GRID_PIXELS and tile != (1, 1):
        factor += 1
        tile = math.ceil(height / factor), math.ceil(width / factor)
    return tile


@cache
def palette(name: str) -> np.ndarray:
    """Return the RGB colour of each level in a Matplotlib colour map, as uint8 of shape (256, 3)."""
    from matplotlib import colormaps

    if name not in colormaps:
        raise unknown("colour map", name, colormaps)
    level_centres = (np.arange(256) + 0.5) / 256
    return np.asarray(colormaps[name](level_centres, bytes=True))[:, :3]
