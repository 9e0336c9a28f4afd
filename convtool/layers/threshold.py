"""The layer that zeroes the values below a level."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

import numpy as np

from convtool.arithmetic.pointwise import scratch_for, zero_unless
from convtool.arithmetic.statistics import Statistics, histograms, otsu_levels
from convtool.channels import Channels, Values
from convtool.layers.layer import Layer, OverStrips, Part, Pointwise
from convtool.terms import Shape, as_maps

if TYPE_CHECKING:
    from convtool.onnx_format.builder import GraphBuilder


class Threshold(Pointwise):
    """Zero what lies below a level. `mean` and `otsu` are each map's own levels. NaN stays NaN."""

    at: float | Literal["mean", "otsu"] = "mean"
    binary: bool = False
    below: bool = False
    """Keep what would be zeroed, and zero the rest."""
    per_page: bool = False
    """Give each slice of a Z volume its own level."""
    levels: np.ndarray | None = None
    """The (N, C, 1, 1) means or Otsu levels, once they have been measured."""

    def needs_statistics(self) -> bool:
        return self.at in ("mean", "otsu") and self.levels is None

    def shares_statistics_in_volume(self) -> bool:
        return self.needs_statistics() and not self.per_page

    def with_statistics(self, over_strips: OverStrips) -> Layer:
        whole = Statistics.merge(over_strips(lambda strip: Statistics.of(strip, means=True)))
        if self.at == "mean":
            # One step down keeps a pixel that equals the mean, whichever way the two were rounded.
            levels = np.nextafter(whole.mean.astype(np.float32), np.float32(-np.inf))
        else:
            counts = np.sum(over_strips(lambda strip: histograms(strip, whole)), 0)
            levels = otsu_levels(counts, whole).astype(np.float32)
        # A map with two values, however close they are, loses the lower one.
        lowest = np.where(whole.high > whole.low, np.nextafter(whole.low, whole.high), -np.inf)
        return self.replace(levels=np.fmax(levels, lowest)[:, :, None, None])

    def forward(self, x: np.ndarray) -> np.ndarray:
        maps = x.reshape(len(x), *as_maps(x.shape[1:]))
        if self.needs_statistics():
            return self.with_statistics(lambda measure: [measure(maps)]).forward(x)
        level = np.asarray(self.at if self.levels is None else self.levels, np.float32)
        # Every comparison with NaN is false, so NaN is kept.
        is_kept = ~(maps >= level if self.below else maps < level)
        if not self.binary:
            return zero_unless(maps, is_kept).reshape(x.shape)
        is_missing = np.isnan(maps)
        out = scratch_for(maps)
        np.copyto(out, is_kept)
        if is_missing.any():
            out[is_missing] = np.nan
        return out.reshape(x.shape)

    def to_onnx(self, graph: "GraphBuilder", x: str, shape: Shape) -> str:
        if self.at == "otsu":
            return super().to_onnx(graph, x, shape)
        if self.at == "mean":
            # A float32 sum over a large map would move the level.
            axes = [1] if len(shape) == 1 else [2, 3]
            level = graph.cast(graph.over_axes("ReduceMean", graph.cast(x, np.float64), axes), np.float32)
            is_low = graph.add("Less", x, level)
        else:
            is_low = graph.add("Less", x, float(self.at))
        kept = 1.0 if self.binary else x
        return graph.add("Where", is_low, kept, 0.0) if self.below else graph.add("Where", is_low, 0.0, kept)

    def part(self, maps: Sequence[int], shape: Shape) -> Part:
        layer = self if self.levels is None else self.replace(levels=self.levels[:, list(maps)])
        return Part([layer], maps)

    def output_channels(self, channels: Channels, shape: Shape) -> Channels:
        values = Values.BINARY if self.binary else channels.values.or_zero()
        return channels._replace(rectified=True, values=values)
