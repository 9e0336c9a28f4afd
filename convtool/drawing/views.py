"""Small copies of a stage's maps, and the values that their colours stand for."""

import math
from typing import NamedTuple

import numpy as np

from convtool.arithmetic.statistics import Statistics
from convtool.channels import Channels
from convtool.drawing.style import palette
from convtool.engine import storing
from convtool.engine.applying import apply_all
from convtool.engine.maps import Maps
from convtool.engine.result import Result
from convtool.files.preparing import Loading
from convtool.layers.convolution import COLOURS
from convtool.layers.pooling import Pooling
from convtool.terms import MapChoice, Pair, Percent, ScaleRule, Shape, Strongest, as_maps

THUMBNAIL_BYTES = 32 << 20  # made at once
MANY_VALUES, OUTLIERS = 5000, 0.003  # the share at each end
DIVERGING = "RdBu_r"
MISSING = (255, 214, 102)  # on neither the grey scale nor the diverging one


class View(NamedTuple):
    """Some tiles of a stage. A tile is one map, or the three of a colour picture."""

    shape: Shape  # of the stage
    channels: Channels
    numbers: list[int]
    small: np.ndarray  # (tiles, planes, h, w)
    block: Pair  # each small value is the mean of so many rows and columns
    ranges: np.ndarray  # (tiles, 2), of the full maps' finite values; inf and -inf without any
    means: np.ndarray
    extent: tuple[float, float]  # the range of all the stage's maps, shown or not
    chosen: str  # how, if some are left out

    @property
    def is_colour(self) -> bool:
        return bool(self.small.shape[1] == 3)

    @property
    def labels(self) -> list[str]:
        count = as_maps(self.shape)[0]
        is_photo = self.channels.is_picture and count == 3 and not self.channels.names
        labels = COLOURS if is_photo else self.channels.labels(count)
        if self.is_colour:
            return [
                labels[3 * at].removesuffix(" red") if self.channels.names else f"{3 * at}-{3 * at + 2}"
                for at in self.numbers
            ]
        return [labels[at] for at in self.numbers]


