"""From values to the 256 levels of a picture."""

from typing import NamedTuple

import numpy as np

from convtool.arithmetic.pointwise import scratch_for
from convtool.arithmetic.statistics import Statistics
from convtool.channels import Channels
from convtool.engine import storing
from convtool.engine.maps import Maps
from convtool.engine.result import Result
from convtool.terms import Percent, ScaleRule

MID_GREY = 128
RANKED_VALUES = 1 << 22  # a percentile of more values than this is taken from an even sample of them


class Scale(NamedTuple):
    """level = floor((value - low) * gain + base), with float32 arrays of shape (C, 1, 1)."""

    ranges: np.ndarray  # (C, 2): what levels 0 and 255 stand for
    low: np.ndarray
    gain: np.ndarray
    base: np.ndarray
    safe: bool  # every value is known to land within 0 to 255

    def select(self, maps: slice) -> "Scale":
        return Scale(self.ranges[maps], self.low[maps], self.gain[maps], self.base[maps], self.safe)

    def levels(self, strip: np.ndarray, losses: set[str]) -> np.ndarray:
        """Floats that a cast turns into levels, from (C, rows, W). Notes in `losses` what cannot be shown."""
        levels: np.ndarray = np.subtract(strip, self.low, out=scratch_for(strip))
        levels *= self.gain
        levels += self.base
        if not self.safe and not 0 <= levels.min() <= levels.max() < 256:
            if (missing := np.isnan(levels)).any():
                losses.add("nan")
                levels[missing] = 0
            if not 0 <= levels.min() <= levels.max() < 256:
                losses.add("clipped")
                levels.clip(0, 255, out=levels)
        return levels


def scale_of(ranges: np.ndarray, channels: Channels, safe: bool = False) -> Scale:
    """A range of one value is drawn mid-grey, or black where that value means that nothing was found."""
    low, span = ranges[:, 0], ranges[:, 1] - ranges[:, 0]
    gain = np.where(span > 0, np.minimum(255 / span, 1e38), 0)
    base = np.where((span > 0) | (channels.rectified & (low == 0)), 0, MID_GREY) + 0.5
    terms = np.array([low, gain, base], np.float32)[:, :, None, None]
    return Scale(ranges, terms[0], terms[1], terms[2], safe and bool(span.max() < 3e38))


def fit_scale(maps: Maps, rule: ScaleRule, planes: int) -> tuple[Maps, Scale]:
    """For tiles of `planes` maps each. Returns the maps too, in a form that is quick to read again."""
    if isinstance(rule, Percent):
        maps = storing.for_two_passes(maps)
        return maps, scale_of(_percentiles(maps, rule.share, planes).repeat(planes, 0), maps.channels)
    if isinstance(rule, tuple):
        return maps, scale_of(np.tile(np.array(rule, float), (maps.map_count, 1)), maps.channels)
    maps, statistics = storing.measured_for_drawing(maps)
    all_finite = bool((statistics.finite == maps.height * maps.width).all())
    return maps, stretching(statistics, rule, planes, maps.channels, all_finite)


def stretching(
    statistics: Statistics, rule: str, planes: int, channels: Channels, safe: bool = False
) -> Scale:
    """Over each tile's own values."""
    ranges = tile_ranges(statistics, planes).repeat(planes, 0)
    if rule == "signed":
        return scale_of(np.abs(ranges).max(1, keepdims=True) * [-1, 1], Channels(), safe)
    return scale_of(ranges, channels, safe)


def tile_ranges(statistics: Statistics, planes: int) -> np.ndarray:
    """(tiles, 2): the least and the greatest finite value, or zeros where there is none."""
    low, high = statistics.low.reshape(-1, planes).min(1), statistics.high.reshape(-1, planes).max(1)
    return np.where((low <= high)[:, None], np.stack([low, high], 1), 0).astype(np.float64)


def _percentiles(maps: Maps, share: float, planes: int) -> np.ndarray:
    step = 1 + maps.height * maps.width * planes // RANKED_VALUES
    step += step % 2 == 0  # so that the sample does not keep to the same columns

    def sample(strip: np.ndarray) -> np.ndarray:
        return strip.reshape(maps.map_count // planes, -1)[:, ::step].copy()

    ranges = np.zeros((maps.map_count // planes, 2))
    for ends, tile in zip(ranges, np.concatenate(list(maps.each_strip(sample)), 1), strict=True):
        if len(values := tile[np.isfinite(tile)]):
            ends[:] = np.quantile(values, [share, 1 - share])
            if ends[0] == ends[1]:  # a few spots on a plain ground would otherwise be drawn flat
                ends[:] = values.min(), values.max()
    return ranges


def settled_rule(result: Result, rule: ScaleRule) -> ScaleRule:
    """The rule for any part of a result. `auto` and `shared` are matters of the whole."""
    if rule == "auto" and result.channels.brightness:
        return 0, 1
    if rule != "shared":
        return rule
    ((low, high),) = tile_ranges(result.statistics(), result.map_count)
    return (float(low), float(high)) if high > low else "map"
