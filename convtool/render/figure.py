"""Panels laid out on a labelled sheet, shaped for a slide."""

import math
import threading
import warnings
from collections.abc import Sequence
from itertools import accumulate
from typing import Any, BinaryIO

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from PIL import Image

from convtool.render.panels import Panel, Tile

# In inches, but for the type sizes.
WIDTH, HEIGHT, MARGIN, GUTTER, HEADING = 16.0, 9.0, 0.4, 0.4, 0.62
ROW_GAP, TITLE = 0.35, 0.45
DPI = 150
CAPTION = 0.13  # of a tile's width, where there are few enough tiles to caption
MOST_CAPTIONED, MOST_BARS = 16, 16
INK, FAINT, ACCENT, FRAME = "#1a1a1a", "#5c5c5c", "#2166ac", "#c4c4c4"
SETTINGS: Any = {
    "text.parse_math": False,
    "text.usetex": False,
    "svg.hashsalt": "convtool",
    "svg.fonttype": "none",
    "pdf.fonttype": 42,
}
UNDATED: dict[str, Any] = {"png": {"Software": None}, "svg": {"Date": None}, "pdf": {"CreationDate": None}}
_drawing = threading.Lock()  # matplotlib's settings and font cache are shared


def write_figure(
    out: BinaryIO,
    kind: str,
    title: str,
    panels: Sequence[Panel],
    top: int | None = None,
    captions: bool = False,
) -> None:
    """`captions` labels every tile, however many there are."""
    with _drawing, matplotlib.rc_context(SETTINGS), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        shapes = [_Shape(panel, captions, alone=len(panels) == 1) for panel in panels]
        rows, height = _arrange(shapes)
        top_edge = MARGIN + TITLE * bool(title)
        sheet = _Sheet(len(rows) * (height + HEADING + ROW_GAP) + top_edge)
        sheet.text(MARGIN, MARGIN - 0.1, title, 15, WIDTH - 2 * MARGIN, weight="bold")
        for number, row in enumerate(rows):
            y = top_edge + number * (height + HEADING + ROW_GAP)
            widths = [shape.width(height) for shape in row]
            gutter = min(1.5 * GUTTER, (WIDTH - 2 * MARGIN - sum(widths)) / max(1, len(row) - 1))
            lefts = accumulate((width + gutter for width in widths), initial=MARGIN)
            for shape, x, width in zip(row, lefts, widths, strict=False):
                sheet.text(x, y, shape.panel.title, 14, width + gutter / 2, weight="bold")
                sheet.text(x, y + 0.28, shape.panel.subtitle, 10.5, width + gutter / 2, color=FAINT)
                if shape.panel.scores is None:
                    _draw_tiles(sheet, shape, x, y + HEADING, height)
                else:
                    _draw_scores(
                        sheet.axes(x + 0.4, y + HEADING, width - 0.4, height - 0.25),
                        shape.panel.scores,
                        top,
                        shape is shapes[-1],
                    )
        options: Any = {"pil_kwargs": {"compress_level": 1}} if kind == "png" else {}
        sheet.figure.savefig(
            out, format=kind, dpi=DPI, metadata=UNDATED[kind], bbox_inches=sheet.used(), **options
        )


