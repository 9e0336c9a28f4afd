"""Thumbnails of a stage's maps, with the statistics of the full maps."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from convtool.arithmetic.statistics import Statistics
from convtool.channels import Channels
from convtool.engine import storing
from convtool.engine.applying import apply_all
from convtool.engine.maps import Maps
from convtool.engine.result import Result
from convtool.layers.convolution import COLOURS
from convtool.layers.pooling import Pooling
from convtool.terms import MapChoice, Pair, Shape, Strongest, as_maps

# Maps are shrunk in groups. These limit the bytes of a group's thumbnails, and those of its full maps as a
# multiple of the engine's budget.
THUMBNAIL_BYTES = 32 << 20
GROUP_BUDGETS = 16


class View(NamedTuple):
    """Some tiles of a stage. A tile is one map, or the three maps of a colour picture."""

    shape: Shape
    """The shape of the whole stage."""
    channels: Channels
    numbers: list[int]
    """The number of each tile within the stage."""
    thumbnails: np.ndarray
    """The shrunken tiles, as (tiles, planes, h, w)."""
    block: Pair
    """Each value of a thumbnail is the mean of so many rows and columns."""
    ranges: np.ndarray
    """The range of each full tile's finite values, as (tiles, 2). Without any, it is inf and -inf."""
    means: np.ndarray
    stage_range: tuple[float, float]
    """The range of all the stage's maps, whether they are shown or not."""
    selection: str
    """Which tiles these are, as in "16 strongest of 50". It is empty if none is left out."""

    @property
    def is_colour(self) -> bool:
        return bool(self.thumbnails.shape[1] == 3)

    @property
    def labels(self) -> list[str]:
        """The name of each tile, or the numbers of its maps."""
        count = as_maps(self.shape)[0]
        is_photo = self.channels.is_picture and count == 3 and not self.channels.names
        labels = COLOURS if is_photo else self.channels.labels(count)
        if not self.is_colour:
            return [labels[number] for number in self.numbers]
        if self.channels.names:
            return [labels[3 * number].removesuffix(" red") for number in self.numbers]
        return [f"{3 * number}-{3 * number + 2}" for number in self.numbers]


class _Tile(NamedTuple):
    number: int
    thumbnail: np.ndarray
    mean: float


def view_of(
    result: Result, max_tiles: int, max_values: int, choice: MapChoice | None = None, colour: bool = False
) -> View:
    """Shrink up to `max_tiles` tiles to about `max_values` values in all, in one pass that keeps no full map.

    They are the tiles of the choice. Without one, they are all the tiles, or else those of the largest means.
    """
    planes = 3 if colour else 1
    total = result.map_count // planes
    listed = _listed_tiles(choice, result.map_count, planes)
    wanted = choice.top if isinstance(choice, Strongest) else len(listed) or total
    count = min(wanted, max_tiles, total)
    by_strength = not listed and (count < total or isinstance(choice, Strongest))
    _, height, width = as_maps(result.shape)
    block = _block_size((height, width), max(1, max_values // (count * planes)))

    def rank(tile: _Tile) -> tuple[float, int]:
        if by_strength:
            return np.nan_to_num(-tile.mean, nan=np.inf), tile.number
        return listed.get(tile.number, total), tile.number

    tiles: list[_Tile] = []
    group_ranges = []
    for group, ranges in _shrunken_groups(result, planes, block):
        group_ranges.append(ranges)
        # A slice would keep all the thumbnails of its group in memory, so the chosen ones are copied.
        best = sorted(tiles + group, key=rank)[:count]
        tiles = [tile._replace(thumbnail=tile.thumbnail.copy()) for tile in best]

    all_ranges = np.concatenate(group_ranges).astype(np.float64)
    numbers = [tile.number for tile in tiles]
    return View(
        shape=result.shape,
        channels=result.channels,
        numbers=numbers,
        thumbnails=np.stack([tile.thumbnail for tile in tiles]),
        block=block,
        ranges=all_ranges[numbers],
        means=np.array([tile.mean for tile in tiles], np.float64),
        stage_range=(float(all_ranges[:, 0].min()), float(all_ranges[:, 1].max())),
        selection=_selection(count, total, by_strength),
    )


def _listed_tiles(choice: MapChoice | None, map_count: int, planes: int) -> dict[int, int]:
    """Return the position in a list of maps of each tile that it names, by the tile's number."""
    if choice is None or isinstance(choice, Strongest):
        return {}
    numbers = dict.fromkeys(index // planes for index in choice if index < map_count)
    return {number: position for position, number in enumerate(numbers)}


def _selection(count: int, total: int, by_strength: bool) -> str:
    if count == total:
        return ""
    return f"{count} strongest of {total}" if by_strength else f"{count} of {total}"


def _block_size(size: Pair, max_values: int) -> Pair:
    """Return the smallest block, as square as a map allows, that shrinks the map to about so many values."""
    height, width = size
    side = math.ceil(max(math.sqrt(height * width / max_values), max(size) / max_values))
    return min(side, height), min(side, width)


def _shrunken_groups(result: Result, planes: int, block: Pair) -> Iterator[tuple[list[_Tile], np.ndarray]]:
    """Shrink every tile, a group at a time. Yield each group with the (tiles, 2) ranges of its full maps."""
    _, height, width = as_maps(result.shape)
    group_bytes = min(GROUP_BUDGETS * storing.BUDGET_BYTES, THUMBNAIL_BYTES * math.prod(block))
    for map_numbers in result.partition(planes, group_bytes):
        shrunken, statistics = _shrink(result.part(map_numbers), block)
        means = _full_means(shrunken, block, (height, width)).reshape(-1, planes).mean(1)
        lows = statistics.low.reshape(-1, planes).min(1)
        highs = statistics.high.reshape(-1, planes).max(1)
        thumbnails = shrunken.reshape(-1, planes, *shrunken.shape[1:])
        first = map_numbers.start // planes
        tiles = [_Tile(first + index, thumbnails[index], mean) for index, mean in enumerate(means)]
        yield tiles, np.stack([lows, highs], 1)


def _shrink(maps: Maps, block: Pair) -> tuple[np.ndarray, Statistics]:
    """Return the mean of each block as (C, h, w), and the statistics of the full maps from the same pass."""
    statistics_by_row: dict[int, Statistics] = {}

    def read_and_measure(start: int, stop: int, out: np.ndarray | None) -> np.ndarray:
        strip = maps.read(start, stop)
        statistics_by_row[start] = Statistics.of(strip)
        return strip

    layers = [] if block == (1, 1) else [Pooling(block, method="mean", ceil=True)]
    measured = maps._replace(shape=as_maps(maps.shape), reader=read_and_measure)
    shrunken = apply_all(layers, measured).to_array()[0]
    return shrunken, Statistics.merge(statistics_by_row[row] for row in sorted(statistics_by_row))


def _full_means(block_means: np.ndarray, block: Pair, size: Pair) -> np.ndarray:
    """Return the mean of each full map, from those of its (C, h, w) block means that are finite.

    The blocks at the bottom and the right may be smaller, so each is weighed by its area.
    """
    heights, widths = (
        np.diff([*range(0, length, side), length]) for side, length in zip(block, size, strict=True)
    )
    areas = np.outer(heights, widths).astype(np.float64)
    is_finite = np.isfinite(block_means)
    sums = np.einsum("mij,ij->m", np.where(is_finite, block_means, 0), areas)
    return np.asarray(sums / np.einsum("mij,ij->m", is_finite, areas))
