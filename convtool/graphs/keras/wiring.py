"""Follow a model's layers from its input to its outputs, through inner models, and translate each call."""

from collections import Counter
from typing import Any

from convtool import limits
from convtool.errors import ConvtoolError, about
from convtool.graphs.keras import layers
from convtool.graphs.keras.builder import Builder, Tensor
from convtool.graphs.keras.call import USE_ONNX, Call
from convtool.graphs.keras.entries import Entry, LayerPath, is_model, layers_of, leaf_layers, name_of, unwrap
from convtool.graphs.keras.links import CallKey, Link, find_links, read_calls, resolve_links
from convtool.graphs.keras.weights import ArraysByLayer, Weights
from convtool.graphs.model import GraphModel
from convtool.graphs.naming import GraphLayer, Naming
from convtool.onnx_format import writing
from convtool.onnx_format.data_types import DataType

INPUT = "the input"
INTEGER_TYPES = ("uint8", "int8", "uint16", "int16", "uint32", "int32", "int64")
MAX_CALLS = 20_000  # inner models that are each called twice double the count at every level


def translate(config: Entry, weights: Weights, version: str) -> GraphModel:
    """Translate a model's description and arrays to ONNX. `version` is that of the Keras that saved them."""
    model = unwrap(config)
    if not is_model(model):
        raise ConvtoolError(
            f"it is a {model['class_name']}, a class whose code is not in the file; {USE_ONNX}"
        )
    all_layers = [layer for _, layer in leaf_layers(model)]
    for layer in all_layers:
        if layer["class_name"] != "InputLayer":
            layers.kind_of(layer)  # an unknown layer is refused before its weights can seem to be at fault

    graph = Builder(version, _layout_of(all_layers))
    sides, dtype = _input_of(model)
    image = graph.add("Cast", Tensor(INPUT, len(sides)), to=DataType.FLOAT)
    graph.declare(image)
    translation = _Translation(graph, weights.by_layer(model))
    outputs = translation.add_model(model, (), [image], training=False)
    content = graph.finish(writing.value(INPUT, dtype, [1, *sides[1:]]), outputs)
    return GraphModel(content, Naming(translation.layers, translation.groups), graph.layout)


def _layout_of(all_layers: list[Entry]) -> str:
    """Return the order of axes of the first layer that states one."""
    for layer in all_layers:
        if data_format := layer["config"].get("data_format"):
            return "NCHW" if data_format == "channels_first" else "NHWC"
    return "NHWC"


def _input_of(model: Entry) -> tuple[list[Any], str]:
    """Return the sides and the type of the input, from the first layer or from how the model was built."""
    config = model["config"] if isinstance(model["config"], dict) else {}
    inputs = find_links(config.get("input_layers", []))
    if len(inputs) > 1:
        raise ConvtoolError(f"it has {len(inputs)} inputs; convtool runs models that take one image")
    _, first_layer = next(leaf_layers(model))
    settings = first_layer["config"]
    build_config = model.get("build_config") or {}
    sides = (
        settings.get("batch_shape")
        or settings.get("batch_input_shape")
        or config.get("build_input_shape")
        or build_config.get("input_shape")
        or [None] * 4
    )
    dtype = settings["dtype"] if settings.get("dtype") in INTEGER_TYPES else "float32"
    return sides, dtype


