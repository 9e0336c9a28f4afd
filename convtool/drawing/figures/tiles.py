"""A panel's maps or kernels on the sheet: captioned tiles, and a colour bar."""

import math

import numpy as np
from PIL import Image

from convtool.drawing.figures.panels import Key, Panel, Tile
from convtool.drawing.figures.sheet import DPI, FAINT, FRAME, Box, Sheet, text_width
from convtool.drawing.style import palette

GAP, CAPTION = 0.07, 0.28  # of a tile's width
MOST_NUMBERS, MOST_CAPTIONS = 400, 256
SLIDE = 2.2  # the width of a lone panel, to its height


class TileGrid:
    """Measured in units of one tile's width."""

    def __init__(self, panel: Panel, alone: bool) -> None:
        self.panel, count = panel, len(panel.tiles)
        rows, columns = panel.tiles[0].pixels.shape[:2]
        self.tile_height = min(max(rows / columns, 1 / 12), 6)
        self.captioned = count <= MOST_CAPTIONS and any(tile.caption for tile in panel.tiles)
        self.caption = self.captioned * (CAPTION if count > 4 else 0.6 * CAPTION)
        self.pitch = 1 + GAP, self.tile_height + (self.caption or GAP)
        self.columns = 1 if count <= 3 else math.isqrt(count - 1) + 1  # as in a grid
        if panel.columns or alone:
            self.columns = min(count, panel.columns or min(range(1, count + 1), key=self._misfit))
        self.height = math.ceil(count / self.columns) * self.pitch[1] - GAP * (not self.captioned)
        self.aspect = (self.columns * self.pitch[0] - GAP) / self.height

    def _misfit(self, columns: int) -> float:
        count = len(self.panel.tiles)
        rows = math.ceil(count / columns)
        emptiness = rows * columns / count - 1
        return abs(math.log(columns * self.pitch[0] / (rows * self.pitch[1]) / SLIDE)) + 2 * emptiness

    def draw(self, sheet: Sheet, box: Box) -> None:
        """As one picture at the sheet's resolution, which draws far faster than an image for each tile."""
        unit, tiles = box.height / self.height, self.panel.tiles
        size = max(1, round(unit * DPI)), max(1, round(unit * self.tile_height * DPI))
        mosaic = Image.new(
            "RGB", (round(self.aspect * box.height * DPI) + 3, round(box.height * DPI) + 3), "white"
        )
        places = []
        for index, tile in enumerate(tiles):
            row, column = divmod(index, self.columns)
            x, y = round(column * self.pitch[0] * unit * DPI), round(row * self.pitch[1] * unit * DPI)
            is_coarse = 2 * tile.pixels.shape[1] <= size[0]
            method = Image.Resampling.NEAREST if is_coarse else Image.Resampling.HAMMING
            mosaic.paste(FRAME, (x, y, x + size[0] + 2, y + size[1] + 2))
            mosaic.paste(Image.fromarray(tile.pixels).resize(size, method), (x + 1, y + 1))
            places.append(Box(box.x + (x + 1) / DPI, box.y + (y + 1) / DPI, size[0] / DPI, size[1] / DPI))
        sheet.picture(Box(box.x, box.y, mosaic.width / DPI, mosaic.height / DPI), np.asarray(mosaic))
        for tile, place in zip(tiles, places, strict=True):
            self._label(sheet, tile, place)
        if self.panel.key:
            width = min(max(self.aspect * box.height, 2), 4)
            _colour_bar(sheet, Box(box.x, box.bottom + 0.08, width, 0.1), self.panel.key)

    def _label(self, sheet: Sheet, tile: Tile, place: Box) -> None:
        if self.captioned:
            size = min(11, 72 * self.caption * place.width * 0.72)
            x, room = place.middle[0], place.width * (1 + GAP / 2)
            sheet.text(x, place.bottom + size / 330, tile.caption, size, room, ha="center", color=FAINT)
        has_few = tile.values is not None and tile.values.size * len(self.panel.tiles) <= MOST_NUMBERS
        if has_few and tile.values is not None and sheet.numbers(place, tile.values, tile.pixels):
            sheet.borders(place, tile.values.shape)


def _colour_bar(sheet: Sheet, box: Box, key: Key) -> None:
    before, after = (text_width(end, 9.5) + 0.08 for end in key[1:])
    ramp = Box(box.x + before, box.y, max(0.3, box.width - before - after), box.height)
    sheet.picture(ramp, palette(key.cmap)[None])
    sheet.rectangle(ramp, edge=FRAME, linewidth=0.6)
    sheet.text(box.x, ramp.middle[1], key.low, 9.5, before, va="center_baseline", color=FAINT)
    sheet.text(ramp.right + 0.06, ramp.middle[1], key.high, 9.5, after, va="center_baseline", color=FAINT)
