"""Write a model as one ONNX file, which takes (N, C, H, W) float32 pixels from 0 to 1."""

import json
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from convtool import limits
from convtool.arithmetic.scores import require_label_for_each_class
from convtool.channels import PICTURE, Channels, Form
from convtool.engine.applying import apply_all
from convtool.engine.maps import from_array
from convtool.engine.workers import SERIAL
from convtool.errors import ConvtoolError, about, counted
from convtool.files.preparing import Loading
from convtool.graphs import arrangement, exported, operators
from convtool.graphs.embedding import Embedding
from convtool.graphs.graph_input import TRIAL_SIZE
from convtool.graphs.naming import GraphLayer, Naming
from convtool.graphs.runtime import Runtime
from convtool.layers.onnx_windows import padded
from convtool.layers.stage import INPUT
from convtool.network.export_preparation import split_preparation
from convtool.network.model import Model
from convtool.network.network import Network
from convtool.network.saved_input import exported_record
from convtool.onnx_format import writing
from convtool.onnx_format.builder import GraphBuilder
from convtool.onnx_format.fields import ModelProto
from convtool.onnx_format.wire import Message
from convtool.terms import RELEASE, Shape

EXAMPLE_SIZES = (1024, 2048)  # A network with no size of its own is measured at these.
MAX_BYTES = 2**31 - 1  # A protocol buffer can be no larger.
OLDEST_IR_VERSION = 4  # Before it, stored tensors had to be listed among a graph's inputs.
TRIAL_IMAGES = 3
TOLERANCE = 1e-3  # This share of the largest result may differ in the trial.
INPUT_NAME, OUTPUT_NAME = "image", "output"
LOOP_NOTE = "it takes a batch one image at a time, in a Loop, which not every runtime has"
# The model's other metadata may be private, or would now be wrong, as the range of its pixels would.
KEPT_METADATA = (arrangement.METADATA_KEY, "license")


class Exported(NamedTuple):
    """An ONNX file, and what the program that runs it may not expect."""

    content: bytes
    notes: list[str]


def export(model: Model, loading: Loading, channels: int | None = None, stage: str | None = None) -> Exported:
    """Make the file, which gives this stage or else the model's output.

    `loading` is what `Model.adapt` gave. By default the file takes as many channels as the model, or else 3.
    """
    exporter = _Exporter(model, loading, channels, stage or model.network.output)
    if exporter.embedding is None:
        return Exported(exporter.encode(is_batched=True), [])
    notes = [
        f"its {role} is named {name}, since the model already has a tensor named {usual}"
        for role, name, usual in [
            ("input", exporter.input_name, INPUT_NAME),
            ("output", exporter.output_name, OUTPUT_NAME),
        ]
        if name != usual
    ]
    # Many graphs were written for one image at a time, and only a trial shows whether a batch goes through.
    for is_batched in (True, False) if exporter.embedding.may_take_batches else (False,):
        content = exporter.encode(is_batched)
        if exporter.passes_trial(content):
            return Exported(content, notes if is_batched else [*notes, LOOP_NOTE])
    raise ConvtoolError(
        "the exported graph would give other results than the model does, so it is not written"
    )