class _Translation:
    """Adds a model's layers to a graph, and collects the names by which a user can choose them."""

    def __init__(self, graph: Builder, arrays: ArraysByLayer) -> None:
        self.layers: list[GraphLayer] = []
        self.groups: dict[str, str] = {}
        """The tensor that each inner model gives by its name, and each layer and inner model by its path."""
        self._graph = graph
        self._arrays = arrays
        self._taken_names: set[str] = set()
        self._call_counts: Counter[LayerPath] = Counter()

    def add_model(self, model: Entry, path: LayerPath, inputs: list[Tensor], training: bool) -> list[Tensor]:
        """Translate a model's layers. `training` is the mode of those whose own call names none."""
        if model["class_name"] == "Sequential":
            return self._add_sequential(model, path, inputs, training)
        return self._add_functional(model, path, inputs, training)

    def _add_sequential(
        self, model: Entry, path: LayerPath, tensors: list[Tensor], training: bool
    ) -> list[Tensor]:
        for layer in layers_of(model):
            if layer["class_name"] != "InputLayer":
                argument = tensors[0] if len(tensors) == 1 else tensors
                tensors = self._add_call(layer, path, [argument], {}, training)
        return tensors

    def _add_functional(
        self, model: Entry, path: LayerPath, inputs: list[Tensor], training: bool
    ) -> list[Tensor]:
        calls = read_calls(model)
        output_links = find_links(model["config"]["output_layers"])
        call_of = resolve_links(output_links, calls)
        input_links = find_links(model["config"]["input_layers"])
        results = {(link.layer, 0): [x] for link, x in zip(input_links, inputs, strict=True)}

        def with_tensors(value: Any) -> Any:
            """Return nested lists and dictionaries with each link replaced by its tensor."""
            if isinstance(value, Link):
                return results[call_of[value]][value.result]
            if isinstance(value, dict):
                return {key: with_tensors(item) for key, item in value.items()}
            if isinstance(value, list):
                return [with_tensors(item) for item in value]
            return value

        def is_ready(key: CallKey) -> bool:
            return all(call_of[link] in results for link in calls[key].links())

        # Layers are listed in order, but a shared layer's later calls must wait for their inputs.
        waiting: list[CallKey] = []
        for key in calls:
            waiting.append(key)
            while ready := next(filter(is_ready, waiting), None):
                layer, arguments, keywords = calls[ready]
                results[ready] = self._add_call(
                    layer, path, with_tensors(arguments), with_tensors(keywords), training
                )
                waiting.remove(ready)
        return [with_tensors(link) for link in output_links]

    def _add_call(
        self,
        layer: Entry,
        model_path: LayerPath,
        arguments: list[Any],
        keywords: dict[str, Any],
        training: bool,
    ) -> list[Tensor]:
        """Translate one call of a layer or of an inner model, and return its results."""
        name = name_of(layer)
        path = (*model_path, name)
        recorded_mode = keywords.pop("training", None)
        # From 3.0 to 3.15, Keras records a mode for most calls, but `predict` overrides all of them.
        is_overridden = (3, 0) <= self._graph.version < (3, 16)
        if recorded_mode is not None and not is_overridden:
            training = bool(recorded_mode)
        if is_model(layer):
            results = self.add_model(layer, path, _as_list(arguments[0]), training)
            self.groups.setdefault(name, results[0].name)
        else:
            results = self._add_layer(layer, path, arguments, keywords, training)
        self.groups.setdefault("/".join(path), results[0].name)
        return results

    def _add_layer(
        self, layer: Entry, path: LayerPath, arguments: list[Any], keywords: dict[str, Any], training: bool
    ) -> list[Tensor]:
        limits.check("the number of layers", len(self.layers), MAX_CALLS)
        graph = self._graph
        kind = layers.kind_of(layer)
        first_node = len(graph.node_names)
        with about(f"the {kind} layer {path[-1]}"):
            settings, arguments = layers.settings_and_arguments(layer, arguments)
            call = Call(graph, settings | keywords, arguments, self._arrays_of(path), training)
            result = layers.LAYERS[kind](call)
            call.refuse_unread_settings()
        results = _as_list(result)
        if len(graph.node_names) == first_node:  # each layer needs a tensor of its own
            results = [graph.add("Identity", results[0])]
        for tensor in results:
            graph.declare(tensor)

        self._call_counts[path] += 1
        call_number = self._call_counts[path]
        name = self._claim_name(path[-1], call_number)
        parameters = call.parameters if call_number == 1 else 0  # a shared layer's weights count once
        self.layers.append(GraphLayer(name, kind, results[0].name, graph.node_names[first_node:], parameters))
        return results

    def _claim_name(self, layer_name: str, call_number: int) -> str:
        """Return a name that no other call has, such as `conv@2` for the second call of `conv`."""
        name = layer_name if call_number == 1 else f"{layer_name}@{call_number}"
        while name in self._taken_names:  # inner models may repeat a name
            name += f"_{len(self.layers)}"
        self._taken_names.add(name)
        return name

    def _arrays_of(self, path: LayerPath) -> list[Any]:
        if arrays := self._arrays.get(path):
            return arrays
        # A layer that two inner models share is saved only with the first.
        for other_path, arrays in self._arrays.items():
            if other_path[-1] == path[-1] and arrays:
                return arrays
        return []


def _as_list(tensors: Tensor | list[Tensor] | dict[str, Tensor]) -> list[Tensor]:
    if isinstance(tensors, Tensor):
        return [tensors]
    if isinstance(tensors, dict):
        return list(tensors.values())
    return list(tensors)