class _Shape:
    """A panel's grid of tiles, in units of one tile's width."""

    def __init__(self, panel: Panel, captions: bool, alone: bool) -> None:
        self.panel, count = panel, len(panel.tiles)
        if panel.scores is not None:
            self.aspect = 0.95
            return
        rows, columns = panel.tiles[0].pixels.shape[:2]
        self.tile_height = min(max(rows / columns, 1 / 12), 6)
        self.captioned = captions or 1 < count <= MOST_CAPTIONED
        # Coarse kernels run together unless they stand well apart.
        self.gap = 0.2 if count > MOST_CAPTIONED and columns < 10 else 0.06
        self.pitch = 1 + self.gap, self.tile_height + self.gap + CAPTION * self.captioned
        self.columns = 1 if count <= 3 else math.isqrt(count - 1) + 1  # as in a grid
        if alone:
            self.columns = min(range(1, count + 1), key=self._misfit_with_a_slide)
        self.rows = math.ceil(count / self.columns)
        self.height = self.rows * self.pitch[1] - self.gap
        self.aspect = (self.columns * self.pitch[0] - self.gap) / self.height

    def _misfit_with_a_slide(self, columns: int) -> float:
        count = len(self.panel.tiles)
        rows = math.ceil(count / columns)
        return abs(math.log(columns * self.pitch[0] / (rows * self.pitch[1]) / 2.2)) + 2 * (
            rows * columns / count - 1
        )

    def width(self, height: float) -> float:
        return max(self.aspect * height, 1.7)  # room for the headings


def _arrange(shapes: list[_Shape]) -> tuple[list[list[_Shape]], float]:
    """The rows, and the greatest panel height at which they fit the slide."""
    height = 6.0
    while True:
        room = WIDTH - 2 * MARGIN
        rows = _flow(shapes, height, room)
        widest = max(shape.width(height) for shape in shapes)
        tall = len(rows) * (height + HEADING + ROW_GAP) + MARGIN + TITLE
        if widest <= room and (tall <= HEIGHT or height < 1.7):
            break
        height *= 0.98
    # As narrow as that many rows allow, which evens them out.
    while room > widest and len(narrower := _flow(shapes, height, room := room - 0.25)) == len(rows):
        rows = narrower
    return rows, height


def _flow(shapes: list[_Shape], height: float, width: float) -> list[list[_Shape]]:
    rows: list[list[_Shape]] = []
    room = 0.0
    for shape in shapes:
        if shape.width(height) > room:
            rows.append([])
            room = width
        rows[-1].append(shape)
        room -= shape.width(height) + GUTTER
    return rows


class _Sheet:
    """Draws in inches from the top left."""

    def __init__(self, height: float) -> None:
        self.height, self.right = height, 0.0
        self.figure = Figure((WIDTH, height), DPI, facecolor="white")
        self.canvas = self.figure.add_axes((0, 0, 1, 1), xlim=(0, WIDTH), ylim=(height, 0))
        self.canvas.set_axis_off()
        self.canvas.set_autoscale_on(False)

    def text(self, x: float, y: float, text: str, size: float, room: float, **style: Any) -> None:
        """Smaller, and then shorter, until it fits its room."""
        text = "".join(char if char.isprintable() else "\ufffd" for char in text)
        per_point = (0.68 if "weight" in style else 0.58) / 72
        size = max(min(size, room / (per_point * max(1, len(text)))), 0.65 * size)
        most = max(4, int(room / (per_point * size) + 0.01))
        text = text if len(text) <= most else f"{text[: most // 2]}…{text[most // 2 + 1 - most :]}"
        self.canvas.text(x, y, text, {"fontsize": size, "va": "top", "color": INK} | style)
        if "ha" not in style:
            self.right = max(self.right, x + len(text) * per_point * size)

    def axes(self, x: float, y: float, width: float, height: float) -> Any:
        self.right = max(self.right, x + width)
        return self.figure.add_axes(
            (x / WIDTH, 1 - (y + height) / self.height, width / WIDTH, height / self.height)
        )

    def used(self) -> Any:
        return matplotlib.transforms.Bbox(((0, 0), (min(WIDTH, self.right + MARGIN), self.height)))


