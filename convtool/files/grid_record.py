"""Write and read the record by which a grid can be read back as maps. docs/output.md gives the format."""

import json
import math
from typing import Any, NamedTuple

import numpy as np

from convtool import limits
from convtool.channels import Channels
from convtool.errors import ConvtoolError
from convtool.files.picture import Picture
from convtool.grammar import FLOAT32_MAX
from convtool.terms import Pair, Shape, dimensions

VERSION = 1
LAYOUT_KEY = "convtool"
RANGES_KEY = "convtool ranges"  # This chunk follows the pixels, since the ranges are known only by then.
COUNT_LIMIT = 2**31  # The sides of a PNG are below this.
LARGEST_RANGE_VALUE = FLOAT32_MAX * 1.001  # The margin allows for rounding.
USE_NPY = "write .npy (-o maps.npy, or --format npy) to pass maps on"


class GridLayout(NamedTuple):
    """How maps are laid out as the tiles of one picture. The names of the fields are stored in the file."""

    shape: Shape
    """The shape (C, H, W) of the maps."""
    tile: Pair
    """The height and width of a tile, in pixels."""
    columns: int
    gap: int
    colour: bool
    """Whether three maps make one tile."""
    brightness: bool
    """Whether 0 to 1 means black to white."""
    recipe: str

    @property
    def channels(self) -> Channels:
        """Return what is known of the maps once they are read back."""
        return Channels("colour" if self.colour else "maps", self.brightness)

    @property
    def planes(self) -> int:
        """Return the number of maps in a tile."""
        return 3 if self.colour else 1

    @property
    def tiles(self) -> int:
        """Return the number of tiles."""
        return self.shape[0] // self.planes

    @property
    def rows(self) -> int:
        """Return the number of rows of tiles."""
        return math.ceil(self.tiles / self.columns)

    @property
    def size(self) -> Pair:
        """Return the height and width of the whole grid, in pixels."""
        tile_height, tile_width = self.tile
        height = self.rows * (tile_height + self.gap) - self.gap
        width = self.columns * (tile_width + self.gap) - self.gap
        return height, width

    @property
    def shrunk(self) -> bool:
        """Tell whether a tile is smaller than its map, and so has lost values."""
        return self.tile[0] < self.shape[1] or self.tile[1] < self.shape[2]

    def to_text(self) -> str:
        """Return the JSON that is stored under `LAYOUT_KEY`."""
        return json.dumps({"version": VERSION, **self._asdict()})

    def read_maps(self, pixels: np.ndarray, ranges_text: str | None) -> Picture:
        """Cut the maps out of the grid's pixels, which are uint8 of shape (H, W, planes)."""
        ranges = _read_ranges(ranges_text, self.shape[0])
        samples = np.empty(self.shape, np.uint8)
        tile_height, tile_width = self.tile
        map_rows = _first_pixels(tile_height, self.shape[1])
        map_columns = _first_pixels(tile_width, self.shape[2])
        for index in range(self.tiles):
            row, column = divmod(index, self.columns)
            top = row * (tile_height + self.gap)
            left = column * (tile_width + self.gap)
            tile = pixels[top : top + tile_height, left : left + tile_width]
            values = tile[map_rows][:, map_columns]
            samples[index * self.planes : (index + 1) * self.planes] = values.transpose(2, 0, 1)
        return Picture(samples[None], 255, self.channels, ranges=None if self.brightness else ranges)


def _first_pixels(tile_side: int, map_side: int) -> slice | np.ndarray:
    """Return the index of the first pixel that shows each value, along one side of an enlarged tile."""
    if tile_side == map_side:
        return slice(None)
    return np.ceil(np.arange(map_side) * tile_side / map_side).astype(int)


def ranges_to_text(ranges: np.ndarray, losses: set[str]) -> str:
    """Return the JSON that is stored under `RANGES_KEY`, for ranges of shape (C, 2)."""
    return json.dumps({"ranges": ranges.tolist(), "losses": sorted(losses)})


def layout_to_read(texts: dict[str, str], size: Pair, planes: int | None) -> GridLayout | None:
    """Return the layout in a PNG's text chunks, once it is checked against the PNG's size and planes.

    A grid that does not hold its maps is refused. If it shows a single photo, None is returned instead, and
    it can be read as an ordinary picture.
    """
    layout = _read_layout(texts[LAYOUT_KEY])
    is_changed = (size, planes) != (layout.size, layout.planes)
    is_photo = layout.tiles == 1 and (layout.colour or layout.brightness)
    if is_photo and (is_changed or layout.shrunk or RANGES_KEY not in texts):
        return None
    if layout.shrunk:
        raise ConvtoolError(f"this grid was shrunk, so it no longer holds its maps; {USE_NPY}")
    if is_changed:
        raise ConvtoolError(
            f"this grid was changed after convtool wrote it at {dimensions(layout.size)}; {USE_NPY}, "
            "or strip its text chunks to use it as a picture"
        )
    limits.check("the grid's pixel count", size[0] * size[1], limits.RESULT_VALUES)
    return layout


def _read_layout(text: str) -> GridLayout:
    record = _read_object(text)
    version = record.get("version")
    if type(version) is int and version > VERSION:
        raise ConvtoolError(f"this grid is in format {version}, from a newer convtool; upgrade to read it")
    try:
        layout = GridLayout(**{field: record[field] for field in GridLayout._fields})
        layout = layout._replace(shape=tuple(layout.shape), tile=(layout.tile[0], layout.tile[1]))
    except (KeyError, TypeError, IndexError):
        raise _damaged() from None
    if version != VERSION or not _is_valid(layout):
        raise _damaged()
    return layout


def _is_valid(layout: GridLayout) -> bool:
    """Tell whether fields that came from JSON have the right types and ranges."""
    counts = (*layout.shape, *layout.tile, layout.columns)
    return (
        len(layout.shape) == 3
        and all(_is_count(count, minimum=1) for count in counts)
        and _is_count(layout.gap, minimum=0)
        and isinstance(layout.colour, bool)
        and isinstance(layout.brightness, bool)
        and isinstance(layout.recipe, str)
        and layout.shape[0] % layout.planes == 0
    )


def _is_count(value: object, minimum: int) -> bool:
    return type(value) is int and minimum <= value < COUNT_LIMIT  # `isinstance` would let `true` through.


def _read_ranges(text: str | None, map_count: int) -> np.ndarray:
    record = _read_object(text)
    try:
        ranges = np.array(record["ranges"], np.float64)
        has_nan = "nan" in record["losses"]
    except (KeyError, TypeError, ValueError, OverflowError):
        raise _damaged() from None
    if has_nan:
        raise ConvtoolError(f"this grid has NaN values, so it no longer holds its maps; {USE_NPY}")
    if ranges.shape != (map_count, 2) or not (np.abs(ranges) <= LARGEST_RANGE_VALUE).all():
        raise _damaged()
    return ranges


def _read_object(text: str | None) -> dict[str, Any]:
    try:
        record = json.loads(text or "")
    except (ValueError, RecursionError):
        raise _damaged() from None
    if not isinstance(record, dict):
        raise _damaged()
    return record


def _damaged() -> ConvtoolError:
    return ConvtoolError("this grid's convtool record is damaged or cut short; make the grid again")
