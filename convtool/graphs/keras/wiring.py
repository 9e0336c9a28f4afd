"""Follow a model's layers from its input to its outputs, through inner models, and translate each call."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

from convtool import limits
from convtool.errors import ConvtoolError, about
from convtool.graphs.keras import layers
from convtool.graphs.keras.builder import USE_ONNX, Builder, Call, Tensor
from convtool.graphs.keras.entries import Entry, is_model, members, name_of, plain
from convtool.graphs.keras.weights import Path, Weights
from convtool.graphs.model import GraphModel
from convtool.graphs.naming import GraphLayer, Naming
from convtool.onnx_format import writing
from convtool.onnx_format.data_types import DataType

INPUT = "the input"
INTEGER_TYPES = ("uint8", "int8", "uint16", "int16", "uint32", "int32", "int64")
MOST_CALLS = 20_000  # inner models that are each called twice double the count at every level


class Link(NamedTuple):
    """One result of one call of a layer."""

    layer: str
    call: int
    result: int


def translate(config: Entry, weights: Weights, version: str) -> GraphModel:
    if not is_model(model := plain(config)):
        raise ConvtoolError(
            f"it is a {model['class_name']}, a class whose code is not in the file; {USE_ONNX}"
        )
    entries = list(_all_layers(model))
    for entry in entries:
        if entry["class_name"] != "InputLayer":
            layers.kind_of(entry)
    formats = [each["config"]["data_format"] for each in entries if each["config"].get("data_format")]
    graph = Builder(version, "NCHW" if formats[:1] == ["channels_first"] else "NHWC")
    sides, dtype = _input_of(model)
    image = graph.add("Cast", Tensor(INPUT, len(sides)), to=DataType.FLOAT)
    walk = _Walk(graph, weights.by_layer(model))
    outputs = walk.through(model, (), [graph.declare(image)], training=False)
    content = graph.finish(writing.value(INPUT, dtype, [1, *sides[1:]]), outputs)
    return GraphModel(content, Naming(walk.layers, walk.groups), graph.layout)


def _all_layers(model: Entry) -> Iterator[Entry]:
    for layer in members(model):
        yield from _all_layers(layer) if is_model(layer) else [layer]


def _input_of(model: Entry) -> tuple[list[Any], str]:
    """Its sides and type, from the first layer or from how the model was built."""
    config = model["config"] if isinstance(model["config"], dict) else {}
    if len(inputs := _links(config.get("input_layers", []))) > 1:
        raise ConvtoolError(f"it has {len(inputs)} inputs; convtool runs models that take one image")
    first = next(_all_layers(model))["config"]
    shapes = first.get("batch_shape"), first.get("batch_input_shape"), config.get("build_input_shape")
    shape = next(filter(None, [*shapes, (model.get("build_config") or {}).get("input_shape")]), [None] * 4)
    return shape, first["dtype"] if first.get("dtype") in INTEGER_TYPES else "float32"


class _Walk:
    def __init__(self, graph: Builder, arrays: dict[Path, list[Any]]) -> None:
        self.graph, self._arrays = graph, arrays
        self.layers: list[GraphLayer] = []
        self.groups: dict[str, str] = {}
        self._taken: set[str] = set()
        self._calls: Counter[object] = Counter()

    def through(self, model: Entry, path: Path, inputs: list[Tensor], training: bool) -> list[Tensor]:
        """Translate a model's layers. `training` is the mode of those whose own call names none."""
        if model["class_name"] != "Sequential":
            return self._through_functional(model, path, inputs, training)
        for layer in members(model):
            if layer["class_name"] != "InputLayer":
                inputs = self._call(layer, path, [inputs[0] if len(inputs) == 1 else inputs], {}, training)
        return inputs

    def _through_functional(
        self, model: Entry, path: Path, inputs: list[Tensor], training: bool
    ) -> list[Tensor]:
        calls = {
            (name_of(layer), index): (layer, *_arguments(node))
            for layer in members(model)
            for index, node in enumerate(layer["inbound_nodes"])
        }
        outputs = _links(model["config"]["output_layers"])
        places = _call_places([*outputs, *_links([each[1:] for each in calls.values()])], calls)
        starts = _links(model["config"]["input_layers"])
        done = {(link.layer, 0): [x] for link, x in zip(starts, inputs, strict=True)}

        def filled(value: Any) -> Any:
            if isinstance(value, Link):
                return done[places[value]][value.result]
            if isinstance(value, dict):
                return {key: filled(each) for key, each in value.items()}
            return list(map(filled, value)) if isinstance(value, list) else value

        # Layers are listed in order, but a shared layer's later calls must wait for their inputs.
        waiting: list[tuple[str, int]] = []
        for key in calls:
            waiting.append(key)
            while ready := [
                each for each in waiting if all(places[link] in done for link in _links(calls[each][1:]))
            ]:
                layer, arguments, keywords = calls[ready[0]]
                done[ready[0]] = self._call(layer, path, filled(arguments), filled(keywords), training)
                waiting.remove(ready[0])
        return list(map(filled, outputs))

    def _call(
        self, layer: Entry, outer: Path, arguments: list[Any], keywords: dict[str, Any], training: bool
    ) -> list[Tensor]:
        path = (*outer, name_of(layer))
        # From 3.0 to 3.15, Keras records a mode for most calls, but `predict` overrides all of them.
        recorded = keywords.pop("training", None)
        if recorded is not None and not (3, 0) <= self.graph.version < (3, 16):
            training = bool(recorded)
        if is_model(layer):
            given = arguments[0]
            inputs = (
                [given]
                if isinstance(given, Tensor)
                else list(given.values() if isinstance(given, dict) else given)
            )
            results = self.through(layer, path, inputs, training)
            self.groups.setdefault(path[-1], results[0].name)
        else:
            results = self._translate(layer, path, arguments, keywords, training)
        self.groups.setdefault("/".join(path), results[0].name)
        return results

    def _translate(
        self, layer: Entry, path: Path, arguments: list[Any], keywords: dict[str, Any], training: bool
    ) -> list[Tensor]:
        limits.check("the number of layers", len(self.layers), MOST_CALLS)
        kind, nodes, name = layers.kind_of(layer), self.graph.nodes, path[-1]
        first, arrays = len(nodes), self._arrays.get(path) or self._shared_arrays(name)
        with about(f"the {kind} layer {name}"):
            settings, arguments = layers.settings_and_arguments(layer, arguments)
            call = Call(self.graph, settings | keywords, arguments, arrays, training)
            result = layers.LAYERS[kind](call)
            call.finish()
        results = [result] if isinstance(result, Tensor) else result
        if len(nodes) == first:  # so that each layer has a tensor of its own
            results = [self.graph.add("Identity", results[0])]
        self._calls[path] += 1
        if self._calls[path] > 1:
            name += f"@{self._calls[path]}"
        while name in self._taken:  # inner models may repeat a name
            name += f"_{len(self.layers)}"
        self._taken.add(name)
        own = list(islice(reversed(nodes), len(nodes) - first))[::-1]
        self.layers.append(
            GraphLayer(name, kind, results[0].name, own, call.parameters * (self._calls[path] == 1))
        )
        return list(map(self.graph.declare, results))

    def _shared_arrays(self, name: str) -> list[Any]:
        """A layer that two inner models share is saved only with the first."""
        return next((arrays for path, arrays in self._arrays.items() if path[-1] == name and arrays), [])


