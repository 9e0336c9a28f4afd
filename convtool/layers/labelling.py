"""The layer that turns a map for each class into a mask of labels."""

import numpy as np

from convtool.channels import Channels
from convtool.layers.combine import REDUCTIONS
from convtool.layers.layer import EachPixel, require_maps
from convtool.terms import Shape


class BestLabel(EachPixel):
    """Give each pixel the label of its largest map: one map of numbers, or three of a colour."""

    table: np.ndarray
    """It has a row for each map that comes out, and a column for each class."""

    def output_shape(self, shape: Shape) -> Shape:
        require_maps(shape)
        return len(self.table), *shape[1:]

    def forward(self, x: np.ndarray) -> np.ndarray:
        best = REDUCTIONS["argmax"].compute(x[:, None])
        # A missing pixel is NaN, which equals no class's number, so it stays missing.
        labels = np.full((len(x), len(self.table), *x.shape[2:]), np.nan, np.float32)
        for number, label in enumerate(self.table.T):
            np.copyto(labels, label[:, None, None], where=best == number)
        return labels

    def output_channels(self, channels: Channels, shape: Shape) -> Channels:
        if len(self.table) == 3:
            return channels.as_maps()._replace(kind="colour", rectified=True)
        return channels.as_maps(["argmax"])._replace(rectified=True)
