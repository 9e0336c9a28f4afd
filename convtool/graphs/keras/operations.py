"""Translate merge layers, and the bare operations of `keras.ops` and TensorFlow in a Functional model."""

import math
from itertools import pairwise
from typing import Any

import numpy as np

from convtool.graphs.keras import activations, geometry
from convtool.graphs.keras.builder import Builder, Tensor
from convtool.graphs.keras.call import Call, Translator, unsupported
from convtool.graphs.keras.geometry import TO_THE_END
from convtool.graphs.keras.scaling import unit_length


def _take_argument(call: Call, position: int, *keys: str, default: Any = None) -> Any:
    """Take an argument that may be passed by position, or by any of these names."""
    if position < len(call.arguments):
        default = call.arguments[position]
    return call.take_any(*keys, default=default)


def _take_operands(call: Call) -> list[Any]:
    """Take a merge layer's list of tensors, or an operation's two values, of which one may be named."""
    first, *others = call.arguments
    if isinstance(first, list) and all(isinstance(item, Tensor) for item in first):
        rank = max(x.rank for x in first)
        return [_raise_rank(call.graph, x, rank) for x in first]
    if others:
        return [first, *others]
    return [first, call.take_any("y", "x2", "bias")]


def _raise_rank(graph: Builder, x: Tensor, rank: int) -> Tensor:
    """Add axes after the batch's, as Keras does to line up a tensor with others that have more."""
    if x.rank == rank:
        return x
    new_axes = range(1, 1 + rank - x.rank)
    return graph.add("Unsqueeze", x, graph.integers(new_axes), rank=rank)


def _elementwise(operator: str) -> Translator:
    """Make a translator that combines all the operands, two at a time."""

    def translate(call: Call) -> Tensor:
        call.require("data_format", "NHWC")
        first, *others = _take_operands(call)
        result: Tensor = first
        for operand in others:
            result = call.graph.add(operator, result, operand)
        return result

    return translate


def _concatenate(call: Call) -> Tensor:
    return call.graph.add("Concat", *call.inputs, axis=_take_argument(call, 1, "axis", default=-1))


def _stack(call: Call) -> Tensor:
    graph = call.graph
    axis = call.take("axis", 0)
    expanded = [graph.add("Unsqueeze", x, graph.integers([axis]), rank=x.rank + 1) for x in call.inputs]
    return graph.add("Concat", *expanded, axis=axis)


def _scaled_sum(call: Call) -> Tensor:
    x, residual = call.inputs
    return call.graph.add("Add", x, call.graph.add("Mul", residual, call.take("scale")))


def _reduction(operator: str) -> Translator:
    def translate(call: Call) -> Tensor:
        axes = np.ravel(_take_argument(call, 1, "axis", default=range(call.x.rank)))
        keepdims = bool(call.take("keepdims"))
        if not axes.size:  # ONNX would read an empty list as all the axes
            return call.x
        rank = call.x.rank if keepdims else call.x.rank - len(axes)
        return call.graph.add(operator, call.x, call.graph.integers(axes), keepdims=int(keepdims), rank=rank)

    return translate


def _take_required_axes(call: Call) -> np.ndarray:
    axis = _take_argument(call, 1, "axis")
    if axis is None:
        raise unsupported("axis", axis)
    return np.ravel(axis)


def _expand_dims(call: Call) -> Tensor:
    axes = _take_required_axes(call)
    return call.graph.add("Unsqueeze", call.x, call.graph.integers(axes), rank=call.x.rank + len(axes))


def _squeeze(call: Call) -> Tensor:
    axes = _take_required_axes(call)
    return call.graph.add("Squeeze", call.x, call.graph.integers(axes), rank=call.x.rank - len(axes))


def _transpose(call: Call) -> Tensor:
    order = _take_argument(call, 1, "perm", "axes")
    return call.graph.transpose(call.x, order or range(call.x.rank)[::-1])


def _l2_normalize(call: Call) -> Tensor:
    # Without an axis, TensorFlow scales the whole tensor to unit length.
    axes = np.ravel(call.take_any("axis", "dim", default=range(call.x.rank))).tolist()
    return unit_length(call.graph, call.x, axes, min_length=math.sqrt(call.take("epsilon", 1e-12)))


def _get_item(call: Call) -> Tensor:
    """Translate `x[key]`, where the key holds integers, slices, None and an ellipsis, as in NumPy."""
    graph, x = call.graph, call.x
    key = _take_argument(call, 1, "slice_spec", "key")
    indices = key if isinstance(key, list) else [key]
    axis = 0
    for index in _without_ellipsis(indices, x.rank):
        if isinstance(index, int):
            x = graph.add("Gather", x, graph.integers(index), axis=axis, rank=x.rank - 1)
            continue  # the next axis has moved into this one's place
        if index is None:
            x = graph.add("Unsqueeze", x, graph.integers([axis]), rank=x.rank + 1)
        elif not isinstance(index, slice):
            raise unsupported("index", index)
        elif index != slice(None):
            x = _slice(graph, x, axis, index)
        axis += 1
    return x


def _without_ellipsis(indices: list[Any], rank: int) -> list[Any]:
    """Replace the ellipsis by a whole slice for each axis that it stands for."""
    if Ellipsis not in indices:
        return indices
    position = indices.index(Ellipsis)
    before, after = indices[:position], indices[position + 1 :]
    indexed_axes = sum(index is not None for index in before + after)
    return before + [slice(None)] * (rank - indexed_axes) + after


def _slice(graph: Builder, x: Tensor, axis: int, index: slice) -> Tensor:
    step = index.step or 1
    start, stop = (0, TO_THE_END) if step > 0 else (-1, -TO_THE_END)
    if index.start is not None:
        start = index.start
    if index.stop is not None:
        stop = index.stop
    return graph.add("Slice", x, *(graph.integers([number]) for number in (start, stop, axis, step)))