def _arguments(node: Any) -> tuple[list[Any], dict[str, Any]]:
    """What a layer was called with, by position and by name, with a `Link` for each tensor."""
    if isinstance(node, dict) and "args" in node:  # Keras 3
        return _linked(node["args"]), _linked(node["kwargs"])
    # Keras 2 gives each tensor as [layer, call, result, keywords], in a list except for an operation.
    items = list(node.values()) if isinstance(node, dict) else [node] if isinstance(node[0], str) else node
    tensors = [item[2] if item[0] == "_CONSTANT_VALUE" else Link(*item[:3]) for item in items]
    return [tensors[0] if len(tensors) == 1 else tensors], _linked(items[0][3]) if len(items[0]) > 3 else {}


def _linked(value: Any) -> Any:
    if isinstance(value, dict):
        if value.get("class_name") == "__keras_tensor__":
            return Link(*value["config"]["keras_history"])
        return {key: _linked(each) for key, each in value.items()}
    if not isinstance(value, list):
        return value
    return Link(*value) if list(map(type, value)) == [str, int, int] else list(map(_linked, value))


def _links(value: Any) -> list[Link]:
    if isinstance(value := _linked(value), Link):
        return [value]
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple) else ()
    return [link for each in inner for link in _links(each)]


def _call_places(links: list[Link], calls: dict[tuple[str, int], Any]) -> dict[Link, tuple[str, int]]:
    """The call that each link means. Versions start counting an inner model's calls at 0, at 1, or later."""
    numbers = defaultdict(set)
    for link in links:
        numbers[link.layer].add(link.call)
    return {
        link: (link.layer, sorted(numbers[link.layer]).index(link.call) if (link.layer, 1) in calls else 0)
        for link in links
    }