def view_of(
    result: Result, most: int, values: int, choice: MapChoice | None = None, colour: bool = False
) -> View:
    """Up to `most` tiles, with about so many values in all. It takes one pass, and keeps no full map."""
    planes, (_, height, width) = 3 if colour else 1, as_maps(result.shape)
    total = result.map_count // planes
    listed = (
        []
        if choice is None or isinstance(choice, Strongest)
        else [at for at in choice if at < result.map_count]
    )
    place = {at: place for place, at in enumerate(dict.fromkeys(at // planes for at in listed))}
    count = min(most, total, choice.top if isinstance(choice, Strongest) else len(place) or most)
    block = _block((height, width), max(1, values // (count * planes)))
    by_strength = not place and (count < total or isinstance(choice, Strongest))

    kept: list[tuple[float, int, np.ndarray]] = []
    measured = []
    budget = min(16 * storing.BUDGET_BYTES, THUMBNAIL_BYTES * math.prod(block))
    for run in result.partition(planes, budget):
        small, statistics = _thumbnails(result.part(run), block)
        means = _means(small, block, (height, width))
        low, high, mean = (each.reshape(-1, planes) for each in (statistics.low, statistics.high, means))
        measured.append(np.stack([low.min(1), high.max(1), mean.mean(1)], 1))
        weakness = np.nan_to_num(-mean.mean(1), nan=np.inf)
        for index, tile in enumerate(small.reshape(-1, planes, *small.shape[1:])):
            at = run.start // planes + index
            kept.append((weakness[index] if by_strength else place.get(at, total + at), at, tile))
        kept = [(rank, at, tile.copy()) for rank, at, tile in sorted(kept, key=lambda each: each[:2])[:count]]

    numbers, table = [at for _, at, _ in kept], np.concatenate(measured).astype(np.float64)
    chosen = f"{count} {'strongest ' * by_strength}of {total}" * (count < total)
    extent = float(table[:, 0].min()), float(table[:, 1].max())
    tiles = np.stack([tile for _, _, tile in kept])
    return View(
        result.shape,
        result.channels,
        numbers,
        tiles,
        block,
        table[numbers, :2],
        table[numbers, 2],
        extent,
        chosen,
    )


def _block(size: Pair, values: int) -> Pair:
    """The smallest, as square as the maps allow, that leaves about so many values."""
    height, width = size
    side = math.ceil(max(math.sqrt(height * width / values), max(size) / values))
    return min(side, height), min(side, width)


def _means(small: np.ndarray, block: Pair, size: Pair) -> np.ndarray:
    """Of the full maps, from those of their blocks, where these are finite. The last may be ragged."""
    rows, columns = (
        np.diff([*range(0, length, side), length]) for side, length in zip(block, size, strict=True)
    )
    areas, finite = np.outer(rows, columns).astype(np.float64), np.isfinite(small)
    return np.asarray(
        np.einsum("mij,ij->m", np.where(finite, small, 0), areas) / np.einsum("mij,ij->m", finite, areas)
    )


def _thumbnails(maps: Maps, block: Pair) -> tuple[np.ndarray, Statistics]:
    """Small copies, and the statistics of the full maps."""
    seen: dict[int, Statistics] = {}

    def read(start: int, stop: int, out: np.ndarray | None) -> np.ndarray:
        strip = maps.read(start, stop)
        seen[start] = Statistics.of(strip)
        return strip

    layers = [] if block == (1, 1) else [Pooling(block, method="mean", ceil=True)]
    small = apply_all(layers, maps._replace(shape=as_maps(maps.shape), reader=read)).to_array()[0]
    return small, Statistics.merge(seen[start] for start in sorted(seen))


def drawn_ranges(view: View, rule: ScaleRule) -> np.ndarray:
    """(tiles, 2): the values at the ends of the colour scale. Under `auto` a stage's tiles share them."""
    ranges = view.ranges
    if isinstance(rule, Percent):
        ranges = np.array([_clipped(*each, rule.share) for each in zip(view.small, ranges, strict=True)])
    elif isinstance(rule, tuple):
        ranges = np.tile(np.array(rule, float), (len(ranges), 1))
    elif rule == "signed":
        ranges = np.abs(ranges).max(1, keepdims=True) * [-1, 1]
    elif rule != "map":
        is_photo = rule == "auto" and view.channels.brightness
        shared = (0, 1) if is_photo else (ranges[:, 0].min(), ranges[:, 1].max())
        ranges = np.tile(np.array(shared, float), (len(ranges), 1))
    return np.where(np.isfinite(ranges), ranges, 0)


def _clipped(tile: np.ndarray, whole: np.ndarray, share: float) -> np.ndarray:
    values = tile[np.isfinite(tile)]
    ends = np.quantile(values, [share, 1 - share]) if len(values) else whole
    return ends if ends[0] < ends[1] else whole


def without_outliers(values: np.ndarray, low: float, high: float) -> tuple[float, float]:
    """A narrower scale, where a few extreme values out of very many would leave the rest without contrast."""
    sample = values.reshape(-1)[:: 1 + 2 * (values.size // 1_000_000)]
    if len(sample := sample[np.isfinite(sample)]) < MANY_VALUES:
        return low, high
    first, last = np.quantile(sample, [OUTLIERS, 1 - OUTLIERS]).tolist()
    return (first, last) if 0.05 < (last - first) / (high - low or 1) < 0.7 else (low, high)


def reach_of(weights: np.ndarray) -> tuple[float, bool]:
    """The weight at the ends of the scale that a layer's kernels share, and whether any lie beyond it."""
    low, high = float(weights.min()), float(weights.max())
    reach = max(map(abs, without_outliers(weights, low, high)))
    return reach or 1, reach < max(-low, high)


def coloured(planes: np.ndarray, low: float, high: float, cmap: str) -> np.ndarray:
    """uint8 (h, w, 3), from one plane or from red, green and blue. A scale of one value is drawn in its
    middle colour, or in its first if the value is 0."""
    values = planes.astype(np.float64)
    shares = (values - low) / (high - low) if high > low else np.full(values.shape, 0.5 * (low != 0))
    levels = np.rint(255 * np.nan_to_num(shares).clip(0, 1)).astype(np.uint8)
    pixels = levels.transpose(1, 2, 0).copy() if len(planes) == 3 else palette(cmap)[levels[0]]
    pixels[np.isnan(values).any(0)] = MISSING
    return np.asarray(pixels)


def natural_scale(low: float, high: float) -> tuple[float, float, str]:
    """Grey; or, for values of both signs, blue to red with zero white."""
    if low < 0 < high:
        return -max(-low, high), max(-low, high), DIVERGING
    return (low, high, "gray") if low <= high else (0, 0, "gray")


def photo_of(view: View, loading: Loading) -> np.ndarray:
    """The input as one picture, in the colours that it had before it was normalised."""
    planes = view.small[0] if view.is_colour else view.small.mean(0)
    if view.is_colour and loading.normalize:
        mean, deviation = np.array(loading.normalize)[:, :, None, None]
        planes = planes * deviation + mean
    finite = planes[np.isfinite(planes)]
    low, high = (float(finite.min()), float(finite.max())) if finite.size else (0, 0)
    return coloured(planes, *((0, 1) if view.channels.brightness else (low, high)), "gray")
