"""A network with its weights: a plain sequence of named layers."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import overload

import numpy as np

from convtool.engine import storing
from convtool.engine.applying import apply_all
from convtool.engine.maps import Maps
from convtool.engine.result import Result
from convtool.errors import ConvtoolError, unknown
from convtool.layers.layer import Layer, Window
from convtool.limits import WHOLE_NUMBER
from convtool.network.model import Field, Stage
from convtool.terms import Shape

EVERYTHING = Window((WHOLE_NUMBER, WHOLE_NUMBER))


@dataclass(frozen=True, repr=False, eq=False)
class Network(Sequence[Layer]):
    layers: tuple[Layer, ...]
    names: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.layers)

    @overload
    def __getitem__(self, index: int) -> Layer: ...
    @overload
    def __getitem__(self, index: slice) -> "Network": ...
    def __getitem__(self, index: int | slice) -> "Layer | Network":
        return (
            Network(self.layers[index], self.names[index]) if isinstance(index, slice) else self.layers[index]
        )

    def parameters(self) -> dict[str, np.ndarray]:
        """By PyTorch's names, such as `conv1.weight`."""
        named = zip(self.names, self.layers, strict=True)
        return {f"{name}.{key}": array for name, layer in named for key, array in layer.parameters().items()}

    def with_parameters(self, new: Mapping[str, np.ndarray]) -> "Network":
        """A network like this one, but for these parameters."""
        layers, present = list(self.layers), self.parameters()
        for full_name, array in new.items():
            if full_name not in present:
                raise unknown("parameter", full_name, present)
            if array.shape != present[full_name].shape:
                raise ConvtoolError(f"{full_name} has shape {array.shape}, not {present[full_name].shape}")
            name, _, key = full_name.rpartition(".")
            layers[self.names.index(name)] = layers[self.names.index(name)].replace(**{key: array})
        return Network(tuple(layers), self.names)

    def stages(self, shape: Shape, field: Field = Field()) -> Iterator[Stage]:  # noqa: B008
        for name, layer in zip(self.names, self.layers, strict=True):
            before, shape = shape, layer.output_shape(shape)
            field = field.through(layer.window(before) or EVERYTHING)
            yield Stage(name, before, shape, layer.cost(before), field, layer)

    def results(self, source: Maps, names: Sequence[str]) -> Iterator[Result]:
        """Of these stages, which are given in order. Small ones are stored for the next."""
        done = 0
        for name in names:
            end = self.names.index(name) + 1
            result = Result(source, self.layers[done:end])
            if name != names[-1] and storing.is_small(result.shape):
                source, done = storing.stored(apply_all(result.layers, source)), end
                result = Result(source)
            yield result
