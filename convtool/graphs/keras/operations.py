"""Merges, and the bare operations of `keras.ops` and TensorFlow that a Functional model may hold."""

import math
from functools import reduce
from typing import Any

import numpy as np

from convtool.graphs.keras import activations, geometry
from convtool.graphs.keras.builder import Call, Tensor, Translator, unsupported
from convtool.graphs.keras.scaling import unit_length


def _operands(call: Call) -> list[Any]:
    """A merge layer takes a list, and an operation two values, of which one may be named."""
    first, *others = call.arguments
    if isinstance(first, list) and all(isinstance(each, Tensor) for each in first):
        # Keras lines up tensors of fewer axes by adding some after the batch.
        graph, rank = call.graph, max(each.rank for each in first)
        return [
            graph.add("Unsqueeze", x, graph.integers(range(1, 1 + rank - x.rank)), rank=rank)
            if x.rank < rank
            else x
            for x in first
        ]
    return [first, *(others or [call.either("y", "x2", "bias")])]


def _joining(operator: str) -> Translator:
    def translate(call: Call) -> Tensor:
        call.take("data_format", "NHWC", ("NHWC",))
        joined: Tensor = reduce(lambda x, y: call.graph.add(operator, x, y), _operands(call))
        return joined

    return translate


def _argument(call: Call, position: int, *keys: str, default: Any = None) -> Any:
    given = call.arguments[position] if len(call.arguments) > position else default
    return call.either(*keys, default=given)


def _concatenate(call: Call) -> Tensor:
    return call.graph.add("Concat", *call.inputs, axis=_argument(call, 1, "axis", default=-1))


def _stack(call: Call) -> Tensor:
    graph, axis = call.graph, call.take("axis", 0)
    raised = [graph.add("Unsqueeze", x, graph.integers([axis]), rank=x.rank + 1) for x in call.inputs]
    return graph.add("Concat", *raised, axis=axis)


def _scaled_sum(call: Call) -> Tensor:
    x, residual = call.inputs
    return call.graph.add("Add", x, call.graph.add("Mul", residual, call.take("scale")))


def _reducing(operator: str) -> Translator:
    def translate(call: Call) -> Tensor:
        axes = np.ravel(_argument(call, 1, "axis", default=range(call.x.rank)))
        keep = bool(call.take("keepdims"))
        if not axes.size:  # ONNX would read an empty list as all the axes
            return call.x
        rank = call.x.rank - (0 if keep else len(axes))
        return call.graph.add(operator, call.x, call.graph.integers(axes), keepdims=int(keep), rank=rank)

    return translate


def _changing_rank(operator: str, sign: int) -> Translator:
    def translate(call: Call) -> Tensor:
        if (axis := _argument(call, 1, "axis")) is None:
            raise unsupported("axis", axis)
        axes = np.ravel(axis)
        return call.graph.add(
            operator, call.x, call.graph.integers(axes), rank=call.x.rank + sign * len(axes)
        )

    return translate


def _transpose(call: Call) -> Tensor:
    order = _argument(call, 1, "perm", "axes")
    return call.graph.transpose(call.x, order or range(call.x.rank)[::-1])


def _l2_normalize(call: Call) -> Tensor:
    """Without an axis, TensorFlow scales the whole tensor to unit length."""
    axes = np.ravel(call.either("axis", "dim", default=range(call.x.rank))).tolist()
    return unit_length(call.graph, call.x, axes, shortest=math.sqrt(call.take("epsilon", 1e-12)))


def _get_item(call: Call) -> Tensor:
    graph, x, key = call.graph, call.x, _argument(call, 1, "slice_spec", "key")
    items = list(key) if isinstance(key, list) else [key]
    if Ellipsis in items:
        at, named = items.index(Ellipsis), sum(item is not None for item in items) - 1
        items[at : at + 1] = [slice(None)] * (x.rank - named)
    axis = 0
    for item in items:
        if isinstance(item, int):
            x = graph.add("Gather", x, graph.integers(item), axis=axis, rank=x.rank - 1)
            continue
        if item is None:
            x = graph.add("Unsqueeze", x, graph.integers([axis]), rank=x.rank + 1)
        elif not isinstance(item, slice):
            raise unsupported("index", item)
        elif item != slice(None):
            step = item.step or 1
            first, last = (0, geometry.END) if step > 0 else (-1, -geometry.END)
            bounds = first if item.start is None else item.start, last if item.stop is None else item.stop
            x = graph.add("Slice", x, *(graph.integers([each]) for each in (*bounds, axis, step)))
        axis += 1
    return x


