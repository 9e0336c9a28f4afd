"""Describe a graph's layers as stages, with the shapes that one trial run gives them."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from convtool.channels import Placement
from convtool.graphs import costs, operators
from convtool.graphs.graph_input import GraphInput
from convtool.graphs.naming import GraphLayer
from convtool.graphs.outline import Node, Outline
from convtool.graphs.receptive_fields import receptive_fields
from convtool.graphs.runtime import Runtime
from convtool.graphs.windows import window_of
from convtool.layers.stage import Cost, ReceptiveField, Stage, input_stage, widest
from convtool.layers.window import Window
from convtool.terms import Pair, Shape

View = Callable[[str, np.ndarray, Pair], np.ndarray]
"""Gives a tensor as (C, H, W) or (K,), from its name, its values and the size of the picture."""


def measure(
    runtime: Runtime,
    graph_input: GraphInput,
    copies: int,
    view: View,
    layers: Sequence[GraphLayer],
    shape: Shape,
) -> list[Stage]:
    """Return a stage for each of these layers, for a picture of this shape, which is run `copies` times."""
    outline = runtime.outline
    nodes = outline.nodes_needed_for(layer.tensor for layer in layers)
    feed = {outline.input: graph_input.tensor(np.zeros(shape, np.float32))}
    shapes = runtime.shapes(_tensors_to_measure(outline, nodes, layers), feed)
    # An array whose type has no fields has a shape, but takes no memory.
    as_maps = {
        name: view(name, np.empty(sides, []), (shape[1], shape[2])).shape for name, sides in shapes.items()
    }
    as_maps[outline.input] = shape
    fields = receptive_fields(outline, nodes, shapes, as_maps)

    stage_of = {outline.input: input_stage(shape)}
    counted: set[str] = set()  # A parameter that several layers share counts only in the first.
    stages = []
    for layer in layers:
        members = [outline.producers[name] for name in layer.nodes]
        sources = [name for node in members for name in outline.image_inputs(node)]
        input_shape = next((as_maps[name] for name in sources if name in as_maps), shape)
        inputs = _input_stages(outline, members, stage_of)
        stage = Stage(
            layer.name,
            input_shape,
            as_maps[layer.tensor],
            tuple(dict.fromkeys(earlier.name for earlier in inputs)),
            _cost(outline, layer, shapes, counted, copies),
            fields.get(layer.tensor, ReceptiveField()),
            _window(members, shapes, input_shape, as_maps[layer.tensor]),
            operator=layer.operator,
        )
        stages.append(stage._replace(placement=_placement(stage, inputs)))
        stage_of |= dict.fromkeys([layer.tensor, *layer.nodes[-1:]], stages[-1])
    return stages


def _tensors_to_measure(outline: Outline, nodes: Sequence[Node], layers: Sequence[GraphLayer]) -> list[str]:
    names = [layer.tensor for layer in layers]
    for node in nodes:
        if node.operator not in operators.CONTAINERS and outline.image_inputs(node):
            names.append(node.outputs[0])
            if weights := costs.weights_of(node):
                names += [weights, node.inputs[0]]
    return list(dict.fromkeys(names))


def _input_stages(outline: Outline, members: Sequence[Node], stage_of: Mapping[str, Stage]) -> list[Stage]:
    """List the stages that a layer's nodes read. The list is empty if any of them is no stage."""
    inside = {name for node in members for name in node.outputs}
    stages = []
    for tensor in (name for node in members for name in outline.image_inputs(node) if name not in inside):
        while tensor not in stage_of:
            producer = outline.producers[tensor]
            if producer.operator not in operators.HELPERS:
                return []
            tensor = outline.image_inputs(producer)[0]
        stages.append(stage_of[tensor])
    return stages


def _cost(
    outline: Outline, layer: GraphLayer, shapes: Mapping[str, Shape], counted: set[str], batch: int
) -> Cost:
    members = [outline.producers[name] for name in layer.nodes]
    sizes = {name: size for node in members for name, size in costs.parameters_of(outline, node).items()}
    parameters = sum(size for name, size in sizes.items() if name not in counted)
    counted.update(sizes)
    work = [costs.work_of(outline, node, shapes) for node in members if node.outputs[0] in shapes]
    return Cost(
        parameters if layer.parameters is None else layer.parameters,
        max((cost.weights_per_filter for cost in work), default=0),
        sum(cost.multiply_adds for cost in work) // batch,
    )


def _window(
    members: Sequence[Node], shapes: Mapping[str, Shape], before: Shape, after: Shape
) -> Window | None:
    """Return the window of a layer that has just one, if that alone accounts for the size of its maps."""
    windowed = [node for node in members if node.operator in operators.WINDOWED]
    if len(windowed) != 1 or len(before) != 3:
        return None
    window = window_of(windowed[0], shapes, before[1:])
    return window if window and window.output_size(before[1:]) == after[1:] else None


def _placement(stage: Stage, inputs: Sequence[Stage]) -> Placement | None:
    """Return where a stage lies on the picture, if its window or the stages before it settle that."""
    places = {(earlier.placement, earlier.shape[1:]) for earlier in inputs}
    if len(places) != 1 or len(stage.shape) == 1:
        return None
    ((placement, size),) = places
    if placement is not None and stage.window and size == stage.input_shape[1:]:
        return placement.then(stage.window.placement())
    is_pointwise = size == stage.shape[1:] and stage.field == widest([earlier.field for earlier in inputs])
    return placement if is_pointwise else None
