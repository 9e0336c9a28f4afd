"""A model that is a graph, as the rest of convtool sees it."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from convtool.banks.bank import Bank
from convtool.channels import PICTURE, Channels
from convtool.engine.maps import Maps, byte_count, from_array
from convtool.engine.result import Result
from convtool.engine.workers import SERIAL, Workers
from convtool.errors import ConvtoolError, listing, unknown
from convtool.files.array_reading import ArrayReading
from convtool.files.preparing import Loading
from convtool.graphs import costs, operators
from convtool.graphs.image_metadata import follow_image_metadata
from convtool.graphs.intake import TRIAL_SIZE, Intake
from convtool.graphs.kernels import bank_in, convolution_in
from convtool.graphs.layout import Layouts
from convtool.graphs.naming import GraphLayer, Naming, name_layers
from convtool.graphs.notes import read_notes
from convtool.graphs.runtime import Runtime
from convtool.graphs.stages import measure
from convtool.network.model import Model, Stage
from convtool.terms import Pair, Shape

SHARED_PIXELS = 160 * 160  # below this, more threads gain little, and can change the last bit of a result


class GraphModel(Model):
    """Wherever a method takes a name, it may be that of a layer, a module, a tensor or a node."""

    def __init__(self, source: str | bytes, naming: Naming | None = None, layout: str | None = None) -> None:
        """From an ONNX file's path or content. A translator also knows the layers, and its order of axes."""
        self._runtime = Runtime(source)
        self._given = naming, layout
        self._outline = outline = self._runtime.outline
        self._intake = Intake(self._runtime, layout)
        self._layouts = Layouts(outline, self._intake.order, layout)
        self._naming = naming or name_layers(outline)
        self._tensors = {**self._naming.groups, **{layer.name: layer.tensor for layer in self._naming.layers}}
        preparation, self._unfollowed = follow_image_metadata(outline, self._intake.preparation)
        self.preparation, self.labels = read_notes(outline.metadata, preparation)
        self.channels, self.size, self.white = self.preparation[:3]
        self.files = self._runtime.files
        self._dense: dict[str, np.ndarray | None] = {}
        self._stages: dict[tuple[Shape, str | None], list[Stage]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        state = {"recipe": self.recipe, "labels": self.labels}
        return GraphModel, (self._runtime.portable, *self._given), state

    @cached_property
    def recipe(self) -> str:  # type: ignore[override]
        return f"model@{self._runtime.fingerprint()}"

    def adapt(self, loading: Loading) -> Loading:
        if self.channels is not None:
            arrays = ArrayReading(self.channels, float_scale=self.white, white=self.white)
            loading = loading._replace(arrays=arrays)
        # One who scales the pixels by hand does not want the model's own scaling on top.
        scaling = [] if loading.divide_by or loading.normalize else ["normalize", "as_bytes"]
        if scaling and self._unfollowed:
            raise ConvtoolError(
                f"the model's metadata has {listing(self._unfollowed)}, which convtool cannot follow; "
                "prepare the pixels yourself, and give their scale with --divide-by"
            )
        keys = ["bgr", "fit", "resample", "crop_share", "round_cover", "floor_corner", *scaling]
        unsaid = [key for key in keys if getattr(loading, key) == Loading._field_defaults[key]]
        return super().adapt(loading)._replace(**{key: getattr(self.preparation, key) for key in unsaid})

    def names(self) -> list[str]:
        return [layer.name for layer in self._naming.layers]

    def final_name(self) -> str:
        output = self._outline.outputs[0]
        return next((layer.name for layer in reversed(self._naming.layers) if layer.tensor == output), output)

    def scores_name(self) -> str:
        """The class scores before the softmax or sigmoid that ends the model, or its result if none does."""
        node = self._outline.maker_before(self._outline.outputs[0], operators.HELPERS | {"Flatten"})
        return node.inputs[0] if node and node.operator in operators.TO_PROBABILITIES else self.final_name()

    def is_sigmoid(self, name: str) -> bool:
        node = self._outline.maker_before(self._tensor(name), operators.HELPERS | operators.SUMMARIZING)
        return node is not None and node.operator in operators.SQUASHING

    def resolve(self, name: str) -> str:
        self._tensor(name)
        return name

    def _tensor(self, name: str) -> str:
        if name in self._tensors or name in self._outline.makers:
            return self._tensors.get(name, name)
        for node in self._outline.flow:
            if name and node.name == name:
                return node.outputs[0]
        raise unknown("layer", name, dict.fromkeys([*self.names(), *self._tensors]))

    def is_flat(self, name: str) -> bool:
        tensor = self._tensor(name)
        if rank := len(self._outline.declared(tensor).sides) or self._runtime.ranks.get(tensor):
            return rank <= 2
        shape = (self.channels or 3, *(self.size or TRIAL_SIZE))
        known = [stage for stage in self.stages(shape) if stage.name == name] if self.size else []
        return len((known or self.stages_to(name, shape))[-1].shape) == 1

    def check(self, shape: Shape, channels: Channels = PICTURE) -> int:
        self._intake.check(shape)
        return 64 * byte_count(shape[1:])

    def stages(self, shape: Shape, channels: Channels = PICTURE) -> list[Stage]:
        return self._stages_of(shape, None)

    def stages_to(self, name: str, shape: Shape, channels: Channels = PICTURE) -> list[Stage]:
        return self._stages_of(shape, name)

    def _stages_of(self, shape: Shape, last: str | None) -> list[Stage]:
        self.check(shape)
        if (shape, last) not in self._stages:
            layers = self._naming.layers if last is None else self._layers_to(last)
            self._stages[shape, last] = list(measure(self._runtime, self._intake, self._view, layers, shape))
        return self._stages[shape, last]

    def _layers_to(self, name: str) -> list[GraphLayer]:
        tensor = self._tensor(name)
        made = {output for node in self._outline.behind([tensor]) for output in node.outputs}
        layers = [layer for layer in self._naming.layers if layer.tensor in made]
        if layers and layers[-1].tensor == tensor:
            return [*layers[:-1], layers[-1]._replace(name=name)]
        return [*layers, GraphLayer(name, self._outline.makers[tensor].operator, tensor, [tensor])]

    def kernels(self, name: str) -> np.ndarray | None:
        bank = bank_in(self._runtime, self._layers_to(name)[-1])
        return bank.weights if bank else None

    def bank(self, name: str | None = None) -> Bank:
        """The kernels and biases of a convolution: by default, the first."""
        convolutions = [layer for layer in self._naming.layers if convolution_in(self._outline, layer)]
        for layer in convolutions if name is None else self._layers_to(name)[-1:]:
            if bank := bank_in(self._runtime, layer):
                return bank
        if name is None or not convolutions:
            raise ConvtoolError("the model has no 2-D convolution with weights that convtool can read")
        raise ConvtoolError(
            f"{name} has no kernels; choose from {listing([each.name for each in convolutions])}"
        )

    def evaluate(self, source: Maps, names: Sequence[str]) -> Iterator[Result]:
        images = source.to_array()
        for name, values in zip(names, self.run(images, names, source.workers), strict=True):
            if math.prod(values.shape[2:]) == 1:
                self._restore_nan(images, values)
            channels = source.channels.spanned_by(values.shape[1:], source.shape)
            yield Result(
                from_array(values, source.workers, channels._replace(rectified=self._is_rectified(name)))
            )

    def _restore_nan(self, images: np.ndarray, vectors: np.ndarray) -> None:
        """Turn into NaN, in place, each vector that came from an image with NaN and shows none.

        The runtime's maximum can skip a NaN, and the scores would then look sound. A graph that tests
        for NaN is trusted to deal with it.
        """
        for image, vector in zip(images, vectors, strict=True):
            is_lost = np.isnan(image).any() and not np.isnan(vector).any()
            if is_lost and all(node.operator != "IsNaN" for node in self._outline.flow):
                vector[...] = np.nan

    def _is_rectified(self, name: str) -> bool:
        node = self._outline.maker_before(self._tensor(name), operators.HELPERS | operators.POOLS)
        if node and node.operator == "Clip" and len(node.inputs) > 1:  # as in ReLU6
            return self._outline.is_zero(node.inputs[1])
        return node is not None and node.operator in ("Relu", "Abs")

    def run(self, images: np.ndarray, names: Sequence[str], workers: Workers = SERIAL) -> list[np.ndarray]:
        """From prepared images, (N, C, H, W), to a float32 (N, C, h, w) or (N, K) for each name."""
        self.check(images.shape[1:])
        return self._run_each(
            len(images), lambda at: self._feed(images[at]), images.shape[2:], names, workers
        )

    def run_shifted(self, image: Maps, layer: str, offsets: np.ndarray, last: str) -> np.ndarray:
        return self.run_changed(image.to_array()[0], layer, offsets, [last], True, image.workers)[0]

    def last_dense(self, name: str) -> np.ndarray | None:
        if name not in self._dense:
            node = self._outline.maker_before(self._tensor(name), operators.HELPERS | {"Add"})
            source = costs.weights_of(node) if node and node.operator in ("Gemm", "MatMul") else None
            if node is None or source is None or source in self._outline.flowing:
                self._dense[name] = None
            else:
                weights = np.asarray(self._runtime.constants([source])[0], np.float32)
                self._dense[name] = weights if node.integer("transB") else weights.T
        return self._dense[name]

    def run_changed(
        self,
        image: np.ndarray,
        layer: str,
        changes: np.ndarray,
        names: Sequence[str],
        add: bool = False,
        workers: Workers = SERIAL,
    ) -> list[np.ndarray]:
        """As `run`, for one (C, H, W) image, once for each change that replaces the layer or is added to it.

        Changes broadcast, so (M, C, 1, 1) are offsets for whole channels. Earlier layers run only once.
        """
        self.check(image.shape)
        outline, changed, size = self._outline, self._tensor(layer), (image.shape[1], image.shape[2])
        wanted, later = [self._tensor(name) for name in names], {changed}
        for node in outline.flow:
            if not later.isdisjoint(node.reads):
                later.update(node.outputs)
        after = [node for node in outline.behind(wanted, [changed]) if later.intersection(node.outputs)]
        bypassing = [name for node in after for name in outline.sources(node) if name not in later]
        kept = list(dict.fromkeys([changed, *bypassing]))
        feed = self._feed(image)
        feed |= zip(kept, self._runtime.run(kept, feed, workers.count), strict=True)

        # Maps that were gathered from tokens are a copy, so changes are written back by position.
        positions = self._view(changed, np.arange(feed[changed].size).reshape(feed[changed].shape), size)

        def changed_feed(index: int) -> dict[str, np.ndarray]:
            tensor = feed[changed].copy()
            values = tensor.reshape(-1)
            values[positions] = values[positions] + changes[index] if add else changes[index]
            return feed | {changed: tensor}

        return self._run_each(len(changes), changed_feed, size, names, workers)

    def _run_each(
        self,
        count: int,
        feed_for: Callable[[int], dict[str, np.ndarray]],
        size: Pair,
        names: Sequence[str],
        workers: Workers,
    ) -> list[np.ndarray]:
        """One image at a time, so that none depends on its neighbours. A large lone one gets every core."""
        tensors = [self._tensor(name) for name in names]
        distinct = list(dict.fromkeys(tensors))
        threads = workers.count if count == 1 and math.prod(size) >= SHARED_PIXELS else 1

        def run_one(index: int) -> list[np.ndarray]:
            outputs = dict(zip(distinct, self._runtime.run(distinct, feed_for(index), threads), strict=True))
            for name, tensor in zip(names, tensors, strict=True):
                if not _holds_numbers(outputs[tensor]):
                    raise ConvtoolError(f"{name} is not a tensor of numbers; choose another with --layer")
            return [self._view(tensor, outputs[tensor], size) for tensor in tensors]

        runs = workers.map(run_one, range(count))
        return [np.array(each, np.float32) for each in zip(*runs, strict=True)]

    def _feed(self, image: np.ndarray) -> dict[str, np.ndarray]:
        return {self._outline.input: self._intake.tensor(image)}

    def _view(self, name: str, tensor: np.ndarray, size: Pair) -> np.ndarray:
        if self._intake.batch > 1 and tensor.shape[:1] == (self._intake.batch,):
            tensor = tensor[:1]
        return self._layouts.view(name, tensor, size)


def _holds_numbers(value: object) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind in "biuf" and math.prod(value.shape) > 0
