"""Where a model saw a class: Grad-CAM and occlusion, as a model of one stage."""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from convtool.arithmetic.scores import require_rankable, score_per_class
from convtool.channels import PICTURE, Channels
from convtool.engine.applying import apply
from convtool.engine.maps import STRIP_BYTES, Maps, from_array
from convtool.engine.result import Result
from convtool.engine.workers import SERIAL, Workers
from convtool.errors import ConvtoolError, listing, unknown
from convtool.files.preparing import Loading
from convtool.layers.layer import Cost
from convtool.layers.resizing import Resize
from convtool.network.model import Field, Model, Stage
from convtool.terms import Shape, dimensions

NAME = "heatmap"
STEP = 0.01  # of the maps' deviation, for a derivative by differences
MOST_CELLS = 14  # a side, to hide in turn

Score = Callable[[np.ndarray], np.ndarray]
"""From (N, K) scores to those of the one class."""


class Heatmap(Model):
    def __init__(self, model: Model, layer: str | None, target: str | None, method: str) -> None:
        self.model, self.layer, self.method = model, layer and model.resolve(layer), method
        self.scores = model.scores_name()
        if not model.is_flat(self.scores):
            raise ConvtoolError(
                "a heat map is of a class's score, and this model gives maps; use `run --overlay`"
            )
        self.target = None if target is None else _class_number(target, model.labels)
        self.labels = model.labels
        self.recipe = f"{model.recipe} {method} class={self.target} layer={layer}"

    def names(self) -> list[str]:
        return [NAME]

    def is_flat(self, name: str) -> bool:
        return False

    def adapt(self, loading: Loading) -> Loading:
        return self.model.adapt(loading)

    def check(self, shape: Shape, channels: Channels = PICTURE) -> int:
        self.stages(shape, channels)
        return max(self.model.check(shape, channels), STRIP_BYTES)

    def stages(self, shape: Shape, channels: Channels = PICTURE) -> list[Stage]:
        classes = max(2, self.model.stages_to(self.scores, shape, channels)[-1].shape[0])
        if (self.target or 0) >= classes:
            raise ConvtoolError(f"there is no class {self.target}; there are {classes}, counted from 0")
        return [Stage(NAME, shape, (1, *self._candidates(shape, channels)[0].shape[1:]), Cost(), Field())]

    def _candidates(self, shape: Shape, channels: Channels) -> list[Stage]:
        """The layer that was asked for; or the spatial ones, from the last back."""
        stages = self.model.stages_to(self.layer or self.scores, shape, channels)
        if self.layer and len(stages[-1].shape) == 1:
            raise ConvtoolError(
                f"{self.layer} is a flat vector of {dimensions(stages[-1].shape)}; name a layer of maps"
            )
        # A transformer's attention has three axes too, but is larger than the patches that it weighs.
        spatial, smallest = list[Stage](), math.inf
        for stage in stages:
            if len(stage.shape) == 3 and 1 < (area := math.prod(stage.shape[1:])) <= 4 * smallest:
                spatial, smallest = [stage, *spatial], min(smallest, area)
        if not (self.layer or spatial):
            raise ConvtoolError("this model has no layer of maps")
        return stages[-1:] if self.layer else spatial

    def evaluate(self, source: Maps, names: Sequence[str]) -> Iterator[Result]:
        images, candidates = source.to_array(), self._candidates(*source.form)
        heats = [
            self._heat(from_array(image[None], source.workers, source.channels), candidates)
            for image in images
        ]
        yield Result(from_array(np.stack([heat for heat, _ in heats]), source.workers, heats[0][1]))

    def remark_on(self, result: Result) -> str | None:
        if result.whole().to_array().any():
            return None
        (name,) = result.channels.labels(1)
        subject = name if name.startswith("class ") else f"the class {name}"
        return (
            f"nothing supports {subject}, so the heat map is empty; try another --class, --layer or --method"
        )

    def _heat(self, image: Maps, candidates: list[Stage]) -> tuple[np.ndarray, Channels]:
        layer, scores = self.model.evaluate(image, [candidates[0].name, self.scores])
        values = scores.whole().to_array().ravel()
        is_binary = len(values) == 1
        require_rankable(values)
        best = int(score_per_class(values, self.model.is_sigmoid(self.scores)).argmax())
        target = best if self.target is None else self.target

        def score(each: np.ndarray) -> np.ndarray:
            return np.asarray(each[:, 0] * (2 * target - 1) if is_binary else each[:, target], np.float64)

        place = layer.channels
        if self.method == "occlusion":
            heat = self._occlusion(image, layer.shape, score)
            place = image.channels.spanned_by(layer.shape, image.shape)
        else:
            heat = self._gradcam(
                image, [stage for stage in candidates if stage.shape[1:] == layer.shape[1:]], layer, score
            )
        heat = heat.clip(0)
        name = self.labels[target] if target < len(self.labels) else f"class {target}"
        return (heat / (heat.max() or 1))[None].astype(np.float32), place.as_maps([name])._replace(
            rectified=True
        )

    def _gradcam(self, image: Maps, stages: list[Stage], layer: Result, score: Score) -> np.ndarray:
        """At the last of these stages that bears on the score. A transformer's very last patches do not."""
        for stage in stages:
            if stage is not stages[0]:
                (layer,) = self.model.evaluate(image, [stage.name])
            (maps,) = layer.whole().to_array()
            if (weights := self._channel_weights(image, stage.name, maps, score)) is not None:
                return np.asarray(np.tensordot(weights, maps, 1))
        return np.zeros(layer.shape[1:])

    def _channel_weights(self, image: Maps, layer: str, maps: np.ndarray, score: Score) -> np.ndarray | None:
        """The derivative of the score as each whole channel rises."""
        step = STEP * float(maps.std()) or STEP

        def slopes(directions: np.ndarray) -> np.ndarray:
            offsets = (step * np.concatenate([directions, -directions]))[..., None, None].astype(np.float32)
            up, down = score(self.model.run_shifted(image, layer, offsets, self.scores)).reshape(2, -1)
            return np.asarray((up - down) / (2 * step))

        probes = np.cos(np.outer([1, 2], np.arange(len(maps)) ** 2))  # any two irregular directions
        if not (measured := slopes(probes)).any():
            return None
        # Where only a mean and one dense layer follow, its weights are the answer. The probes tell.
        dense = self.model.last_dense(self.scores)
        if dense is not None and dense.shape[1] == len(maps):
            weights = score(dense.T)
            if np.abs(probes @ weights - measured).max() < 1e-3 * np.linalg.norm(weights):
                return weights
        return slopes(np.eye(len(maps), dtype=np.float32))

    def _occlusion(self, image: Maps, layer: Shape, score: Score) -> np.ndarray:
        """How far the score falls when a patch of two cells a side takes the picture's mean."""
        pixels = image.to_array()
        cells = min(layer[1], MOST_CELLS), min(layer[2], MOST_CELLS)
        mean, (down, across) = np.nanmean(pixels, (2, 3), keepdims=True), np.divide(pixels.shape[2:], cells)

        def scored(changed: np.ndarray, workers: Workers) -> float:
            (result,) = self.model.evaluate(from_array(changed, workers, image.channels), [self.scores])
            return float(score(result.whole().to_array().reshape(1, -1))[0])

        def without(cell: tuple[int, ...]) -> float:
            (top, bottom), (left, right) = (
                np.rint((at + np.array([-0.5, 1.5])) * size).clip(0).astype(int)
                for at, size in zip(cell, (down, across), strict=True)
            )
            changed = pixels.copy()
            changed[:, :, top:bottom, left:right] = mean
            return scored(changed, SERIAL)

        falls = scored(pixels, SERIAL) - np.array(list(image.workers.map(without, list(np.ndindex(cells)))))
        coarse = from_array(falls.reshape(1, 1, *cells).astype(np.float32), SERIAL)
        return np.asarray(apply(Resize((layer[1], layer[2])), coarse).to_array()[0, 0])


def _class_number(text: str, labels: Sequence[str]) -> int:
    """By name, by any of a name's synonyms, or by number."""
    if text in labels and labels.count(text) == 1:
        return labels.index(text)
    if text.isdecimal():
        return int(text)
    wanted = text.casefold()
    synonyms = [[label.casefold(), *label.casefold().split(", ")] for label in labels]
    found = [at for at, names in enumerate(synonyms) if wanted in names]
    if len(found) > 1:
        raise ConvtoolError(
            f"{text!r} could be {listing([f'{at} ({labels[at]})' for at in found])}; give the number"
        )
    if not labels:
        raise ConvtoolError("this model has no class names; give a number, or --labels FILE")
    if not found:
        raise unknown("class", text, (name for names in synonyms for name in names[1:]))
    return found[0]
