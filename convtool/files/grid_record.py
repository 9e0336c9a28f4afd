"""What a grid says about itself, so that it can be read back as maps. docs/output.md gives the format."""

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
RANGES_KEY = "convtool ranges"  # follows the pixels, since a grid is written before all its ranges are known
USE_NPY = "write .npy (-o maps.npy, or --format npy) to pass maps on"


class GridLayout(NamedTuple):
    shape: Shape  # of the maps
    tile: Pair
    columns: int
    gap: int
    colour: bool  # three maps to a tile
    brightness: bool
    recipe: str

    @property
    def channels(self) -> Channels:
        return Channels("colour" if self.colour else "maps", self.brightness)

    @property
    def planes(self) -> int:
        return 3 if self.colour else 1

    @property
    def tiles(self) -> int:
        return self.shape[0] // self.planes

    @property
    def rows(self) -> int:
        return math.ceil(self.tiles / self.columns)

    @property
    def size(self) -> Pair:
        (height, width), gap = self.tile, self.gap
        return self.rows * (height + gap) - gap, self.columns * (width + gap) - gap

    @property
    def shrunk(self) -> bool:
        return self.tile[0] < self.shape[1] or self.tile[1] < self.shape[2]

    def to_text(self) -> str:
        return json.dumps({"version": VERSION, **self._asdict()})

    def read_maps(self, pixels: np.ndarray, ranges_text: str | None) -> Picture:
        """From the grid's uint8 (H, W, planes)."""
        ranges = _read_ranges(ranges_text, self.shape[0])
        samples = np.empty(self.shape, np.uint8)
        # The first pixel of each enlarged cell.
        down, across = (
            slice(None) if side == length else np.ceil(np.arange(length) * side / length).astype(int)
            for side, length in zip(self.tile, self.shape[1:], strict=True)
        )
        for index in range(self.tiles):
            row, column = divmod(index, self.columns)
            top, left = row * (self.tile[0] + self.gap), column * (self.tile[1] + self.gap)
            tile = pixels[top : top + self.tile[0], left : left + self.tile[1]][down][:, across]
            samples[index * self.planes :][: self.planes] = tile.transpose(2, 0, 1)
        return Picture(samples[None], 255, self.channels, ranges=None if self.brightness else ranges)


def ranges_to_text(ranges: np.ndarray, losses: set[str]) -> str:
    return json.dumps({"ranges": ranges.tolist(), "losses": sorted(losses)})


def layout_to_read(texts: dict[str, str], size: Pair, planes: int | None) -> GridLayout | None:
    """From a PNG's text chunks and what it now is. None for a photo that is only a picture by now."""
    layout = read_layout(texts[LAYOUT_KEY])
    changed = (size, planes) != (layout.size, layout.planes)
    is_photo = layout.tiles == 1 and (layout.colour or layout.brightness)
    if is_photo and (changed or layout.shrunk or RANGES_KEY not in texts):
        return None
    if layout.shrunk:
        raise ConvtoolError(f"this grid was shrunk, so it no longer holds its maps; {USE_NPY}")
    if changed:
        raise ConvtoolError(
            f"this grid was changed after convtool wrote it at {dimensions(layout.size)}; {USE_NPY}, "
            "or strip its text chunks to use it as a picture"
        )
    limits.check("the grid's pixel count", size[0] * size[1], limits.RESULT_VALUES)
    return layout


def read_layout(text: str) -> GridLayout:
    record = _read_object(text)
    version = record.get("version")
    if type(version) is int and version > VERSION:
        raise ConvtoolError(f"this grid is in format {version}, from a newer convtool; upgrade to read it")
    try:
        layout = GridLayout(**{field: record[field] for field in GridLayout._fields})
        layout = layout._replace(shape=tuple(layout.shape), tile=(layout.tile[0], layout.tile[1]))
    except (KeyError, TypeError, IndexError):
        raise _damaged() from None
    counts = (*layout.shape, *layout.tile, layout.columns)
    if not (
        version == VERSION
        and list(map(type, (*counts, *layout[3:]))) == [int] * 7 + [bool, bool, str]
        and 1 <= min(counts) <= max(counts) < 2**31
        and 0 <= layout.gap < 2**31
        and layout.shape[0] % layout.planes == 0
    ):
        raise _damaged()
    return layout


def _read_ranges(text: str | None, maps: int) -> np.ndarray:
    record = _read_object(text)
    try:
        ranges, has_nan = np.array(record["ranges"], np.float64), "nan" in record["losses"]
    except (KeyError, TypeError, ValueError, OverflowError):
        raise _damaged() from None
    if has_nan:
        raise ConvtoolError(f"this grid has NaN values, so it no longer holds its maps; {USE_NPY}")
    if ranges.shape != (maps, 2) or not (np.abs(ranges) <= FLOAT32_MAX * 1.001).all():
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
