"""Work out what the axes of a graph's input mean, since an ONNX file does not say.

An order of axes is a string such as `NHWC`, for the batch, the height, the width and the channels.
"""

import math

from convtool.errors import ConvtoolError
from convtool.graphs import operators
from convtool.graphs.outline import Outline
from convtool.terms import Shape

CHANNEL_COUNTS = (1, 3, 4)
POINTWISE = operators.ARITHMETIC | operators.CONVERTING | operators.QUANTIZING
KEEPING_AXES = POINTWISE | {"Pad", "Resize"}
UNMOVED = [0, 1, 2, 3]
NHWC_TO_NCHW = [0, 3, 1, 2]

Sides = list[int | None]
"""The shape of a tensor, with None for a side that is free."""


def axis_order(outline: Outline, image: str, sides: Sides, keras_layout: str | None) -> str:
    """Return the order of the axes of `image`, which is the name of a tensor with these sides."""
    if len(sides) != 4:
        return _order_by_shape(sides)
    # The sides must agree, since a Permute may stand between the input and the layers with that layout.
    if keras_layout and sides[keras_layout.index("C")] in CHANNEL_COUNTS:
        return keras_layout
    return _order_in_use(outline, image) or keras_layout or _order_by_shape(sides)


def _order_by_shape(sides: Sides) -> str:
    """Guess the order from the sides that could be a number of channels."""
    if len(sides) == 4:
        return "NHWC" if sides[1] not in (1, 3) and sides[3] in CHANNEL_COUNTS else "NCHW"
    if len(sides) == 3:
        if sides[2] in CHANNEL_COUNTS:
            return "HWC"
        return "CHW" if sides[0] == 3 else "NHW"
    if len(sides) == 2:
        return "HW"
    raise ConvtoolError(f"its input has shape {tuple(sides)}, which is not an image's")


def _order_in_use(outline: Outline, image: str) -> str | None:
    """Find which of an image's axes the graph moves to second place, where convolutions want channels."""
    permutations = {image: UNMOVED}  # for each tensor, the image's axis that each of its own came from
    for node in outline.image_nodes:
        axes = next((permutations[name] for name in node.inputs if name in permutations), None)
        if axes is None:
            continue
        if node.operator == "Transpose" and sorted(node.integers("perm")) == UNMOVED:
            permutations[node.outputs[0]] = [axes[axis] for axis in node.integers("perm")]
        elif node.operator in KEEPING_AXES:
            permutations.update(dict.fromkeys(node.outputs, axes))
        elif node.operator in operators.CHANNELS_FIRST or axes == NHWC_TO_NCHW:
            channel_axis = axes[1]
            return {1: "NCHW", 3: "NHWC"}.get(channel_axis)
    return "NHWC" if NHWC_TO_NCHW in permutations.values() else None


def channels_in_use(outline: Outline) -> int | None:
    """Return the number of channels that the graph's first layer takes, if that is a 2-D convolution."""
    skipped = KEEPING_AXES | {"Transpose"}
    first = next((node for node in outline.image_nodes if node.operator not in skipped), None)
    if first is None or first.operator != "Conv":
        return None
    weights_shape = outline.stored_shape(first.inputs[1])
    if len(weights_shape) != 4:
        return None
    return weights_shape[1] * (first.integer("group") or 1)


def square_image(value_count: int) -> dict[str, int | None]:
    """Return C, H and W of the grey or colour square with this many values, or None for each if none has."""
    for channels in (1, 3):
        side = math.isqrt(value_count // channels)
        if side and channels * side * side == value_count:
            return {"C": channels, "H": side, "W": side}
    return dict.fromkeys("CHW")


def is_image_shape(shape: Shape) -> bool:
    """Tell an image's shape from that of a signal for a 1-D convolution, or of a list of patches."""
    if len(shape) not in (3, 4):
        return False
    order = _order_by_shape(list(shape))
    height = shape[order.index("H")]
    width = shape[order.index("W")]
    could_be_square = square_image(height * width)["C"] is not None
    is_regrouped_square = order == "NHW" and height != width and could_be_square
    return min(height, width) > 1 and not is_regrouped_square
