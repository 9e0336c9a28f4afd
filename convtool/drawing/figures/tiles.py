"""A panel's maps or kernels on the sheet, as captioned tiles over a colour bar."""

import math

import numpy as np
from PIL import Image

from convtool.drawing.figures.panel_types import ColourBar, Panel, Tile
from convtool.drawing.figures.sheet import DPI, FAINT, FRAME, POINTS_PER_INCH, Box, Sheet, text_width
from convtool.drawing.style import palette
from convtool.terms import Pair

# These lengths are in tile widths.
GAP = 0.07
CAPTION_HEIGHT = 0.28
LARGE_TILE_CAPTION_HEIGHT = 0.6 * CAPTION_HEIGHT
MIN_TILE_HEIGHT = 1 / 12
MAX_TILE_HEIGHT = 6

MAX_LARGE_TILES = 4
MAX_TILES_IN_ONE_COLUMN = 3
MAX_CAPTIONS = 256
MAX_NUMBERS = 400  # A panel prints its values in its cells only if they are this few.
LONE_PANEL_ASPECT = 2.2  # A panel that has the sheet to itself should be this much wider than it is high.

CAPTION_FILL = 0.72  # A caption's type takes this share of its height.
MAX_CAPTION_SIZE = 11
CAPTION_GAP = 1 / 330  # A caption lies this many inches under its tile, for each point of its size.
COLOUR_BAR_TEXT_SIZE = 9.5
# These lengths are in inches.
MIN_COLOUR_BAR_WIDTH = 2
MAX_COLOUR_BAR_WIDTH = 4
MIN_RAMP_WIDTH = 0.3


class TileGrid:
    """The layout of a panel's tiles. It is measured in tile widths, so that it can be drawn at any size."""

    def __init__(self, panel: Panel, is_alone: bool) -> None:
        self.panel = panel
        count = len(panel.tiles)
        pixel_rows, pixel_columns = panel.tiles[0].pixels.shape[:2]
        self.tile_height = min(max(pixel_rows / pixel_columns, MIN_TILE_HEIGHT), MAX_TILE_HEIGHT)
        self.has_captions = count <= MAX_CAPTIONS and any(tile.caption for tile in panel.tiles)
        self.caption_height = CAPTION_HEIGHT if count > MAX_LARGE_TILES else LARGE_TILE_CAPTION_HEIGHT
        self.column_pitch = 1 + GAP
        self.row_pitch = self.tile_height + (self.caption_height if self.has_captions else GAP)
        self.columns = self._column_count(is_alone)
        self.height = math.ceil(count / self.columns) * self.row_pitch
        if not self.has_captions:
            self.height -= GAP
        self.aspect = (self.columns * self.column_pitch - GAP) / self.height

    def _column_count(self, is_alone: bool) -> int:
        count = len(self.panel.tiles)
        if self.panel.columns:
            return min(count, self.panel.columns)
        if is_alone:
            return min(range(1, count + 1), key=self._misfit)
        if count <= MAX_TILES_IN_ONE_COLUMN:
            return 1
        return math.isqrt(count - 1) + 1  # This is the square root rounded up, as in a grid.

    def _misfit(self, columns: int) -> float:
        """Score how badly so many columns suit a lone panel, by its aspect and by its empty cells."""
        count = len(self.panel.tiles)
        rows = math.ceil(count / columns)
        aspect = columns * self.column_pitch / (rows * self.row_pitch)
        emptiness = rows * columns / count - 1
        return abs(math.log(aspect / LONE_PANEL_ASPECT)) + 2 * emptiness

    def draw(self, sheet: Sheet, box: Box) -> None:
        """Draw the tiles as high as the box, with their captions and the colour bar."""
        tile_boxes = self._draw_mosaic(sheet, box)
        for tile, tile_box in zip(self.panel.tiles, tile_boxes, strict=True):
            if self.has_captions:
                self._draw_caption(sheet, tile.caption, tile_box)
            self._draw_values(sheet, tile, tile_box)
        if self.panel.colour_bar:
            width = min(max(self.aspect * box.height, MIN_COLOUR_BAR_WIDTH), MAX_COLOUR_BAR_WIDTH)
            _draw_colour_bar(sheet, Box(box.x, box.bottom + 0.08, width, 0.1), self.panel.colour_bar)

    def _draw_mosaic(self, sheet: Sheet, box: Box) -> list[Box]:
        """Draw the tiles, each in a frame of one pixel, and return their boxes.

        They are one picture at the sheet's resolution, which draws far faster than an image for each tile.
        """
        tile_inches = box.height / self.height
        width = max(1, round(tile_inches * DPI))
        height = max(1, round(tile_inches * self.tile_height * DPI))
        spare = 3  # Two pixels are for the frame, and one is for rounding.
        mosaic_size = round(self.aspect * box.height * DPI) + spare, round(box.height * DPI) + spare
        mosaic = Image.new("RGB", mosaic_size, "white")
        tile_boxes = []
        for index, tile in enumerate(self.panel.tiles):
            row, column = divmod(index, self.columns)
            x = round(column * self.column_pitch * tile_inches * DPI)
            y = round(row * self.row_pitch * tile_inches * DPI)
            mosaic.paste(FRAME, (x, y, x + width + 2, y + height + 2))
            mosaic.paste(_resized(tile.pixels, (width, height)), (x + 1, y + 1))
            tile_boxes.append(Box(box.x + (x + 1) / DPI, box.y + (y + 1) / DPI, width / DPI, height / DPI))
        sheet.picture(Box(box.x, box.y, mosaic.width / DPI, mosaic.height / DPI), np.asarray(mosaic))
        return tile_boxes

    def _draw_caption(self, sheet: Sheet, caption: str, tile_box: Box) -> None:
        size = min(MAX_CAPTION_SIZE, POINTS_PER_INCH * self.caption_height * tile_box.width * CAPTION_FILL)
        y = tile_box.bottom + size * CAPTION_GAP
        max_width = tile_box.width * (1 + GAP / 2)
        sheet.text(tile_box.middle_x, y, caption, size, max_width, ha="center", color=FAINT)

    def _draw_values(self, sheet: Sheet, tile: Tile, tile_box: Box) -> None:
        if tile.values is None or tile.values.size * len(self.panel.tiles) > MAX_NUMBERS:
            return
        if sheet.numbers(tile_box, tile.values, tile.pixels):
            sheet.borders(tile_box, tile.values.shape)


def _resized(pixels: np.ndarray, width_and_height: Pair) -> Image.Image:
    """Resize a tile. If it is enlarged twice or more, its pixels stay sharp squares."""
    is_coarse = 2 * pixels.shape[1] <= width_and_height[0]
    method = Image.Resampling.NEAREST if is_coarse else Image.Resampling.HAMMING
    return Image.fromarray(pixels).resize(width_and_height, method)


def _draw_colour_bar(sheet: Sheet, box: Box, bar: ColourBar) -> None:
    size = COLOUR_BAR_TEXT_SIZE
    low_width, high_width = (text_width(text, size) + 0.08 for text in (bar.low, bar.high))
    ramp = Box(box.x + low_width, box.y, max(MIN_RAMP_WIDTH, box.width - low_width - high_width), box.height)
    sheet.picture(ramp, palette(bar.cmap)[None])
    sheet.rectangle(ramp, edge=FRAME, linewidth=0.6)
    sheet.text(box.x, ramp.middle_y, bar.low, size, low_width, va="center_baseline", color=FAINT)
    sheet.text(
        ramp.right + 0.06, ramp.middle_y, bar.high, size, high_width, va="center_baseline", color=FAINT
    )
