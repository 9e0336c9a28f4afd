"""A model with more layers after it: `--then`. Those are named for what they follow, as in `layer3+relu1`."""

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from functools import partial

import numpy as np

from convtool.channels import PICTURE, Channels
from convtool.engine.maps import Maps
from convtool.engine.result import Result
from convtool.files.preparing import Loading
from convtool.layers.layer import pass_on
from convtool.network.blueprint import Blueprint
from convtool.network.model import Model, Stage, ends_in_probabilities
from convtool.network.network import Network
from convtool.terms import Shape


class Followed(Model):
    def __init__(self, model: Model, layers: Sequence[str], then: Blueprint) -> None:
        """`then` follows each of these layers of the model, or else its last."""
        self.model, self.then, self.labels = model, then, model.labels
        self.cuts = model.resolve_all(layers) or [model.final_name()]
        self.recipe = f"{model.recipe} then {then.recipe}"
        self.after_cut = dict.fromkeys(self.cuts, then)  # These differ once their thresholds have set levels.

    def _parts(self, name: str) -> tuple[str, str | None]:
        cut, _, own = name.rpartition("+")
        return (cut, own) if cut in self.cuts and own in self.then.steps else (name, None)

    def _network(self, cut: str, shape: Shape, channels: Channels) -> Network:
        """Build the layers that follow a cut. After the classes' maps, argmax gives the masks' labels."""
        network, masks = self.after_cut[cut].network(shape, channels), self.model.masks
        if masks is None or not self.model.class_names(cut):
            return network
        return Network(masks.with_labels_out(network.layers, shape), network.names)

    def names(self) -> list[str]:
        return [f"{cut}+{self.then.final_name()}" for cut in self.cuts]

    def resolve_all(self, names: Sequence[str]) -> list[str]:
        return self.names() if names else []

    def scores_name(self) -> str:
        if (scores := self.then.scores_name()) != self.then.final_name():
            return f"{self.cuts[-1]}+{scores}"
        return self.cuts[-1] if scores.startswith(("softmax", "sigmoid")) else self.final_name()

    def is_sigmoid(self, name: str) -> bool:
        cut, own = self._parts(name)
        added = self.then.names()[: self.then.names().index(own) + 1] if own else []
        answer = ends_in_probabilities(added)
        return self.model.is_sigmoid(cut) if answer is None else answer

    def class_names(self, name: str) -> Sequence[str]:
        return self.model.class_names(self._parts(name)[0]) or (
            () if self.labels is self.model.labels else self.labels
        )

    def is_flat(self, name: str) -> bool:
        cut, own = self._parts(name)
        return self.model.is_flat(cut) or (own is not None and self.then.is_flat(own))

    def adapt(self, loading: Loading) -> Loading:
        adapted = self.model.adapt(loading)
        return adapted._replace(zero_to_one=adapted.zero_to_one or self.then.zero_to_one)

    def surveys_volume(self) -> bool:
        return self.model.surveys_volume() or self.then.surveys_volume()

    def for_volume(self, slices: Callable[[], Iterator[Maps]]) -> "Followed":
        followed = copy(self)
        followed.model = self.model.for_volume(slices) if self.model.surveys_volume() else self.model

        def slices_at(cut: str) -> Iterator[Maps]:
            return (next(followed.model.evaluate(each, [cut])).whole() for each in slices())

        followed.after_cut = {cut: self.then.for_volume(partial(slices_at, cut)) for cut in self.cuts}
        return followed

    def kernels(self, name: str) -> np.ndarray | None:
        return None if self._parts(name)[1] else self.model.kernels(name)

    def stages(self, shape: Shape, channels: Channels = PICTURE) -> list[Stage]:
        return self.stages_to(self.final_name(), shape, channels)

    def stages_to(self, name: str, shape: Shape, channels: Channels = PICTURE) -> list[Stage]:
        cut, own = self._parts(name)
        stages = self.model.stages_to(cut, shape, channels)
        if own is None:
            return stages
        for stage in stages:
            channels = pass_on(stage.layer, channels, stage.input) if stage.layer else Channels()
        network = self._network(cut, stages[-1].shape, channels)[: self.then.names().index(own) + 1]
        later = network.stages(stages[-1].shape, stages[-1].field)
        return [*stages, *(stage._replace(name=f"{cut}+{stage.name}") for stage in later)]

    def check(self, shape: Shape, channels: Channels = PICTURE) -> int:
        for name in self.names():
            self.stages_to(name, shape, channels)
        return self.model.check(shape, channels)

    def evaluate(self, source: Maps, names: Sequence[str]) -> Iterator[Result]:
        parts = list(map(self._parts, names))
        cuts = list(dict.fromkeys(cut for cut, _ in parts))
        for cut, result in zip(cuts, self.model.evaluate(source, cuts), strict=True):
            for own in (own for each, own in parts if each == cut):
                count = self.then.names().index(own) + 1 if own else 0
                yield (
                    result.then(self._network(cut, result.shape, result.channels)[:count]) if own else result
                )