def _split(call: Call) -> list[Tensor]:
    graph, x = call.graph, call.x
    axis = call.take("axis", 0)
    # TensorFlow takes the sizes of the parts, and Keras the indices between them. Either may be a count.
    sizes = call.take("num_or_size_splits")
    cuts = call.take("indices_or_sections")
    count = sizes or cuts
    if isinstance(count, int):
        length = graph.add("Gather", graph.add("Shape", x, rank=1), graph.integers([axis]))
        part_length = graph.add("Div", length, graph.integers(count))
        edges = [graph.add("Mul", part_length, graph.integers(index)) for index in range(count + 1)]
    elif sizes and -1 in sizes[:-1]:
        raise unsupported("num_or_size_splits", sizes)
    else:
        inner_edges = cuts or np.cumsum(sizes[:-1])
        edges = [graph.integers([edge]) for edge in (0, *inner_edges, TO_THE_END)]
    return [graph.add("Slice", x, start, stop, graph.integers([axis])) for start, stop in pairwise(edges)]


def _pad(call: Call) -> Tensor:
    widths = np.array(_take_argument(call, 1, "paddings", "pad_width"))
    mode = call.take("mode", "constant").lower()
    if mode not in ("constant", "reflect"):
        raise unsupported("mode", mode)
    # ONNX lists the padding before every axis, and then the padding after.
    pads = call.graph.integers(np.broadcast_to(widths, (call.x.rank, 2)).T.ravel())
    return call.graph.add("Pad", call.x, pads, call.take("constant_values", 0), mode=mode)


def _cast(call: Call) -> Tensor:
    dtype = call.take("dtype", "float32")
    if "float" not in str(dtype):
        raise unsupported("dtype", dtype)
    return call.x


def _clip(call: Call) -> Tensor:
    low = _take_argument(call, 1, "clip_value_min", "x_min")
    high = _take_argument(call, 2, "clip_value_max", "x_max")
    return call.graph.add("Clip", call.x, low, high)


def _resize(call: Call) -> Tensor:
    call.unread.setdefault("interpolation", call.take("method"))  # TensorFlow's name for the setting
    return geometry.resizing(call)


def _depth_to_space(call: Call) -> Tensor:
    block_size = call.take("block_size")
    return call.with_channels_first(lambda x: call.graph.add("DepthToSpace", x, blocksize=block_size))


def _gelu(call: Call) -> Tensor:
    return call.graph.add("Gelu", call.x, approximate="tanh" if call.take("approximate") else "none")


def _single_node(operator: str) -> Translator:
    return lambda call: call.graph.add(operator, call.x)


def _activation(name: str) -> Translator:
    return lambda call: activations.FUNCTIONS[name](call.graph, call.x)


# Each key lists the names of one operation: Keras's classes, then TensorFlow's functions and node types.
OPERATIONS: dict[str, Translator] = {
    "Add add add_n AddV2 bias_add BiasAdd": _elementwise("Add"),
    "Subtract subtract Sub": _elementwise("Sub"),
    "Multiply multiply Mul": _elementwise("Mul"),
    "Divide TrueDivide divide truediv RealDiv": _elementwise("Div"),
    "Power pow Pow": _elementwise("Pow"),
    "Maximum maximum": _elementwise("Max"),
    "Minimum minimum": _elementwise("Min"),
    "Average": lambda call: call.graph.add("Mean", *_take_operands(call)),
    "Concatenate concat": _concatenate,
    "Stack stack": _stack,
    "CustomScaleLayer Custom>CustomScaleLayer": _scaled_sum,  # of InceptionResNetV2, in keras.applications
    "Mean reduce_mean": _reduction("ReduceMean"),
    "Sum reduce_sum": _reduction("ReduceSum"),
    "Max Amax reduce_max": _reduction("ReduceMax"),
    "Min Amin reduce_min": _reduction("ReduceMin"),
    "ExpandDims expand_dims": _expand_dims,
    "Squeeze squeeze": _squeeze,
    "reshape": lambda call: call.graph.reshape(call.x, _take_argument(call, 1, "shape", "newshape")),
    "Transpose transpose": _transpose,
    "GetItem getitem": _get_item,
    "Split split": _split,
    "Pad pad": _pad,
    "Resize resize": _resize,
    "depth_to_space": _depth_to_space,
    "Cast cast convert_to_tensor identity StopGradient stop_gradient": _cast,
    "Clip clip_by_value": _clip,
    "l2_normalize": _l2_normalize,
    "Abs Absolute abs": _single_node("Abs"),
    "Negative negative": _single_node("Neg"),
    "Sqrt sqrt": _single_node("Sqrt"),
    "Exp exp": _single_node("Exp"),
    "Log log": _single_node("Log"),
    "Square square": lambda call: call.graph.add("Mul", call.x, call.x),
    "Relu relu": _activation("relu"),
    "Relu6 relu6": _activation("relu6"),
    "Sigmoid sigmoid": _activation("sigmoid"),
    "Tanh tanh": _activation("tanh"),
    "Silu silu swish": _activation("silu"),
    "Softplus softplus": _activation("softplus"),
    "HardSigmoid": _activation("hard_sigmoid"),
    "HardSilu": _activation("hard_silu"),
    "Gelu gelu": _gelu,
    "LeakyRelu leaky_relu": activations.with_alpha("LeakyRelu", "alpha", "negative_slope", default=0.2),
    "softmax": activations.softmax,
}
LAYERS = {name: translator for names, translator in OPERATIONS.items() for name in names.split()}
