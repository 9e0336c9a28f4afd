"""A network of our own layers. Its weights wait for the input's shape."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from convtool import limits
from convtool.banks.random import Draws
from convtool.engine import keeping
from convtool.engine.maps import Maps, byte_count
from convtool.errors import about
from convtool.layers.layer import Cost, Layer
from convtool.models.model import Field, Model, Stage
from convtool.models.result import Result, apply_all
from convtool.terms import DEFAULT_SEED, Shape

INPUT = "input"  # the one stage of a network with no layers
REMEMBERED_SHAPES = 4


class Step(NamedTuple):
    kind: str
    arguments: Sequence[str]
    build: Callable[[Shape, Draws], Sequence[Layer]]
    flattens: bool = False
    is_random: bool = False
    name: str = ""


class Network(Model):
    def __init__(self, steps: Sequence[Step], seed: int = DEFAULT_SEED) -> None:
        limits.check("the number of layers", len(steps), limits.LAYERS)
        texts = [":".join(filter(None, [step.kind, ",".join(step.arguments)])) for step in steps]
        self.recipe = " ".join(texts + [f"seed={seed}"] * any(step.is_random for step in steps))
        self.seed, self.steps = seed, []
        counts: Counter[str] = Counter()
        for step in steps or [Step(INPUT, (), lambda shape, draws: (), name=INPUT)]:
            counts[step.kind] += 1
            self.steps.append(step._replace(name=step.name or f"{step.kind}{counts[step.kind]}"))
        self._bound: dict[Shape, list[Stage]] = {}
        self._last_checked: tuple[Shape, int] = ((), 0)

    def names(self) -> list[str]:
        return [step.name for step in self.steps]

    def is_flat(self, name: str) -> bool:
        return any(step.flattens for step in self.steps[: self.names().index(name) + 1])

    def stages(self, shape: Shape) -> list[Stage]:
        if (stages := self._bound.get(shape)) is None:
            if len(self._bound) >= REMEMBERED_SHAPES:
                self._bound.clear()
            stages = self._bound[shape] = list(self._bind(shape))
        return stages

    def _bind(self, shape: Shape) -> Iterator[Stage]:
        draws, field, parameters = Draws(self.seed), Field(), 0
        for step in self.steps:
            with about(step.name):
                layers, before, costs = step.build(shape, draws), shape, [Cost()]
                for layer in layers:
                    after = layer.output_shape(shape)
                    limits.check("the number of values in its result", math.prod(after), limits.RESULT_VALUES)
                    costs.append(layer.cost(shape))
                    field, shape = field.through(layer.window(shape)), after
                cost = Cost(*map(sum, zip(*costs, strict=True)))
                parameters += cost.parameters
                limits.check("the number of weights so far", parameters, 2 * limits.WEIGHTS)
            yield Stage(step.name, before, shape, cost, field, layers)

    def check(self, shape: Shape) -> int:
        if (last := self._last_checked)[0] != shape:
            last = self._last_checked = shape, max(byte_count(stage.shape) for stage in self.stages(shape))
        return last[1]

    def check_weights(self, shape: Shape) -> None:
        """That the first layer has weights for an input with these channels, whatever its size."""
        self.steps[0].build(shape, Draws(self.seed))

    def evaluate(self, source: Maps, names: Sequence[str]) -> Iterator[Result]:
        waiting: list[Layer] = []
        for stage in self.stages(source.shape):
            waiting = [*waiting, *(stage.layers or ())]
            if stage.name == names[-1]:
                yield Result(source, waiting)
                return
            if stage.name in names:
                if keeping.is_small(stage.shape):
                    source, waiting = keeping.store(apply_all(waiting, source)), []
                yield Result(source, waiting)
