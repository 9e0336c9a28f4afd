"""The colour scales of figures and pages. A scale runs from a low value to a high one."""

import numpy as np

from convtool.drawing.style import palette
from convtool.drawing.views import View
from convtool.files.preparing import Loading
from convtool.terms import Percent, ScaleRule

DIVERGING = "RdBu_r"
MISSING = (255, 214, 102)  # This yellow is on neither the grey scale nor the diverging one.

OUTLIER_SHARE = 0.003  # This share of the values may be left off each end of a scale.
MIN_VALUES_FOR_OUTLIERS = 5000
SAMPLED_FROM = 1_000_000  # Outliers among this many values or more are found from an even sample.
# The other values must span between these shares of the range. If they span more, little contrast is gained.
# If they span less, the outliers are all that there is to see.
MIN_NARROWED_SPAN = 0.05
MAX_NARROWED_SPAN = 0.7


def scale_ranges(view: View, rule: ScaleRule) -> np.ndarray:
    """Return the ends of each tile's scale as (tiles, 2). Under `auto`, all the tiles share one scale."""
    if isinstance(rule, Percent):
        tiles = zip(view.thumbnails, view.ranges, strict=True)
        ranges = np.array([_percentile_range(tile, full_range, rule.share) for tile, full_range in tiles])
    elif rule == "signed":
        ranges = np.abs(view.ranges).max(1, keepdims=True) * [-1, 1]
    elif rule == "map":
        ranges = view.ranges
    else:
        ranges = np.tile(np.array(_shared_range(view, rule), float), (len(view.ranges), 1))
    return np.where(np.isfinite(ranges), ranges, 0)


def _shared_range(view: View, rule: ScaleRule) -> tuple[float, ...]:
    if isinstance(rule, tuple):
        return rule
    if rule == "auto" and view.channels.brightness:
        return 0, 1
    return view.ranges[:, 0].min(), view.ranges[:, 1].max()


def _percentile_range(tile: np.ndarray, full_range: np.ndarray, share: float) -> np.ndarray:
    values = tile[np.isfinite(tile)]
    if len(values) == 0:
        return full_range
    ends = np.quantile(values, [share, 1 - share])
    return ends if ends[0] < ends[1] else full_range


def without_outliers(values: np.ndarray, low: float, high: float) -> tuple[float, float]:
    """Narrow a scale, if a few extreme values out of very many would leave the rest without contrast."""
    step = 1 + 2 * (values.size // SAMPLED_FROM)  # An even step would tend to keep to the same columns.
    sample = values.reshape(-1)[::step]
    sample = sample[np.isfinite(sample)]
    if len(sample) < MIN_VALUES_FOR_OUTLIERS:
        return low, high
    inner_low, inner_high = np.quantile(sample, [OUTLIER_SHARE, 1 - OUTLIER_SHARE]).tolist()
    if MIN_NARROWED_SPAN < (inner_high - inner_low) / (high - low or 1) < MAX_NARROWED_SPAN:
        return inner_low, inner_high
    return low, high


def weight_limit(weights: np.ndarray) -> tuple[float, bool]:
    """Return the limit of the scale that a layer's kernels share, and whether any weight lies beyond it.

    The scale runs from minus the limit to the limit.
    """
    low, high = float(weights.min()), float(weights.max())
    limit = max(abs(end) for end in without_outliers(weights, low, high))
    return limit or 1, limit < max(-low, high)


def natural_scale(low: float, high: float) -> tuple[float, float, str]:
    """Return the ends and the colour map of a scale for values in this range.

    It is grey, unless the values have both signs. Then it runs from blue to red, and zero is white.
    """
    if low < 0 < high:
        limit = max(-low, high)
        return -limit, limit, DIVERGING
    return (low, high, "gray") if low <= high else (0, 0, "gray")


def coloured(planes: np.ndarray, low: float, high: float, cmap: str) -> np.ndarray:
    """Turn one plane, or red, green and blue, from (planes, h, w) into uint8 pixels of shape (h, w, 3).

    A scale of one value is drawn in its middle colour, or in its first if the value is 0.
    """
    values = planes.astype(np.float64)
    constant_share = 0.0 if low == 0 else 0.5
    shares = (values - low) / (high - low) if high > low else np.full(values.shape, constant_share)
    levels = np.rint(255 * np.nan_to_num(shares).clip(0, 1)).astype(np.uint8)
    pixels = levels.transpose(1, 2, 0).copy() if len(planes) == 3 else palette(cmap)[levels[0]]
    pixels[np.isnan(values).any(0)] = MISSING
    return np.asarray(pixels)


def photo_of(view: View, loading: Loading) -> np.ndarray:
    """Return the input as uint8 pixels of shape (h, w, 3), in its colours from before it was normalised."""
    planes = view.thumbnails[0] if view.is_colour else view.thumbnails.mean(0)
    if view.is_colour and loading.normalize:
        mean, deviation = np.array(loading.normalize)[:, :, None, None]
        planes = planes * deviation + mean
    if view.channels.brightness:
        return coloured(planes, 0, 1, "gray")
    finite = planes[np.isfinite(planes)]
    low, high = (float(finite.min()), float(finite.max())) if finite.size else (0, 0)
    return coloured(planes, low, high, "gray")