def _split(call: Call) -> list[Tensor]:
    graph, x, axis = call.graph, call.x, call.take("axis", 0)
    sizes, cuts = call.take("num_or_size_splits"), call.take("indices_or_sections")
    if isinstance(count := sizes or cuts, int):
        length = graph.add("Gather", graph.add("Shape", x, rank=1), graph.integers([axis]))
        step = graph.add("Div", length, graph.integers(count))
        edges = [graph.add("Mul", step, graph.integers(index)) for index in range(count + 1)]
    elif sizes and -1 in sizes[:-1]:
        raise unsupported("num_or_size_splits", sizes)
    else:
        edges = [graph.integers([edge]) for edge in (0, *(cuts or np.cumsum(sizes[:-1])), geometry.END)]
    return [
        graph.add("Slice", x, *edges[at : at + 2], graph.integers([axis])) for at in range(len(edges) - 1)
    ]


def _pad(call: Call) -> Tensor:
    pads, mode = np.array(_argument(call, 1, "paddings", "pad_width")), call.take("mode", "constant").lower()
    if mode not in ("constant", "reflect"):
        raise unsupported("mode", mode)
    pads = np.broadcast_to(pads, (call.x.rank, 2)).T.ravel()
    return call.graph.add(
        "Pad", call.x, call.graph.integers(pads), call.take("constant_values", 0), mode=mode
    )


def _cast(call: Call) -> Tensor:
    if "float" not in str(dtype := call.take("dtype", "float32")):
        raise unsupported("dtype", dtype)
    return call.x


def _clip(call: Call) -> Tensor:
    low, high = _argument(call, 1, "clip_value_min", "x_min"), _argument(call, 2, "clip_value_max", "x_max")
    return call.graph.add("Clip", call.x, low, high)


def _resize(call: Call) -> Tensor:
    call.left.setdefault("interpolation", call.take("method"))
    return geometry.resizing(call)


def _depth_to_space(call: Call) -> Tensor:
    graph, size = call.graph, call.take("block_size")
    return graph.with_channels_first(
        call.x, call.channel_axis(), lambda x: graph.add("DepthToSpace", x, blocksize=size)
    )


def _gelu(call: Call) -> Tensor:
    return call.graph.add("Gelu", call.x, approximate="tanh" if call.take("approximate") else "none")


def _leaky_relu(call: Call) -> Tensor:
    return call.graph.add(
        "LeakyRelu", call.x, alpha=float(call.either("alpha", "negative_slope", default=0.2))
    )


def _node(operator: str) -> Translator:
    return lambda call: call.graph.add(operator, call.x)


def _function(name: str) -> Translator:
    return lambda call: activations.FUNCTIONS[name](call.graph, call.x)


# Each row: Keras's classes, then TensorFlow's functions and node types.
ROWS: dict[str, Translator] = {
    "Add add add_n AddV2 bias_add BiasAdd": _joining("Add"),
    "Subtract subtract Sub": _joining("Sub"),
    "Multiply multiply Mul": _joining("Mul"),
    "Divide TrueDivide divide truediv RealDiv": _joining("Div"),
    "Power pow Pow": _joining("Pow"),
    "Maximum maximum": _joining("Max"),
    "Minimum minimum": _joining("Min"),
    "Average": lambda call: call.graph.add("Mean", *_operands(call)),
    "Concatenate concat": _concatenate,
    "Stack stack": _stack,
    "CustomScaleLayer Custom>CustomScaleLayer": _scaled_sum,  # of InceptionResNetV2, in keras.applications
    "Mean reduce_mean": _reducing("ReduceMean"),
    "Sum reduce_sum": _reducing("ReduceSum"),
    "Max Amax reduce_max": _reducing("ReduceMax"),
    "Min Amin reduce_min": _reducing("ReduceMin"),
    "ExpandDims expand_dims": _changing_rank("Unsqueeze", 1),
    "Squeeze squeeze": _changing_rank("Squeeze", -1),
    "reshape": lambda call: call.graph.reshape(call.x, _argument(call, 1, "shape", "newshape")),
    "Transpose transpose": _transpose,
    "GetItem getitem": _get_item,
    "Split split": _split,
    "Pad pad": _pad,
    "Resize resize": _resize,
    "depth_to_space": _depth_to_space,
    "Cast cast convert_to_tensor identity StopGradient stop_gradient": _cast,
    "Clip clip_by_value": _clip,
    "l2_normalize": _l2_normalize,
    "Abs Absolute abs": _node("Abs"),
    "Negative negative": _node("Neg"),
    "Sqrt sqrt": _node("Sqrt"),
    "Exp exp": _node("Exp"),
    "Log log": _node("Log"),
    "Square square": lambda call: call.graph.add("Mul", call.x, call.x),
    "Relu relu": _function("relu"),
    "Relu6 relu6": _function("relu6"),
    "Sigmoid sigmoid": _function("sigmoid"),
    "Tanh tanh": _function("tanh"),
    "Silu silu swish": _function("silu"),
    "Softplus softplus": _function("softplus"),
    "HardSigmoid": _function("hard_sigmoid"),
    "HardSilu": _function("hard_silu"),
    "Gelu gelu": _gelu,
    "LeakyRelu leaky_relu": _leaky_relu,
    "softmax": activations.softmax,
}
LAYERS = {name: translator for names, translator in ROWS.items() for name in names.split()}
