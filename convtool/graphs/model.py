"""A Keras, ONNX or hub model, run by ONNX Runtime."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from convtool.banks.bank import Bank
from convtool.channels import Channels, Placement
from convtool.engine.maps import Maps, from_array
from convtool.engine.workers import SERIAL, Workers
from convtool.errors import ConvtoolError, listing, unknown
from convtool.files.array_reading import ArrayReading
from convtool.files.preparing import Loading
from convtool.graphs import costs, exported, operators
from convtool.graphs.graph_input import TRIAL_SIZE, GraphInput
from convtool.graphs.image_metadata import follow_image_metadata
from convtool.graphs.kernels import bank_in, convolution_in
from convtool.graphs.layer import ImportedLayer
from convtool.graphs.layout import Layouts
from convtool.graphs.naming import GraphLayer, Naming, name_layers
from convtool.graphs.notes import read_notes
from convtool.graphs.runtime import Runtime
from convtool.graphs.stages import measure
from convtool.graphs.windows import Equivalent, equivalent_of
from convtool.layers.stage import Stage
from convtool.onnx_format.builder import PREFIX
from convtool.terms import Pair, Shape

MIN_PIXELS_FOR_THREADS = (
    160 * 160
)  # Below this, more threads gain little, and can change the last bit of a result.
FITTING_OPTIONS = ("bgr", "fit", "resample", "crop_share", "round_cover", "floor_corner")
SCALING_OPTIONS = ("normalize", "as_bytes")

Feed = dict[str, np.ndarray]


class GraphModel:
    """An ONNX graph that takes one picture. A stage's name may be that of a layer, module, tensor or node."""

    def __init__(self, source: str | bytes, naming: Naming | None = None, layout: str | None = None) -> None:
        """Open an ONNX file's path or content. A translator also knows the layers, and its order of axes."""
        self.runtime = Runtime(source)
        self.files = self.runtime.files
        self._arguments = naming, layout
        self.record = exported.read_record(self.runtime.outline.metadata)
        """What the file records, if convtool exported it."""
        if self.record is not None:
            if (body := exported.without_loop(self.runtime.outline)) is not None:
                self.runtime = Runtime(body)
            naming, layout = exported.read_naming(self.record, self.runtime.outline)
        self.layout = layout
        self.graph_input = GraphInput(self.runtime, layout if self.record is None else "NCHW")
        self.copies = exported.read_copies(self.record) if self.record else self.graph_input.batch
        """How many times its tensors hold the image, if it was written for a batch of a fixed size."""
        self._outline = self.runtime.outline
        self._layouts = Layouts(self._outline, self.graph_input.order, layout)
        self.naming = naming or name_layers(self._outline)
        self._tensors = {**self.naming.groups, **{layer.name: layer.tensor for layer in self.naming.layers}}
        preparation, self._unfollowed_metadata = follow_image_metadata(
            self._outline, self.graph_input.preparation
        )
        self.preparation, self.labels = read_notes(self._outline.metadata, preparation)
        self.channels = self.preparation.channels
        self.size = self.preparation.size
        self.white = self.preparation.white
        self._last_dense: dict[str, np.ndarray | None] = {}
        self._stages: dict[tuple[Shape, str | None], list[Stage]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return GraphModel, (self.runtime.self_contained, *self._arguments), {"fingerprint": self.fingerprint}

    @cached_property
    def fingerprint(self) -> str:
        """The checksum of its files."""
        return self.runtime.fingerprint()

    def adapt(self, loading: Loading) -> Loading:
        """Complete the user's loading options with what the model needs."""
        if self.channels is not None:
            arrays = ArrayReading(self.channels, float_scale=self.white, white=self.white)
            loading = loading._replace(arrays=arrays)
        # A user who scales the pixels by hand does not want the model's own scaling on top.
        scales_by_hand = bool(loading.divide_by or loading.normalize)
        if self._unfollowed_metadata and not scales_by_hand:
            raise ConvtoolError(
                f"the model's metadata has {listing(self._unfollowed_metadata)}, which convtool cannot "
                "follow; prepare the pixels yourself, and give their scale with --divide-by"
            )
        options = FITTING_OPTIONS if scales_by_hand else FITTING_OPTIONS + SCALING_OPTIONS
        unset = [option for option in options if getattr(loading, option) == Loading._field_defaults[option]]
        return loading._replace(
            gray=loading.gray or self.channels == 1,
            resize=loading.resize or self.size,
            white=self.white,
            zero_to_one=True,
            **{option: getattr(self.preparation, option) for option in unset},
        )

    # These methods name and describe its stages.

    def names(self) -> list[str]:
        """List its layers, in order."""
        return [layer.name for layer in self.naming.layers]

    def final_name(self) -> str:
        """Name the stage that is its first output."""
        output = self._outline.outputs[0]
        return next((layer.name for layer in reversed(self.naming.layers) if layer.tensor == output), output)

    def scores_name(self) -> str:
        """Name the stage before the softmax or sigmoid that ends the model, or its output if none does."""
        node = self._outline.producer_before(self._outline.outputs[0], operators.HELPERS | {"Flatten"})
        return node.inputs[0] if node and node.operator in operators.TO_PROBABILITIES else self.final_name()

    def tensor_of(self, name: str) -> str:
        """Return the graph's tensor for a stage, or raise an error if there is no such stage."""
        if name in self._tensors or name in self._outline.producers:
            return self._tensors.get(name, name)
        for node in self._outline.image_nodes:
            if name and node.name == name:
                return node.outputs[0]
        raise unknown("layer", name, dict.fromkeys([*self.names(), *self._tensors]))

    def layer_for(self, name: str) -> ImportedLayer:
        """Return the fixed layer that makes a stage from a prepared picture."""
        self.tensor_of(name)
        return ImportedLayer(self, name)

    def gives_probabilities(self, name: str) -> bool:
        """Tell whether a stage comes from a sigmoid or a softmax."""
        node = self._outline.producer_before(self.tensor_of(name), operators.HELPERS | operators.SUMMARIZING)
        return node is not None and node.operator in operators.SQUASHING

    def is_rectified(self, name: str) -> bool:
        """Tell whether a stage comes from a ReLU or the like, so that 0 means that nothing was found."""
        node = self._outline.producer_before(self.tensor_of(name), operators.HELPERS | operators.POOLS)
        if node and node.operator == "Clip" and len(node.inputs) > 1:  # ReLU6 is written in this way.
            return self._outline.is_zero(node.inputs[1])
        return node is not None and node.operator in ("Relu", "Abs")

    def is_flat(self, name: str) -> bool:
        """Tell whether a stage is a flat vector. Only if the graph does not say so is it run to find out."""
        tensor = self.tensor_of(name)
        if rank := len(self._outline.declared(tensor).sides) or self.runtime.ranks.get(tensor):
            return rank <= 2
        shape = (self.channels or 3, *(self.size or TRIAL_SIZE))
        # One trial run of the whole model answers for all its layers.
        listed = [stage for stage in self.stages(shape) if stage.name == name] if self.size else []
        return len((listed or self.stages(shape, name))[-1].shape) == 1

    def check(self, shape: Shape) -> None:
        """Raise an error unless it takes a picture of this shape."""
        self.graph_input.check(shape)

    def stages(self, shape: Shape, last: str | None = None) -> list[Stage]:
        """Describe every stage, or only those that lead to `last`, from one trial run."""
        self.check(shape)
        if (shape, last) not in self._stages:
            layers = self.naming.layers if last is None else self.layers_to(last)
            self._stages[shape, last] = measure(
                self.runtime, self.graph_input, self.copies, self.view, layers, shape
            )
        return self._stages[shape, last]

    def layers_to(self, name: str) -> list[GraphLayer]:
        """List the layers that lead to a stage. The last one bears the name that was asked for."""
        tensor = self.tensor_of(name)
        made = {output for node in self._outline.nodes_needed_for([tensor]) for output in node.outputs}
        layers = [layer for layer in self.naming.layers if layer.tensor in made]
        if layers and layers[-1].tensor == tensor:
            return [*layers[:-1], layers[-1]._replace(name=name)]
        return [*layers, GraphLayer(name, self._outline.producers[tensor].operator, tensor, [tensor])]

    # These methods read its weights.

    def kernels(self, name: str) -> np.ndarray | None:
        """Return the (F, C, kh, kw) weights of a stage, if it is a convolution. They slide as written."""
        bank = bank_in(self.runtime, self.layers_to(name)[-1])
        return bank.weights if bank else None

    def bank(self, name: str | None = None) -> Bank:
        """Return the kernels and biases of a convolution. By default it is the first."""
        convolutions = [layer for layer in self.naming.layers if convolution_in(self._outline, layer)]
        candidates = convolutions if name is None else self.layers_to(name)[-1:]
        for layer in candidates:
            if bank := bank_in(self.runtime, layer):
                return bank
        if name is None or not convolutions:
            raise ConvtoolError("the model has no 2-D convolution with weights that convtool can read")
        raise ConvtoolError(
            f"{name} has no kernels; choose from {listing([layer.name for layer in convolutions])}"
        )

    def equivalent(self, stage: Stage) -> Equivalent | None:
        """Return the convolution or pool of convtool's own that does what a stage does, if there is one."""
        return equivalent_of(self.runtime, self.layers_to(stage.name)[-1], stage)

    def last_dense(self, name: str) -> np.ndarray | None:
        """Return the (K, C) weights of the dense layer that makes a stage, if one does."""
        if name not in self._last_dense:
            self._last_dense[name] = self._read_last_dense(name)
        return self._last_dense[name]

    def _read_last_dense(self, name: str) -> np.ndarray | None:
        node = self._outline.producer_before(self.tensor_of(name), operators.HELPERS | {"Add"})
        if node is None or node.operator not in ("Gemm", "MatMul"):
            return None
        tensor = costs.weights_of(node)
        if tensor is None or tensor in self._outline.image_tensors:
            return None
        weights = np.asarray(self.runtime.constants([tensor])[0], np.float32)
        return weights if node.integer("transB") else weights.T

    # These methods run it.

    def maps(self, source: Maps, names: Sequence[str]) -> list[Maps]:
        """Return these stages of some prepared images, from one run for each image."""
        images = source.to_array()
        stages = []
        for name, values in zip(names, self.run(images, names, source.workers), strict=True):
            if math.prod(values.shape[2:]) == 1:
                self._restore_nan(images, values)
            channels = Channels()
            if values.ndim == 4:
                evenly = Placement(step=(source.height / values.shape[2], source.width / values.shape[3]))
                channels = source.channels.as_maps()._replace(
                    placement=source.channels.placement.then(evenly)
                )
            stages.append(
                from_array(values, source.workers, channels._replace(rectified=self.is_rectified(name)))
            )
        return stages

    def _restore_nan(self, images: np.ndarray, vectors: np.ndarray) -> None:
        """Turn into NaN, in place, each vector that came from an image with NaN and shows none.

        The runtime's maximum can skip a NaN, and the scores would then look sound. A graph that tests
        for NaN is trusted to deal with it.
        """
        for image, vector in zip(images, vectors, strict=True):
            is_lost = np.isnan(image).any() and not np.isnan(vector).any()
            if is_lost and all(node.operator != "IsNaN" for node in self._outline.image_nodes):
                vector[...] = np.nan

    def run(self, images: np.ndarray, names: Sequence[str], workers: Workers = SERIAL) -> list[np.ndarray]:
        """Turn prepared images, (N, C, H, W), into a float32 (N, C, h, w) or (N, K) for each name."""
        self.check(images.shape[1:])
        size = images.shape[2], images.shape[3]
        return self._run_each(len(images), lambda index: self._feed(images[index]), size, names, workers)

    def run_changed(
        self,
        image: np.ndarray,
        layer: str,
        changes: np.ndarray,
        names: Sequence[str],
        add: bool = False,
        workers: Workers = SERIAL,
    ) -> list[np.ndarray]:
        """Do `run` for one (C, H, W) image, once for each change that replaces a stage or is added to it.

        Changes broadcast, so (M, C, 1, 1) are offsets for whole channels. Earlier layers run only once.
        """
        self.check(image.shape)
        changed = self.tensor_of(layer)
        size = image.shape[1], image.shape[2]
        kept = list(dict.fromkeys([changed, *self._bypassing(changed, names)]))
        feed = self._feed(image)
        feed |= zip(kept, self.runtime.run(kept, feed, workers.count), strict=True)

        # Maps that were gathered from tokens are a copy, so changes are written back by position.
        positions = self.view(changed, np.arange(feed[changed].size).reshape(feed[changed].shape), size)

        def changed_feed(index: int) -> Feed:
            tensor = feed[changed].copy()
            values = tensor.reshape(-1)
            values[positions] = values[positions] + changes[index] if add else changes[index]
            return feed | {changed: tensor}

        return self._run_each(len(changes), changed_feed, size, names, workers)

    def _bypassing(self, changed: str, names: Sequence[str]) -> list[str]:
        """List the tensors that the nodes after `changed` read, but that do not depend on it."""
        later = {changed}
        for node in self._outline.image_nodes:
            if not later.isdisjoint(node.reads):
                later.update(node.outputs)
        needed = self._outline.nodes_needed_for([self.tensor_of(name) for name in names], [changed])
        after = [node for node in needed if later.intersection(node.outputs)]
        return [
            tensor for node in after for tensor in self._outline.image_inputs(node) if tensor not in later
        ]

    def _run_each(
        self, count: int, feed_for: Callable[[int], Feed], size: Pair, names: Sequence[str], workers: Workers
    ) -> list[np.ndarray]:
        """Run one image at a time, so that none depends on the others. A large lone one gets every core."""
        tensors = [self.tensor_of(name) for name in names]
        distinct = list(dict.fromkeys(tensors))
        threads = workers.count if count == 1 and math.prod(size) >= MIN_PIXELS_FOR_THREADS else 1

        def run_one(index: int) -> list[np.ndarray]:
            outputs = dict(zip(distinct, self.runtime.run(distinct, feed_for(index), threads), strict=True))
            for name, tensor in zip(names, tensors, strict=True):
                if not _holds_numbers(outputs[tensor]):
                    raise ConvtoolError(f"{name} is not a tensor of numbers; choose another with --layer")
            return [self.view(tensor, outputs[tensor], size) for tensor in tensors]

        runs = workers.map(run_one, range(count))
        return [np.array(stage, np.float32) for stage in zip(*runs, strict=True)]

    def _feed(self, image: np.ndarray) -> Feed:
        return {self._outline.input: self.graph_input.tensor(image)}

    def view(self, name: str, tensor: np.ndarray, size: Pair) -> np.ndarray:
        """Return the values of a tensor, for one picture of this size, as (C, h, w) or (K,)."""
        if self.copies > 1 and tensor.shape[:1] == (self.copies,):
            tensor = tensor[:1]
        is_laid_out = self.record is not None and (
            name.startswith(PREFIX) or name == self._outline.outputs[0]
        )
        if is_laid_out and tensor.ndim in (2, 4) and len(tensor) == 1:
            return np.asarray(tensor[0])
        return self._layouts.view(name, tensor, size)


def _holds_numbers(value: object) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind in "biuf" and math.prod(value.shape) > 0
