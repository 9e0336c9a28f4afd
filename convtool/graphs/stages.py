"""A graph's layers as stages, with the shapes that one trial run gives them."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from convtool.graphs import costs, operators
from convtool.graphs.intake import Intake
from convtool.graphs.naming import GraphLayer
from convtool.graphs.runtime import Runtime
from convtool.layers.layer import Cost
from convtool.network.model import Field, Stage
from convtool.terms import Pair, Shape

View = Callable[[str, np.ndarray, Pair], np.ndarray]


def measure(
    runtime: Runtime, intake: Intake, view: View, layers: Sequence[GraphLayer], shape: Shape
) -> Iterator[Stage]:
    outline = runtime.outline
    nodes = outline.behind(layer.tensor for layer in layers)
    flow = [node for node in nodes if node.operator not in operators.LISTING and outline.sources(node)]
    names = [name for node in flow for name in (node.outputs[0], costs.weights_of(node)) if name]
    names = list(
        dict.fromkeys(
            [*names, *(name for node in flow for name in node.inputs[:1] if costs.weights_of(node))]
        )
    )
    names += [layer.tensor for layer in layers if layer.tensor not in names]
    shapes = runtime.shapes(names, {outline.input: intake.tensor(np.zeros(shape, np.float32))})
    # Arrays of a type with no fields have a shape, and take no memory.
    ours = {name: view(name, np.empty(each, []), (shape[1], shape[2])).shape for name, each in shapes.items()}
    ours[outline.input] = shape
    fields = costs.fields(outline, nodes, shapes, ours)
    counted: set[str] = set()
    for layer in layers:
        own = [outline.makers[name] for name in layer.nodes]
        learned = {name: count for node in own for name, count in costs.learned(outline, node).items()}
        parameters = sum(count for name, count in learned.items() if name not in counted)
        counted |= learned.keys()
        work = [costs.work(outline, node, shapes) for node in own if node.outputs[0] in shapes]
        cost = Cost(
            parameters if layer.parameters is None else layer.parameters,
            max((each.weights_per_filter for each in work), default=0),
            sum(each.multiply_adds for each in work) // intake.batch,
        )
        before = next((ours[name] for node in own for name in outline.sources(node) if name in ours), shape)
        field = fields.get(layer.tensor, Field())
        yield Stage(layer.name, before, ours[layer.tensor], cost, field, operator=layer.operator)
