"""Mapping the values of feature maps to the 256 levels of a picture.

A tile shows `planes` maps, which is three for a colour tile and otherwise one. They share one range.
"""

from typing import NamedTuple

import numpy as np

from convtool.arithmetic.pointwise import scratch_for
from convtool.arithmetic.statistics import Statistics
from convtool.engine import storing
from convtool.engine.maps import Maps
from convtool.engine.result import Result
from convtool.terms import Percent, ScaleRule

MID_GREY = 128
MAX_RANKED_VALUES = 1 << 22  # A percentile of more values than this is taken from an even sample of them.
# These keep the arithmetic within float32's range.
MAX_GAIN = 1e38
MAX_SPAN = 3e38


class Scale(NamedTuple):
    """The mapping level = floor((value - low) * gain + base), whose terms are float32 of shape (C, 1, 1)."""

    ranges: np.ndarray  # (C, 2), the values that levels 0 and 255 stand for
    low: np.ndarray
    gain: np.ndarray
    base: np.ndarray
    in_range: bool  # Every value is known to land within 0 to 255, so none needs checking.

    def select(self, maps: slice) -> "Scale":
        """Return the scale of some of the maps."""
        return Scale(self.ranges[maps], self.low[maps], self.gain[maps], self.base[maps], self.in_range)

    def levels(self, strip: np.ndarray, losses: set[str]) -> np.ndarray:
        """Map a strip, (C, rows, W), to floats that a cast to uint8 turns into levels.

        The strip is overwritten if it is writeable. If some values cannot be shown, "nan" or "clipped" is
        added to `losses`.
        """
        levels: np.ndarray = np.subtract(strip, self.low, out=scratch_for(strip))
        levels *= self.gain
        levels += self.base
        if self.in_range or _fits_uint8(levels):
            return levels
        is_nan = np.isnan(levels)
        if is_nan.any():
            losses.add("nan")
            levels[is_nan] = 0
        if not _fits_uint8(levels):
            losses.add("clipped")
            levels.clip(0, 255, out=levels)
        return levels


def _fits_uint8(levels: np.ndarray) -> bool:
    return bool(0 <= levels.min() <= levels.max() < 256)


def resolve_rule(result: Result, rule: ScaleRule) -> ScaleRule:
    """Return a rule that can be applied to any part of a result alone.

    `auto` and `shared` depend on the whole result, so they are turned into a fixed range where they mean one.
    """
    if rule == "auto" and result.channels.brightness:
        return 0, 1
    if rule != "shared":
        return rule
    low, high = _tile_ranges(result.statistics(), planes=result.map_count)[0]
    return (float(low), float(high)) if high > low else "map"


def fit_scale(maps: Maps, rule: ScaleRule, planes: int) -> tuple[Maps, Scale]:
    """Find the scale that a settled rule gives to these maps.

    Measuring the maps computes them, so they are returned too, in a form that is quick to read again.
    """
    if isinstance(rule, Percent):
        maps = storing.for_two_passes(maps)
        ranges = _percentile_ranges(maps, rule.share, planes).repeat(planes, 0)
        return maps, _scale_for_ranges(ranges, maps.channels.rectified)
    if isinstance(rule, tuple):
        ranges = np.tile(np.array(rule, float), (maps.map_count, 1))
        return maps, _scale_for_ranges(ranges, maps.channels.rectified)
    maps, statistics = storing.measured_for_drawing(maps)
    all_finite = bool((statistics.finite == maps.height * maps.width).all())
    ranges = _tile_ranges(statistics, planes).repeat(planes, 0)
    if rule == "signed":
        symmetric_ranges = np.abs(ranges).max(1, keepdims=True) * [-1, 1]
        return maps, _scale_for_ranges(symmetric_ranges, rectified=False, in_range=all_finite)
    return maps, _scale_for_ranges(ranges, maps.channels.rectified, in_range=all_finite)


def _scale_for_ranges(ranges: np.ndarray, rectified: bool, in_range: bool = False) -> Scale:
    """Return the scale that stretches each range, (C, 2), over all the levels.

    A range of one value is drawn mid-grey. But in `rectified` maps, such as a ReLU's, zero means that nothing
    was found, so a map of zeros is drawn black.
    """
    low = ranges[:, 0]
    span = ranges[:, 1] - low
    gain = np.where(span > 0, np.minimum(255 / span, MAX_GAIN), 0)
    starts_at_black = (span > 0) | (rectified & (low == 0))
    base = np.where(starts_at_black, 0, MID_GREY) + 0.5  # The half makes the cast round to the nearest level.
    low, gain, base = np.array([low, gain, base], np.float32)[:, :, None, None]
    return Scale(ranges, low, gain, base, in_range and bool(span.max() < MAX_SPAN))


def _tile_ranges(statistics: Statistics, planes: int) -> np.ndarray:
    """Return each tile's least and greatest finite value as (tiles, 2), or zeros where it has none."""
    low = statistics.low.reshape(-1, planes).min(1)
    high = statistics.high.reshape(-1, planes).max(1)
    return np.where((low <= high)[:, None], np.stack([low, high], 1), 0).astype(np.float64)


def _percentile_ranges(maps: Maps, share: float, planes: int) -> np.ndarray:
    """Return each tile's range as (tiles, 2), leaving out this share of its finite values at each end."""
    tiles = maps.map_count // planes
    step = 1 + maps.height * maps.width * planes // MAX_RANKED_VALUES
    if step % 2 == 0:
        step += 1  # Widths tend to be even, and an even step would keep to the same columns.

    def sample(strip: np.ndarray) -> np.ndarray:
        return strip.reshape(tiles, -1)[:, ::step].copy()

    ranges = np.zeros((tiles, 2))
    for index, samples in enumerate(np.concatenate(list(maps.each_strip(sample)), 1)):
        values = samples[np.isfinite(samples)]
        if len(values) == 0:
            continue
        low, high = np.quantile(values, [share, 1 - share])
        if low == high:  # A few spots on a plain ground would otherwise be drawn flat.
            low, high = values.min(), values.max()
        ranges[index] = low, high
    return ranges
