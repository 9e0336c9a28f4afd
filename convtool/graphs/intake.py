"""How a graph takes an image: the order of its axes, its size, and the range of its pixels."""

import math

import numpy as np

from convtool import limits
from convtool.errors import ConvtoolError
from convtool.graphs import operators
from convtool.graphs.outline import Node, Outline
from convtool.graphs.pixel_range import expects_bytes
from convtool.graphs.preparation import Preparation
from convtool.graphs.runtime import Runtime
from convtool.terms import Shape, dimensions

CHANNEL_COUNTS = (1, 3, 4)
TRIAL_SIZE = (224, 224)  # for a trial run of a graph that fixes no size
MOST_TRIAL_VALUES = 1 << 28  # a trial run comes before the limit on an image's size is applied
POINTWISE = operators.ARITHMETIC | operators.CONVERTING | operators.QUANTIZING
KEEPING_AXES = POINTWISE | {"Pad", "Resize"}
KEEPING_ORDER = POINTWISE | operators.RESHAPING | {"Clip", "BatchNormalization", "Flatten"}

Sides = list[int | None]
"""The shape of a tensor, with None for a side that is free."""


class Intake:
    def __init__(self, runtime: Runtime, layout: str | None = None) -> None:
        """`layout` is the order of axes that a translated Keras model uses in its layers."""
        outline = runtime.outline
        declared = outline.declared(outline.input)
        if declared.dtype is None:
            raise ConvtoolError("its input is not an array of numbers")
        self.dtype, self._sides = np.dtype(declared.dtype), declared.sides or [None] * 4
        may_be_flat = all(side == 1 for side in self._sides[1:-1])  # as (K,), (N, K) and (N, 1, K) are
        reshaped = _unflattened(runtime, self._sides, self.dtype) if may_be_flat else None
        self._is_reshaped = reshaped is not None
        self.is_flat = not reshaped and len(self._sides) == 2 and self._sides[0] in (None, 1)
        """Whether it takes a vector, and says nothing of the image that the vector holds."""
        if self.is_flat:
            self.order = layout or ("NCHW" if outline.producer == "pytorch" else "NHWC")
            given = {"N": 1, **_square(self._sides[1] or 0)}
        else:
            image, sides = reshaped or (outline.input, self._sides)
            self.order = _order(sides, _layout(outline, image, sides, layout))
            given = dict(zip(self.order, sides, strict=True))
        self.batch = given.get("N") or 1
        """A graph may insist on several images at once."""
        height, width = given["H"], given["W"]
        self.preparation = Preparation(
            channels=given.get("C", 1) or _channels_in_use(outline),
            size=(height, width) if height and width else None,
        )
        if self.dtype.kind in "iu":
            # Wider integers than 16 bits hold bytes, as they do in TensorFlow's detectors.
            span = np.iinfo(self.dtype if self.dtype.itemsize <= 2 else np.dtype("u1"))
            shift = ((-float(span.min),), (1.0,)) if span.min else None
            self.preparation = self.preparation._replace(white=span.max - span.min, normalize=shift)
        elif expects_bytes(runtime, self._uniform):
            self.preparation = self.preparation._replace(white=255)

    def _uniform(self, level: float) -> np.ndarray:
        """Make an input in which every pixel has this value."""
        if self.is_flat and self._sides[1]:
            return _trial((1, self._sides[1]), level, self.dtype)
        shape = (self.preparation.channels or 3, *(self.preparation.size or TRIAL_SIZE))
        return self.tensor(_trial(shape, level, self.dtype))

    def check(self, shape: Shape) -> None:
        if self.is_flat and math.prod(shape) != (self._sides[1] or math.prod(shape)):
            raise ConvtoolError(
                f"the model takes {self._sides[1]} values, but the input is {dimensions(shape)}"
            )
        wanted = (self.preparation.channels or shape[0], *(self.preparation.size or shape[1:]))
        if shape != wanted and not self.is_flat:
            raise ConvtoolError(f"the model takes {dimensions(wanted)}, but the input is {dimensions(shape)}")

    def tensor(self, image: np.ndarray) -> np.ndarray:
        """One (C, H, W) image as the graph takes it."""
        batch = np.broadcast_to(image, (self.batch, *image.shape))
        axes = ["NCHW".index(axis) for axis in self.order]
        absent = [axis for axis in range(4) if axis not in axes]
        values = batch.transpose(absent + axes)[(0,) * len(absent)]
        if self.dtype.kind in "iu":
            values = np.rint(values).clip(np.iinfo(self.dtype).min, np.iinfo(self.dtype).max)
        if self.is_flat or self._is_reshaped:
            values = values.reshape(*(side or 1 for side in self._sides[:-1]), -1)
        return np.ascontiguousarray(values, self.dtype)


