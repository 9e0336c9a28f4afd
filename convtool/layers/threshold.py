"""Zero the values below a level."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from convtool.arithmetic.pointwise import scratch_for, zero_unless
from convtool.arithmetic.statistics import Statistics, histograms, otsu_levels
from convtool.channels import Channels, Values
from convtool.layers.layer import PIXEL, EachMap, Layer, Part, Survey, Window
from convtool.terms import Shape, as_maps


class Threshold(EachMap):
    """Any shape to the same shape. `mean` and `otsu` are each map's own. NaN stays NaN."""

    at: float | Literal["mean", "otsu"] = "mean"
    binary: bool = False
    below: bool = False  # keep what would be zeroed, and zero the rest
    per_page: bool = False  # give each slice of a Z volume its own level
    levels: np.ndarray | None = None  # (N, C, 1, 1), once the mean or Otsu level has been measured

    def window(self, shape: Shape) -> Window:
        return PIXEL

    def surveys(self) -> bool:
        return isinstance(self.at, str) and self.levels is None

    def surveys_volume(self) -> bool:
        return self.surveys() and not self.per_page

    def fitted(self, survey: Survey) -> Layer:
        whole = Statistics.merge(survey(lambda piece: Statistics.of(piece, means=True)))
        if self.at == "mean":
            # One step down, so that a pixel equal to the mean is kept whichever way the two were rounded.
            levels = np.nextafter(whole.mean.astype(np.float32), np.float32(-np.inf))
        else:
            counts = np.sum(survey(lambda piece: histograms(piece, whole)), 0)
            levels = otsu_levels(counts, whole).astype(np.float32)
        # A map with two values, however close, loses the lower.
        lowest = np.where(whole.high > whole.low, np.nextafter(whole.low, whole.high), -np.inf)
        return self.replace(levels=np.fmax(levels, lowest)[:, :, None, None])

    def forward(self, x: np.ndarray) -> np.ndarray:
        maps = x.reshape(len(x), *as_maps(x.shape[1:]))
        if self.surveys():
            return self.fitted(lambda measure: [measure(maps)]).forward(x)
        level = np.asarray(self.at if self.levels is None else self.levels, np.float32)
        kept = ~(maps >= level if self.below else maps < level)
        if not self.binary:
            return zero_unless(maps, kept).reshape(x.shape)
        missing, out = np.isnan(maps), scratch_for(maps)
        np.copyto(out, kept)
        if missing.any():
            out[missing] = np.nan
        return out.reshape(x.shape)

    def part(self, maps: Sequence[int], shape: Shape) -> Part:
        return Part([self if self.levels is None else self.replace(levels=self.levels[:, list(maps)])], maps)

    def output_channels(self, channels: Channels, shape: Shape) -> Channels:
        return channels._replace(
            rectified=True, values=Values.BINARY if self.binary else channels.values.or_zero()
        )