def _draw_tiles(sheet: _Sheet, shape: _Shape, left: float, top: float, panel_height: float) -> None:
    """As one picture at the sheet's resolution, which draws far faster than an image for each tile."""
    width = panel_height / shape.height
    height = width * shape.tile_height
    size = max(1, round(width * DPI)), max(1, round(height * DPI))
    mosaic = Image.new(
        "RGB", (round(shape.aspect * panel_height * DPI) + 3, round(panel_height * DPI) + 3), "white"
    )
    for index, tile in enumerate(shape.panel.tiles):
        row, column = divmod(index, shape.columns)
        x, y = column * shape.pitch[0] * width, row * shape.pitch[1] * width
        at = round(x * DPI), round(y * DPI)
        method = Image.Resampling.NEAREST if 2 * tile.pixels.shape[1] <= size[0] else Image.Resampling.HAMMING
        mosaic.paste(FRAME, (*at, at[0] + size[0] + 2, at[1] + size[1] + 2))
        mosaic.paste(Image.fromarray(tile.pixels).resize(size, method), (at[0] + 1, at[1] + 1))
        if shape.captioned and width > 0.45:
            points = min(10.5, 72 * CAPTION * width * 0.85)
            sheet.text(
                left + x + width / 2,
                top + y + height + 0.04,
                tile.caption,
                points,
                0.94 * width,
                ha="center",
                color=FAINT,
            )
        _draw_values(sheet, tile, left + x, top + y, width, height, len(shape.panel.tiles))
    right, bottom = left + mosaic.width / DPI, top + mosaic.height / DPI
    sheet.canvas.imshow(
        np.asarray(mosaic), extent=(left, right, bottom, top), aspect="auto", interpolation="none"
    )
    sheet.right = max(sheet.right, right)


def _draw_values(
    sheet: _Sheet, tile: Tile, x: float, y: float, width: float, height: float, tiles: int
) -> None:
    if tile.values is None or tile.values.size * tiles > 256:
        return
    cell_width, cell_height = width / tile.values.shape[1], height / tile.values.shape[0]
    texts = [f"{value + 0:.{2 if abs(value) < 10 else 4}g}" for value in tile.values.flat]
    points = min(15, 72 * cell_height / 1.9, 72 * cell_width / (0.72 * max(map(len, texts))))
    if points < 6.5:
        return
    for (row, column), text in zip(np.ndindex(tile.values.shape), texts, strict=True):
        colour = "white" if tile.pixels[row, column] @ (0.3, 0.6, 0.1) < 128 else INK
        place = x + (column + 0.5) * cell_width, y + (row + 0.5) * cell_height
        sheet.text(*place, text, points, cell_width, ha="center", va="center", color=colour)


def _draw_scores(axes: Any, scores: np.ndarray, top: int | None, is_last: bool) -> None:
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[:].set_color(FRAME)
    axes.tick_params(colors=FAINT, labelsize=9, length=2)
    scores = np.nan_to_num(scores, posinf=0, neginf=0)
    if len(scores) > MOST_BARS and not is_last:
        # Each stroke spans a run of values, so that a million draw as fast as a thousand.
        starts = np.arange(0, len(scores), math.ceil(len(scores) / 2000))
        low, high = np.minimum.reduceat(scores, starts), np.maximum.reduceat(scores, starts)
        axes.vlines(
            starts, np.minimum(low, 0), np.maximum(high, 0), ACCENT, linewidth=max(0.5, 60 / len(starts))
        )
        axes.locator_params(nbins=4)
        return
    classes = np.arange(len(scores))
    if is_last and (top or len(scores) > MOST_BARS):
        classes = np.argsort(-scores, kind="stable")[: min(top or 10, MOST_BARS)]
    colours = [ACCENT if index == scores.argmax() else "#a6c5e0" for index in classes]
    bars = axes.barh(range(len(classes)), scores[classes], color=colours, tick_label=list(map(str, classes)))
    places = 3 if 0 <= scores.min() <= scores.max() <= 1 else 2
    labels = [f"{score:.{places}f}" if abs(score) < 1e4 else f"{score:.3g}" for score in scores[classes]]
    axes.bar_label(bars, labels, padding=2, fontsize=8.5, color=FAINT)
    axes.margins(x=0.35, y=0.02)
    axes.xaxis.set_major_locator(MaxNLocator(3))
    axes.invert_yaxis()
