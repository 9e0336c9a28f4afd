"""A network as the user describes it. With an input's shape it gives the network itself."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from copy import copy
from importlib import import_module
from typing import Any, NamedTuple

from convtool import limits
from convtool.banks.random import Draws
from convtool.channels import PICTURE, Channels
from convtool.engine.applying import apply_all
from convtool.engine.maps import Maps, byte_count
from convtool.engine.result import Result
from convtool.errors import about
from convtool.grammar import written
from convtool.layers.layer import Cost, Layer, pass_on
from convtool.network.model import Field, Model, Stage
from convtool.network.network import Network
from convtool.network.pending import Pending
from convtool.network.table import LAYERS
from convtool.network.volumes import fitted_to_volume
from convtool.terms import DEFAULT_SEED, Shape

INPUT = "input"  # the one stage of a network with no layers
REMEMBERED_SHAPES = 4


class Step(NamedTuple):
    kind: str
    layer: Layer | Pending

    @property
    def text(self) -> str:
        """The same for any way of writing the same layer."""
        if isinstance(self.layer, Pending):
            arguments = self.layer.arguments
        else:
            keys = [key.replace("-", "_") for key in LAYERS[self.kind].keys]
            values = {key: getattr(self.layer, key) for key in keys}
            arguments = [
                written(key if place else "", value)
                for place, (key, value) in enumerate(values.items())
                if not place or value != getattr(type(self.layer), key)
            ]
        return ":".join(filter(None, [self.kind, ",".join(arguments)]))


def step(kind: str, **settings: Any) -> Step:
    """A row of the table, with these settings. Those that are None keep their default."""
    module, _, name = LAYERS[kind].maker.rpartition(".")
    given = {key: value for key, value in settings.items() if value is not None}
    return Step(kind, getattr(import_module(module), name)(*LAYERS[kind].variant, **given))


class Blueprint(Model):
    def __init__(self, steps: Sequence[Step], seed: int | None = DEFAULT_SEED) -> None:
        """Without a seed it can be measured but not run, so it may be of any size."""
        limits.check("the number of layers", len(steps), limits.LAYERS)
        is_random = any(isinstance(each.layer, Pending) and each.layer.is_random for each in steps)
        self.zero_to_one = is_random or any(
            isinstance(each.layer, Pending) and each.layer.is_trained for each in steps
        )
        self.recipe = " ".join([each.text for each in steps] + [f"seed={seed}"] * is_random)
        self.seed, self.steps = seed, dict[str, Step]()
        counts: Counter[str] = Counter()
        for each in steps:
            counts[each.kind] += 1
            self.steps[f"{each.kind}{counts[each.kind]}"] = each
        self._built: dict[tuple[Shape, bool], tuple[Network, int]] = {}

    def names(self) -> list[str]:
        return list(self.steps) or [INPUT]

    def is_flat(self, name: str) -> bool:
        return any(
            each.kind == "flatten" for each in list(self.steps.values())[: self.names().index(name) + 1]
        )

    def network(self, shape: Shape, channels: Channels = PICTURE) -> Network:
        """For an input of this shape, or an error that names the layer it does not fit."""
        return self._network_and_bytes(shape, channels)[0]

    def _network_and_bytes(self, shape: Shape, channels: Channels) -> tuple[Network, int]:
        if (built := self._built.get(key := (shape, channels.has_luma(shape[0])))) is None:
            if len(self._built) >= REMEMBERED_SHAPES:
                self._built.clear()
            network = Network(tuple(self.layers(shape, channels)), tuple(self.steps))
            largest = max(
                (byte_count(stage.shape) for stage in network.stages(shape)), default=byte_count(shape)
            )
            built = self._built[key] = network, largest
        return built

    def layers(self, shape: Shape, channels: Channels) -> Iterator[Layer]:
        """Each is checked against its input only once the next is asked for."""
        draws, parameters = Draws(self.seed), 0
        for name, (_, layer) in self.steps.items():
            with about(name):
                layer = layer.layer(shape, channels, draws) if isinstance(layer, Pending) else layer
            yield layer
            with about(name):
                shape, channels = layer.output_shape(shape), pass_on(layer, channels, shape)
                parameters += sum(array.size for array in layer.parameters().values())
                if self.seed is None:
                    continue
                limits.check("the number of values in its result", math.prod(shape), limits.RESULT_VALUES)
                limits.check("the number of weights so far", parameters, 2 * limits.WEIGHTS)

    def stages(self, shape: Shape, channels: Channels = PICTURE) -> list[Stage]:
        return list(self.network(shape, channels).stages(shape)) or [
            Stage(INPUT, shape, shape, Cost(), Field())
        ]

    def check(self, shape: Shape, channels: Channels = PICTURE) -> int:
        return self._network_and_bytes(shape, channels)[1]

    def check_weights(self, shape: Shape, channels: Channels = PICTURE) -> None:
        """That the first layer has weights for an input with these channels, whatever its size."""
        next(self.layers(shape, channels))

    def surveys_volume(self) -> bool:
        return any(isinstance(layer, Layer) and layer.surveys_volume() for _, layer in self.steps.values())

    def for_volume(self, slices: Callable[[], Iterator[Maps]]) -> "Blueprint":
        network = self.network(*next(slices()).form)
        fitted = fitted_to_volume(network, lambda layers: (apply_all(layers, each) for each in slices()))
        blueprint = copy(self)
        blueprint.steps = {
            name: each._replace(layer=layer)
            for (name, each), layer in zip(self.steps.items(), fitted, strict=True)
        }
        blueprint._built = {}
        return blueprint

    def evaluate(self, source: Maps, names: Sequence[str]) -> Iterator[Result]:
        if not self.steps:
            return iter([Result(source)])
        return self.network(source.shape, source.channels).results(source, names)
