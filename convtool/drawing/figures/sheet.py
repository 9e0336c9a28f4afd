"""A sheet to draw on and save. Places are in inches from its top left, and sizes of type are in points."""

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
from matplotlib.transforms import Bbox

from convtool.drawing import wording
from convtool.terms import DEFAULT_QUALITY, Shape

DPI = 150
POINTS_PER_INCH = 72
MARGIN = 0.4
TITLE_TOP = MARGIN - 0.1

INK = "#1a1a1a"
FAINT = "#5c5c5c"
ACCENT = "#2166ac"
FRAME = "#c4c4c4"
BORDER = "#707070"

# The width of a character, as a share of the size of its type. Text is never measured, only estimated.
CHARACTER_WIDTH = 0.58
BOLD_CHARACTER_WIDTH = 0.68
MIN_TEXT_SCALE = 0.65  # Text that is still too wide at this share of its size is shortened.
MIN_TEXT_LENGTH = 4

# These are for the numbers in the cells of a grid.
MIN_NUMBER_SIZE = 6
MAX_NUMBER_SIZE = 16
CELL_HEIGHT_PER_SIZE = 1.9
CELL_WIDTH_PER_DIGIT = 0.7
MIN_BORDERED_CELL = 0.17
BRIGHTNESS_WEIGHTS = (0.3, 0.6, 0.1)

# Names are drawn literally, and the same figure always gives the same bytes.
MATPLOTLIB_SETTINGS: Any = {
    "text.parse_math": False,
    "text.usetex": False,
    "svg.hashsalt": "convtool",
    "svg.fonttype": "none",
    "pdf.fonttype": 42,
}
REPRODUCIBLE_METADATA: dict[str, Any] = {
    "png": {"Software": None},
    "svg": {"Date": None},
    "pdf": {"CreationDate": None},
}
_matplotlib_lock = threading.Lock()


@contextmanager
def drawing() -> Iterator[None]:
    """Set matplotlib up for one figure. Threads take turns, since they share its settings and font cache."""
    with _matplotlib_lock, matplotlib.rc_context(MATPLOTLIB_SETTINGS), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


class Box(NamedTuple):
    """A rectangle on the sheet, whose top left corner is at x and y."""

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
    def middle_x(self) -> float:
        return self.x + self.width / 2

    @property
    def middle_y(self) -> float:
        return self.y + self.height / 2

    def cells(self, grid: Shape, row: int, column: int, rows: int = 1, columns: int = 1) -> "Box":
        """Cut the box into a grid of so many rows and columns, and return the box of some of the cells."""
        height, width = self.height / grid[0], self.width / grid[1]
        return Box(self.x + column * width, self.y + row * height, columns * width, rows * height)


def text_width(text: str, size: float, bold: bool = False) -> float:
    """Estimate the width of a text in inches."""
    return len(text) * size * (BOLD_CHARACTER_WIDTH if bold else CHARACTER_WIDTH) / POINTS_PER_INCH


