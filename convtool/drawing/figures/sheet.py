"""A sheet to draw on, in inches from its top left, and its saving."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO, NamedTuple

import matplotlib
import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from convtool.drawing import wording
from convtool.terms import DEFAULT_QUALITY

DPI, MARGIN = 150, 0.4
INK, FAINT, ACCENT, FRAME, BORDER = "#1a1a1a", "#5c5c5c", "#2166ac", "#c4c4c4", "#707070"
SMALLEST_TYPE = 6
SETTINGS: Any = {
    "text.parse_math": False,
    "text.usetex": False,
    "svg.hashsalt": "convtool",
    "svg.fonttype": "none",
    "pdf.fonttype": 42,
}
UNDATED: dict[str, Any] = {"png": {"Software": None}, "svg": {"Date": None}, "pdf": {"CreationDate": None}}
_turn = threading.Lock()  # matplotlib's settings and font cache are shared


@contextmanager
def drawing() -> Iterator[None]:
    with _turn, matplotlib.rc_context(SETTINGS), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


class Box(NamedTuple):
    x: float
    y: float
    width: float
    height: float

    @property
    def right(self) -> float:
        return self.x + self.width

    @property
    def bottom(self) -> float:
        return self.y + self.height

    @property
    def middle(self) -> tuple[float, float]:
        return self.x + self.width / 2, self.y + self.height / 2

    def cells(self, grid: tuple[int, ...], row: int, column: int, rows: int = 1, columns: int = 1) -> "Box":
        """Some of its cells, where it is cut into a grid of so many rows and columns."""
        down, across = self.height / grid[0], self.width / grid[1]
        return Box(self.x + column * across, self.y + row * down, columns * across, rows * down)


def text_width(text: str, size: float, bold: bool = False) -> float:
    return len(text) * size * (0.68 if bold else 0.58) / 72


class Sheet:
    """What is drawn later lies on top."""

    def __init__(self, width: float, height: float, dpi: float = DPI) -> None:
        self.width, self.height, self.right = width, height, 0.0
        self.figure = Figure((width, height), dpi, facecolor="white")
        self.canvas = self.figure.add_axes((0, 0, 1, 1), xlim=(0, width), ylim=(height, 0))
        self.canvas.set_axis_off()
        self.canvas.set_autoscale_on(False)
        self.drawn: list[Any] = []

    def _add(self, artist: Any, right: float) -> None:
        self.drawn.append(artist)
        artist.set_zorder(len(self.drawn))
        self.right = max(self.right, right)

    def text(self, x: float, y: float, text: str, size: float, room: float, **style: Any) -> None:
        """Smaller, and then shorter, until it fits its room."""
        text, bold = "".join(char if char.isprintable() else "\ufffd" for char in text), "weight" in style
        size = max(min(size, room / text_width(text or " ", 1, bold)), 0.65 * size)
        most = max(4, int(room / text_width(" ", size, bold) + 0.01))
        text = text if len(text) <= most else f"{text[: most // 2]}…{text[most // 2 + 1 - most :]}"
        artist = self.canvas.text(x, y, text, {"fontsize": size, "va": "top", "color": INK} | style)
        self._add(artist, x + text_width(text, size, bold) * ("ha" not in style))

    def rectangle(self, box: Box, fill: str = "none", edge: str = "none", **style: Any) -> None:
        shape = Rectangle(box[:2], box.width, box.height, facecolor=fill, edgecolor=edge, **style)
        self._add(self.canvas.add_artist(shape), box.right)

    def picture(self, box: Box, pixels: np.ndarray) -> None:
        extent = box.x, box.right, box.bottom, box.y
        self._add(self.canvas.imshow(pixels, extent=extent, aspect="auto", interpolation="none"), box.right)

    def lines(self, ends: Any, colour: str, width: float) -> None:
        strokes = LineCollection(ends, colors=colour, linewidths=width)
        self._add(self.canvas.add_collection(strokes, autolim=False), 0)

    def borders(self, box: Box, grid: tuple[int, ...], colour: str = BORDER, finest: float = 0.17) -> None:
        """Between the cells of a grid, if they are large enough, and around it."""
        is_fine = min(box.height / grid[0], box.width / grid[1]) < finest
        rows = np.linspace(box.y, box.bottom, 2 if is_fine else grid[0] + 1)
        columns = np.linspace(box.x, box.right, 2 if is_fine else grid[1] + 1)
        ends = [[(box.x, y), (box.right, y)] for y in rows] + [[(x, box.y), (x, box.bottom)] for x in columns]
        self.lines(ends, "white", 1.1)  # so that they show on any grey
        self.lines(ends, colour, 0.5)

    def numbers(self, box: Box, values: np.ndarray, pixels: np.ndarray, digits: int = 3) -> bool:
        """In the cells of a picture, if they can be read there. NaN is left blank."""
        _, _, width, height = box.cells(values.shape, 0, 0)
        if 72 * min(width, height) / 1.9 < SMALLEST_TYPE:
            return False
        texts = ["" if np.isnan(value) else wording.number(value, digits) for value in values.flat]
        size = min(16, 72 * height / 1.9, 72 * width / (0.7 * max(1, *map(len, texts))))
        if size < SMALLEST_TYPE:
            return digits > 2 and self.numbers(box, values, pixels, 2)
        for (row, column), text in zip(np.ndindex(values.shape), texts, strict=True):
            colour = "white" if pixels[row, column] @ (0.3, 0.6, 0.1) < 128 else INK
            if text:
                place = box.cells(values.shape, row, column).middle
                self.text(*place, text, size, width, ha="center", va="center_baseline", color=colour)
        return True

    def table(self, box: Box, values: np.ndarray, pixels: np.ndarray) -> None:
        self.picture(box, pixels)
        self.borders(box, values.shape)
        self.numbers(box, values, pixels)

    def save(self, out: BinaryIO, kind: str, quality: int = DEFAULT_QUALITY) -> None:
        """Without the width that went unused."""
        used = matplotlib.transforms.Bbox(((0, 0), (min(self.width, self.right + MARGIN), self.height)))
        options: Any = (
            {"metadata": UNDATED[kind]} if kind in UNDATED else {"pil_kwargs": {"quality": quality}}
        )
        if kind == "png":
            options["pil_kwargs"] = {"compress_level": 1}
        self.figure.savefig(out, format=kind, dpi="figure", bbox_inches=used, **options)
