"""What an ONNX file from `convtool export` records of its graph. docs/export.md gives the format."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from convtool import grammar
from convtool.errors import ConvtoolError, about
from convtool.graphs.naming import GraphLayer, Naming
from convtool.graphs.outline import Node, Outline
from convtool.onnx_format import writing
from convtool.onnx_format.builder import PREFIX, GraphBuilder
from convtool.onnx_format.fields import AttributeProto, GraphProto, ModelProto

VERSION = 1
RECORD_KEY = "convtool"

# A graph that takes only one image is put in a loop over the batch. After the builder's prefix, these are the
# names in that loop.
LOOP_SCOPE, PICKING_SCOPE = "loop", "picking"
ONE_IMAGE, ONE_RESULT = f"{PICKING_SCOPE}/image", "result"

Record = dict[str, Any]
Sides = Sequence[int | str | None]


def read_record(metadata: Mapping[str, str]) -> Record | None:
    """Return the record of a file that convtool exported, or None for any other file."""
    if RECORD_KEY not in metadata:
        return None
    record: Record = json.loads(metadata[RECORD_KEY])
    with about("version"):
        version = grammar.whole(repr(record["version"]))
    if version > VERSION:
        raise ConvtoolError(f"this model is in format {version}, from a newer convtool; upgrade to read it")
    return record


def naming_record(naming: Naming, layout: str | None) -> Record:
    """Write the names of the stages, and the order of the axes in a translated Keras model."""
    return {
        "stages": [layer._asdict() for layer in naming.layers],
        "modules": naming.groups,
        "layout": layout,
    }


def read_copies(record: Record) -> int:
    """Return how many times the graph repeats an image, to fill the fixed batch of an imported model."""
    with about("copies"):
        return grammar.whole(repr(record["copies"]))


def read_naming(record: Record, outline: Outline) -> tuple[Naming | None, str | None]:
    """Undo `naming_record`. If another tool has since rewritten the graph, the record no longer holds."""
    layers = [
        GraphLayer(
            str(stage["name"]),
            str(stage["operator"]),
            stage["tensor"],
            stage["nodes"],
            int(stage["parameters"]),
        )
        for stage in record["stages"]
    ]
    modules = dict(record["modules"])
    tensors = {*modules.values(), *(name for layer in layers for name in (layer.tensor, *layer.nodes))}
    if not layers or not tensors <= outline.producers.keys():
        return None, None
    layout = record["layout"] and grammar.one_of("layout", ("NCHW", "NHWC"))(record["layout"])
    return Naming(layers, modules), layout or None


class Signature(NamedTuple):
    """The names and the sides of a graph's one input and one output. Both are float32."""

    input_name: str
    input_sides: Sides
    output_name: str
    output_sides: Sides


def whole_graph(builder: GraphBuilder, result: str, signature: Signature) -> bytes:
    """Encode a graph whose output is the builder's tensor `result`."""
    return writing.graph(
        *builder.contents({signature.output_name: result}),
        [writing.value(signature.input_name, np.float32, signature.input_sides)],
        [writing.value(signature.output_name, np.float32, signature.output_sides)],
    )


def graph_in_loop(builder: GraphBuilder, result: str, signature: Signature) -> bytes:
    """Encode a graph that takes each image of a batch through the builder's nodes, as `ONE_IMAGE`."""
    # A loop's body takes an index, a condition and, before opset 11, at least one value to carry along.
    picking = GraphBuilder(builder.opset, prefix=builder.prefix)
    picking.scope = PICKING_SCOPE
    index, condition, carried = (
        f"{builder.prefix}{PICKING_SCOPE}/{name}" for name in ("index", "condition", "carried")
    )
    picked = picking.over_axes("Unsqueeze", picking.add("Gather", signature.input_name, index), [0])
    first_nodes, first_tensors = picking.contents(
        {builder.prefix + ONE_IMAGE: picked, f"{condition} after": condition, f"{carried} after": carried}
    )
    nodes, tensors = builder.contents({builder.prefix + ONE_RESULT: result})
    body = writing.graph(
        first_nodes + nodes,
        first_tensors + tensors,
        [
            writing.value(index, np.int64, []),
            writing.value(condition, bool, []),
            writing.value(carried, np.int64, []),
        ],
        [
            writing.value(f"{condition} after", bool, []),
            writing.value(f"{carried} after", np.int64, []),
            writing.value(builder.prefix + ONE_RESULT, np.float32, [1, *signature.output_sides[1:]]),
        ],
    )

    outer = GraphBuilder(builder.opset, prefix=builder.prefix)
    outer.scope = LOOP_SCOPE
    count = outer.add("Gather", outer.add("Shape", signature.input_name), 0)
    unused, results = (f"{builder.prefix}{LOOP_SCOPE}/{name}" for name in ("carried", "results"))
    outer.insert(
        [writing.node("Loop", [count, "", count], [unused, results], body=body)], [count], {}, results
    )
    return whole_graph(outer, outer.over_axes("Squeeze", results, [1]), signature)


def without_loop(outline: Outline) -> bytes | None:
    """Undo `graph_in_loop`, so that the stages inside can be reached. Return None if it has no such loop."""
    loops = [node for node in outline.nodes if node.operator == "Loop" and node.name.startswith(PREFIX)]
    if not loops:
        return None
    prefix = loops[0].name.partition(f"{LOOP_SCOPE}/")[0]
    body = loops[0].attributes["body"].message(AttributeProto.g)
    nodes = [Node(message) for message in body.messages(GraphProto.node)]
    picking = f"{prefix}{PICKING_SCOPE}/"
    image_sides = outline.declared(outline.input).sides
    graph = body.replaced(
        {
            GraphProto.node: [node.message.data for node in nodes if not node.name.startswith(picking)],
            GraphProto.input: writing.value(prefix + ONE_IMAGE, np.float32, [1, *image_sides[1:]]),
            GraphProto.output: body.spans(GraphProto.output)[-1:],
        }
    )
    return outline.model.replaced({ModelProto.graph: graph})
