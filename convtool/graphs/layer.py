"""An imported model as a layer."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from convtool.channels import Channels
from convtool.layers.layer import Layer
from convtool.layers.stage import Stage
from convtool.terms import Shape

if TYPE_CHECKING:
    from convtool.graphs.model import GraphModel


class ImportedLayer(Layer):
    """A fixed layer that takes a prepared picture through an imported model, as far as one of its stages."""

    graph: "GraphModel"
    stage: str

    def forward(self, x: np.ndarray) -> np.ndarray:
        return self.graph.run(x, [self.stage])[0]

    def output_shape(self, shape: Shape) -> Shape:
        return self.graph.stages(shape, self.stage)[-1].shape

    def output_channels(self, channels: Channels, shape: Shape) -> Channels:
        return channels.as_maps()._replace(rectified=self.graph.is_rectified(self.stage))

    def stages(self, name: str, inputs: Sequence[Stage]) -> list[Stage]:
        return self.graph.stages(inputs[0].shape, self.stage)

    def flattens(self) -> bool:
        return self.graph.is_flat(self.stage)

    def gives_probabilities(self) -> bool:
        return self.graph.gives_probabilities(self.stage)