class Sheet:
    """A figure that is drawn on in inches. What is drawn later lies on top."""

    def __init__(self, width: float, height: float, dpi: float = DPI) -> None:
        self.width, self.height = width, height
        self.figure = Figure((width, height), dpi, facecolor="white")
        self.axes = self.figure.add_axes((0, 0, 1, 1), xlim=(0, width), ylim=(height, 0))
        self.axes.set_axis_off()
        self.axes.set_autoscale_on(False)
        self.artists: list[Any] = []
        """All that has been drawn, in order."""
        self._used_width = 0.0

    def _add(self, artist: Any, right: float = 0) -> None:
        self.artists.append(artist)
        artist.set_zorder(len(self.artists))
        self._used_width = max(self._used_width, right)

    def text(self, x: float, y: float, text: str, size: float, max_width: float, **style: Any) -> None:
        """Draw a line of text. If it is too wide, it is made smaller, and then shorter."""
        text = wording.printable(text)
        bold = "weight" in style
        fitting_size = max_width / text_width(text or " ", 1, bold)
        size = max(min(size, fitting_size), MIN_TEXT_SCALE * size)
        # The hundredth keeps a rounding error from costing a character of a text that just fits.
        fitting_length = int(max_width / text_width(" ", size, bold) + 0.01)
        text = wording.shortened(text, max(MIN_TEXT_LENGTH, fitting_length))
        artist = self.axes.text(x, y, text, {"fontsize": size, "va": "top", "color": INK} | style)
        is_left_aligned = "ha" not in style
        self._add(artist, x + text_width(text, size, bold) if is_left_aligned else x)

    def rectangle(self, box: Box, fill: str = "none", edge: str = "none", **style: Any) -> None:
        """Fill or outline a box."""
        patch = Rectangle((box.x, box.y), box.width, box.height, facecolor=fill, edgecolor=edge, **style)
        self._add(self.axes.add_artist(patch), box.right)

    def picture(self, box: Box, pixels: np.ndarray) -> None:
        """Stretch pixels of shape (h, w, 3) over a box."""
        extent = box.x, box.right, box.bottom, box.y
        self._add(self.axes.imshow(pixels, extent=extent, aspect="auto", interpolation="none"), box.right)

    def lines(self, segments: Any, colour: str, width: float) -> None:
        """Draw straight lines, each of which is given as two (x, y) points. Their width is in points."""
        collection = LineCollection(segments, colors=colour, linewidths=width)
        self._add(self.axes.add_collection(collection, autolim=False))

    def borders(
        self, box: Box, grid: Shape, colour: str = BORDER, min_cell: float = MIN_BORDERED_CELL
    ) -> None:
        """Draw lines around a grid, and between its cells if they are large enough."""
        has_tiny_cells = min(box.height / grid[0], box.width / grid[1]) < min_cell
        rows, columns = (1, 1) if has_tiny_cells else grid
        segments = [[(box.x, y), (box.right, y)] for y in np.linspace(box.y, box.bottom, rows + 1)]
        segments += [[(x, box.y), (x, box.bottom)] for x in np.linspace(box.x, box.right, columns + 1)]
        self.lines(segments, "white", 1.1)  # A white edge makes them show on any grey.
        self.lines(segments, colour, 0.5)

    def numbers(self, box: Box, values: np.ndarray, pixels: np.ndarray) -> bool:
        """Print (h, w) values over their (h, w, 3) pixels, and tell whether the cells were large enough.

        NaN is left blank.
        """
        legible = _legible_numbers(values, box.cells(values.shape, 0, 0))
        if legible is None:
            return False
        texts, size = legible
        for (row, column), text in zip(np.ndindex(values.shape), texts, strict=True):
            if not text:
                continue
            cell = box.cells(values.shape, row, column)
            is_dark = pixels[row, column] @ BRIGHTNESS_WEIGHTS < 128
            style = {"ha": "center", "va": "center_baseline", "color": "white" if is_dark else INK}
            self.text(cell.middle_x, cell.middle_y, text, size, cell.width, **style)
        return True

    def table(self, box: Box, values: np.ndarray, pixels: np.ndarray) -> None:
        """Draw (h, w) values in bordered cells, whose colours are the (h, w, 3) pixels."""
        self.picture(box, pixels)
        self.borders(box, values.shape)
        self.numbers(box, values, pixels)

    def save(self, out: BinaryIO, kind: str, quality: int = DEFAULT_QUALITY) -> None:
        """Write the sheet in the format `kind`, without the width that went unused."""
        used = Bbox(((0, 0), (min(self.width, self._used_width + MARGIN), self.height)))
        options: dict[str, Any] = {}
        if kind in REPRODUCIBLE_METADATA:
            options["metadata"] = REPRODUCIBLE_METADATA[kind]
        else:
            options["pil_kwargs"] = {"quality": quality}
        if kind == "png":
            options["pil_kwargs"] = {"compress_level": 1}
        self.figure.savefig(out, format=kind, dpi="figure", bbox_inches=used, **options)


def _legible_numbers(values: np.ndarray, cell: Box) -> tuple[list[str], float] | None:
    """Write the values to three digits, or else to two, with a size at which they fit such a cell."""
    if POINTS_PER_INCH * min(cell.width, cell.height) / CELL_HEIGHT_PER_SIZE < MIN_NUMBER_SIZE:
        return None
    size_for_height = POINTS_PER_INCH * cell.height / CELL_HEIGHT_PER_SIZE
    for digits in (3, 2):
        texts = ["" if np.isnan(value) else wording.number(value, digits) for value in values.flat]
        longest = max(1, *map(len, texts))
        size_for_width = POINTS_PER_INCH * cell.width / (CELL_WIDTH_PER_DIGIT * longest)
        size = min(MAX_NUMBER_SIZE, size_for_height, size_for_width)
        if size >= MIN_NUMBER_SIZE:
            return texts, size
    return None
