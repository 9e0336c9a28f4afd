"""From values to the 256 levels of a picture."""

from typing import NamedTuple

import numpy as np

from convtool.engine.keeping import measure
from convtool.engine.maps import scratch_for
from convtool.engine.statistics import Statistics
from convtool.models.result import Result

MID_GREY = 128


class Scale(NamedTuple):
    """level = floor((value - low) * gain + base), with float32 arrays of shape (C, 1, 1)."""

    ranges: np.ndarray  # (C, 2): what levels 0 and 255 stand for
    low: np.ndarray
    gain: np.ndarray
    base: np.ndarray
    safe: bool  # every value is known to land within 0 to 255

    def select(self, channels: slice) -> "Scale":
        return Scale(
            self.ranges[channels], self.low[channels], self.gain[channels], self.base[channels], self.safe
        )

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


def _scale(ranges: np.ndarray, flat_at: np.ndarray, safe: bool) -> Scale:
    """`flat_at` holds each flat map's value, and NaN for the others."""
    low, span = ranges[:, 0], ranges[:, 1] - ranges[:, 0]
    gain = np.minimum(255 / span, 1e38)
    base = np.where(span > 0, np.nan_to_num(flat_at - low) * gain, MID_GREY) + 0.5
    gain[~np.isnan(flat_at) | (span == 0)] = 0
    terms = np.array([low, gain, base], np.float32)[:, :, None, None]
    return Scale(ranges, terms[0], terms[1], terms[2], safe and bool(span.max() < 3e38))


def brightness_scale(channels: int) -> Scale:
    return _scale(np.tile([0.0, 1.0], (channels, 1)), np.full(channels, np.nan), safe=False)


def fitted_scale(
    rule: str | tuple[float, float], statistics: Statistics, noise: np.ndarray, planes: int, pixels: int
) -> Scale:
    """For maps of `pixels` values, `planes` to a tile. The rule is `signed`, a range, or else min to max."""
    low, high = (np.where(statistics.finite, end, 0)[0].astype(np.float64) for end in statistics[:2])
    noise, flat = noise[0], statistics.is_flat(noise)[0]
    middle = (low + high) / 2
    middle[np.abs(middle) <= noise] = 0
    low[flat] = high[flat] = middle[flat]
    low, high = low.reshape(-1, planes).min(1), high.reshape(-1, planes).max(1)
    one_level = high - low <= noise.reshape(-1, planes).max(1)
    high[one_level] = low[one_level]
    ranges = np.stack([low, high], 1).repeat(planes, 0)
    if rule == "signed":
        ranges = np.abs(ranges).max(1, keepdims=True) * [-1, 1]
    elif isinstance(rule, tuple):
        ranges[:] = rule
    safe = isinstance(rule, str) and bool((statistics.finite == pixels).all())
    return _scale(ranges, np.where(flat, middle, np.nan), safe)


def shared_rule(result: Result) -> str | tuple[float, float]:
    """The one range of all the maps, as a rule for `fitted_scale`."""
    low, high, noise = np.inf, -np.inf, 0.0
    for channels in result.partition():
        maps = result.part(channels)
        statistics = maps.statistics or measure(maps)
        low, high = min(low, float(statistics.low.min())), max(high, float(statistics.high.max()))
        noise = max(noise, float(maps.rounding().noise.max()))
    return (low, high) if high - low > noise else "map"