def _trial(shape: Shape, level: float, dtype: np.dtype) -> np.ndarray:
    """Make an array of one value, for a trial run."""
    limits.check("the number of values in its input", math.prod(shape), MOST_TRIAL_VALUES)
    return np.full(shape, level, dtype)


def _square(count: int) -> dict[str, int | None]:
    """The grey or colour square that has this many values."""
    for channels in (1, 3):
        if (side := math.isqrt(count // channels)) and channels * side * side == count:
            return {"C": channels, "H": side, "W": side}
    return dict.fromkeys("CHW")


def _order(sides: Sides, layout: str | None) -> str:
    if len(sides) == 4:
        return layout or ("NHWC" if sides[1] not in (1, 3) and sides[3] in CHANNEL_COUNTS else "NCHW")
    if len(sides) == 3:
        return "HWC" if sides[2] in CHANNEL_COUNTS else "CHW" if sides[0] == 3 else "NHW"
    if len(sides) == 2:
        return "HW"
    raise ConvtoolError(f"its input has shape {tuple(sides)}, which is not an image's")


def _layout(outline: Outline, image: str, sides: Sides, usual: str | None) -> str | None:
    """Choose between the layout that the graph's use of an image shows, and a Keras model's usual one."""
    # A Permute layer may stand between the input and the layers that have the usual layout.
    if usual and len(sides) == 4 and sides[usual.index("C")] in CHANNEL_COUNTS:
        return usual
    return _layout_in_use(outline, image) or usual


def _layout_in_use(outline: Outline, image: str) -> str | None:
    """Find which of an image's axes the graph moves to second place, where convolutions want channels."""
    axes = {image: [0, 1, 2, 3]}
    for node in outline.flow:
        before = next((axes[name] for name in node.inputs if name in axes), None)
        if before is None:
            continue
        if node.operator == "Transpose" and sorted(node.integers("perm")) == [0, 1, 2, 3]:
            axes[node.outputs[0]] = [before[axis] for axis in node.integers("perm")]
        elif node.operator in KEEPING_AXES:
            axes.update(dict.fromkeys(node.outputs, before))
        elif node.operator in operators.CHANNELS_FIRST or before == [0, 3, 1, 2]:
            return {1: "NCHW", 3: "NHWC"}.get(before[1])
    return "NHWC" if [0, 3, 1, 2] in axes.values() else None


def _unflattened(runtime: Runtime, sides: Sides, dtype: np.dtype) -> tuple[str, Sides] | None:
    """Find the tensor in which the graph has reshaped its flat input to an image, and that tensor's sides."""
    outline = runtime.outline
    latest, reshapes = outline.input, []
    for node in outline.flow:
        if latest in node.inputs:
            if node.operator not in KEEPING_ORDER:
                break
            latest = node.outputs[0]
            reshapes += [node] if node.operator in operators.RESHAPING else []
    if not reshapes or not (length := sides[-1] or _length_for(runtime, reshapes[0])):
        return None
    # The new shape may be computed or hold a -1, so the runtime is asked for it.
    batch, name = [side or 1 for side in sides[:-1]], reshapes[-1].outputs[0]
    shape = runtime.shapes([name], {outline.input: _trial((*batch, length), 0, dtype)})[name]
    return (name, list(shape)) if _is_image(shape) else None


def _is_image(shape: Shape) -> bool:
    """Tell an image's shape from that of a signal for a 1-D convolution, or of a list of patches."""
    if len(shape) not in (3, 4):
        return False
    order = _order(list(shape), None)
    height, width = (shape[order.index(axis)] for axis in "HW")
    is_regrouped_square = order == "NHW" and height != width and _square(height * width)["C"] is not None
    return min(height, width) > 1 and not is_regrouped_square


def _length_for(runtime: Runtime, node: Node) -> int | None:
    """The number of values in one image, if this node is a Reshape that stores the image's sides."""
    if node.operator != "Reshape" or runtime.outline.input in _reads(runtime.outline, node.inputs[1]):
        return None
    _, *sides = runtime.constants([node.inputs[1]])[0].tolist()
    return math.prod(sides) if sides and min(sides) > 0 else None


def _reads(outline: Outline, name: str) -> set[str]:
    return {each for node in outline.behind([name]) for each in node.reads}


def _channels_in_use(outline: Outline) -> int | None:
    first = next((node for node in outline.flow if node.operator not in KEEPING_AXES | {"Transpose"}), None)
    if first is None or first.operator != "Conv" or len(shape := outline.stored_shape(first.inputs[1])) != 4:
        return None
    return shape[1] * (first.integer("group") or 1)