class _Exporter:
    def __init__(self, model: Model, loading: Loading, channels: int | None, stage: str) -> None:
        self.model = model
        self.stage = stage
        channels = channels or (1 if loading.gray else model.channels or 3)
        if model.channels and model.channels != channels:
            raise ConvtoolError(f"the model takes {counted(model.channels, 'channel')}, not {channels}")
        self.preparation = split_preparation(loading, channels)
        self.has_fixed_size = loading.resize is not None
        kind = PICTURE if channels == 3 else Channels()
        graph = model.network.graph
        size = loading.resize or (TRIAL_SIZE if graph else (EXAMPLE_SIZES[0],) * 2)
        self.form = Form((channels, *size), kind)
        if self.has_fixed_size:
            loading.check_size(self.form.shape)
        elif graph is None:
            _require_any_size(model, self.form, stage)
        self.network = model.network_for(self.form)
        self.stages = {each.name: each for each in self.network.stages(self.form.shape, stage)}
        self.normalize_name = "normalize"
        while self.normalize_name in self.stages:
            self.normalize_name += "_"
        self.embedding = Embedding(graph) if graph else None
        self.input_name, self.output_name = (
            self.embedding.unused_name(name) if self.embedding else name for name in (INPUT_NAME, OUTPUT_NAME)
        )

    def encode(self, is_batched: bool) -> bytes:
        """Encode the file. Unless `is_batched`, its graph loops over the images."""
        graph = GraphBuilder(has_fixed_size=self.has_fixed_size)
        if self.embedding:
            graph = GraphBuilder(self.embedding.opset, self.has_fixed_size, self.embedding.unused_prefix())
        image, output = self.input_name, self.output_name
        if not is_batched:
            image, output = graph.prefix + exported.ONE_IMAGE, graph.prefix + exported.ONE_RESULT
        tensors = self._add_stages(graph, image, is_batched)
        signature = exported.Signature(
            self.input_name,
            self._sides(self.form.shape, "H", "W"),
            self.output_name,
            self._sides(self.stages[self.stage].shape, "h", "w"),
        )
        encode_graph = exported.whole_graph if is_batched else exported.graph_in_loop
        content = encode_graph(graph, tensors[self.stage], signature)
        limits.check("the size of the ONNX file in bytes", len(content), MAX_BYTES)

        naming = self._naming(graph, tensors, output)
        # An imported model keeps its own opsets and functions.
        file = self.embedding.outline.model if self.embedding else Message(memoryview(writing.model(b"")))
        return file.replaced(
            {
                ModelProto.ir_version: max(OLDEST_IR_VERSION, file.integer(ModelProto.ir_version)),
                ModelProto.producer_name: "convtool",
                ModelProto.producer_version: RELEASE,
                ModelProto.graph: content,
                ModelProto.metadata_props: writing.entries(self._metadata(naming)),
            }
        )

    def _add_stages(self, graph: GraphBuilder, image: str, is_batched: bool) -> dict[str, str]:
        """Add every node that leads to the stage. Return the tensor of each stage."""
        graph.scope = self.normalize_name
        for layer in self.preparation.layers:
            image = layer.to_onnx(graph, image, self.form.shape)
        tensors = {INPUT: image}
        shapes = {INPUT: self.form.shape} | {name: stage.shape for name, stage in self.stages.items()}
        for node in self.network.nodes_needed_for([self.stage]):
            graph.scope = node.name
            if self.embedding and self.stages[node.name].operator:
                tensors[node.name] = self.embedding.add_to(
                    graph, image, self.form.shape, node.name, is_batched
                )
                continue
            shape = (sum(shapes[name][0] for name in node.inputs), *shapes[node.inputs[-1]][1:])
            x = graph.side_by_side([tensors[name] for name in node.inputs])
            with about(f"{node.name} ({node.text})"):
                tensors[node.name] = node.layer.to_onnx(
                    graph, padded(graph, x, shape, node.layer.window), shape
                )
        return tensors

    def _sides(self, shape: Shape, rows: str, columns: str) -> exported.Sides:
        """Declare a batch of such maps or vectors. Without a fixed size, their size has these names."""
        if self.has_fixed_size:
            return "N", *shape
        return (
            ("N", shape[0], rows, columns) if len(shape) == 3 else ("N", None if self.embedding else shape[0])
        )

    def _naming(self, graph: GraphBuilder, tensors: Mapping[str, str], output: str) -> Naming:
        """Name the stages as the model does, so that `--layer` takes the same names for the file."""
        nodes = graph.nodes_for(tensors[self.stage])

        def own_layer(name: str, tensor: str, parameters: int) -> GraphLayer:
            own = {each: node.operator for each, node in nodes.items() if node.scope == name}
            shown = [each for each in dict.fromkeys(own.values()) if each not in operators.HELPERS]
            return GraphLayer(name, "+".join(shown) or "Identity", tensor, list(own), parameters)

        imported, modules = self._imported_naming()
        layers = [own_layer(self.normalize_name, tensors[INPUT], 0)] if self.preparation.layers else []
        for name, stage in self.stages.items():
            if stage.operator:
                layers.append(imported[name]._replace(parameters=stage.cost.parameters))
            else:
                layers.append(own_layer(name, tensors[name], stage.cost.parameters))
        return Naming([*layers[:-1], layers[-1]._replace(tensor=output)], modules)

    def _imported_naming(self) -> tuple[dict[str, GraphLayer], dict[str, str]]:
        """Return the layers and the modules of the imported model that the file has."""
        if self.embedding is None:
            return {}, {}
        graph = self.embedding.model
        cuts = [
            node.name
            for node in self.network.nodes_needed_for([self.stage])
            if self.stages[node.name].operator
        ]
        made = {
            name
            for node in self.embedding.outline.nodes_needed_for(map(graph.tensor_of, cuts))
            for name in node.outputs
        }
        layers = {layer.name: layer for cut in cuts for layer in graph.layers_to(cut)}
        return layers, {name: tensor for name, tensor in graph.naming.groups.items() if tensor in made}

    def _metadata(self, naming: Naming) -> dict[str, str]:
        classes = self.model.class_names(self.stage)
        shape = self.stages[self.stage].shape
        if classes and (len(shape) == 1 or self.model.masks):
            require_label_for_each_class(classes, max(2, shape[0]))  # A single score stands for two classes.
        masks = self.model.masks if classes else None
        record = {
            "version": exported.VERSION,
            **exported_record(self.preparation.outside, self.form.shape[0], classes, masks),
            "options_in_graph": [*self.preparation.options, *self.model.options_in_graph],
            "copies": self.embedding.model.copies if self.embedding else 1,
            **exported.naming_record(naming, self.embedding.model.layout if self.embedding else None),
        }
        old = self.embedding.outline.metadata if self.embedding else {}
        kept = {key: text for key, text in old.items() if key in KEPT_METADATA}
        return kept | {exported.RECORD_KEY: json.dumps(record, separators=(",", ":"))}

    def passes_trial(self, content: bytes) -> bool:
        """Tell whether the file gives what the model does, for a batch of unlike images and for one."""
        rng = np.random.default_rng(0)
        contrasts = np.linspace(0.2, 1, TRIAL_IMAGES, dtype=np.float32)[:, None, None, None]
        images = rng.random((TRIAL_IMAGES, *self.form.shape), np.float32) * contrasts
        prepared = apply_all(self.preparation.layers, from_array(images, SERIAL, self.form.channels))
        result = self.model.result(prepared, self.stage)
        expected = result.whole().to_array().reshape(TRIAL_IMAGES, *result.shape)
        tolerance = TOLERANCE * np.abs(expected[np.isfinite(expected)]).max(initial=0)

        def agrees(runtime: Runtime, count: int) -> bool:
            (found,) = runtime.run([self.output_name], {self.input_name: images[:count]})
            wanted = expected[:count]
            return found.shape == wanted.shape and np.allclose(found, wanted, 0, tolerance, equal_nan=True)

        try:
            runtime = Runtime(content)
            # A graph that squeezes its result gives another shape for a single image.
            return agrees(runtime, TRIAL_IMAGES) and agrees(runtime, 1)
        except ConvtoolError:
            return False


def _require_any_size(model: Model, form: Form, stage: str) -> None:
    """Raise an error if the length of a flat vector, and so the weights after it, depend on the size."""
    if not model.network.is_flat(stage):
        return
    flatten = next(node for node in model.network.nodes if node.layer.flattens())
    before = Network(tuple(model.network.nodes_needed_for(flatten.inputs)), flatten.inputs[-1])
    examples = [form._replace(shape=(form.shape[0], side, side)) for side in EXAMPLE_SIZES]
    if len({before.build(example, seed=None).output_form(example).shape for example in examples}) > 1:
        raise ConvtoolError(
            f"the length of {flatten.name} depends on the picture's size; give --resize or --input"
        )
