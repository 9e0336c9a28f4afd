"""How a graph takes an image: the order of its axes, its size, and the range of its pixels."""

import math

import numpy as np

from convtool.errors import ConvtoolError
from convtool.models.graphs import operators
from convtool.models.graphs.outline import Outline
from convtool.models.preparation import Preparation
from convtool.terms import Shape, dimensions

CHANNEL_COUNTS = (1, 3, 4)
ARITHMETIC = {"Add", "Sub", "Mul", "Div"}
KEEPING_AXES = ARITHMETIC | operators.CONVERTING | operators.QUANTIZING | {"Pad", "Resize"}
KEEPING_RANGE = operators.HELPERS | {"Flatten", "Pad", "Resize", "Slice", "Split", "Gather", "Concat"}
LARGE = 20  # to divide by more than this, or to subtract it, makes no sense for pixels from 0 to 1


class Intake:
    def __init__(self, outline: Outline, layout: str | None = None) -> None:
        declared = outline.declared(outline.input)
        if declared.dtype is None:
            raise ConvtoolError("its input is not an array of numbers")
        self.dtype, self._sides = np.dtype(declared.dtype), declared.sides or [None] * 4
        self.is_flat = len(self._sides) == 2 and self._sides[0] in (None, 1)
        if self.is_flat:
            self.order = layout or ("NCHW" if outline.producer == "pytorch" else "NHWC")
            given = {"N": 1, **_square(self._sides[1] or 0)}
        else:
            self.order = _order(self._sides, layout or _layout_in_use(outline))
            given = dict(zip(self.order, self._sides, strict=True))
        self.batch = given.get("N") or 1
        """A graph may insist on several images at once."""
        height, width = given["H"], given["W"]
        self.preparation = Preparation(
            channels=given.get("C", 1) or _channels_in_use(outline),
            size=(height, width) if height and width else None,
            white=255 if _expects_bytes(outline) else 1,
        )
        if self.dtype.kind in "iu":
            # Wider integers than 16 bits hold bytes, as they do in TensorFlow's detectors.
            span = np.iinfo(self.dtype if self.dtype.itemsize <= 2 else np.dtype("u1"))
            shift = ((-float(span.min),), (1.0,)) if span.min else None
            self.preparation = self.preparation._replace(white=span.max - span.min, normalize=shift)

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
        return np.ascontiguousarray(values.reshape(1, -1) if self.is_flat else values, self.dtype)


def _square(count: int) -> dict[str, int | None]:
    """The grey or colour square that has this many values."""
    for channels in (1, 3):
        if (side := math.isqrt(count // channels)) and channels * side * side == count:
            return {"C": channels, "H": side, "W": side}
    return dict.fromkeys("CHW")


def _order(sides: list[int | None], layout: str | None) -> str:
    if len(sides) == 4:
        return layout or ("NHWC" if sides[1] not in (1, 3) and sides[3] in CHANNEL_COUNTS else "NCHW")
    if len(sides) == 3:
        return "HWC" if sides[2] in CHANNEL_COUNTS else "CHW" if sides[0] == 3 else "NHW"
    if len(sides) == 2:
        return "HW"
    raise ConvtoolError(f"its input has shape {tuple(sides)}, which is not an image's")


def _layout_in_use(outline: Outline) -> str | None:
    """Convolutions want channels first, so a graph that takes them last must move them."""
    unmoved = {outline.input}
    for node in outline.flow:
        if unmoved.isdisjoint(node.inputs):
            continue
        if node.operator in operators.CHANNELS_FIRST:
            return "NCHW"
        if node.operator == "Transpose" and node.integers("perm") == [0, 3, 1, 2]:
            return "NHWC"
        if node.operator in KEEPING_AXES:
            unmoved.update(node.outputs)
    return None


def _channels_in_use(outline: Outline) -> int | None:
    first = next((node for node in outline.flow if node.operator not in KEEPING_AXES | {"Transpose"}), None)
    if first is None or first.operator != "Conv" or len(shape := outline.stored_shape(first.inputs[1])) != 4:
        return None
    return shape[1] * (first.integer("group") or 1)


def _expects_bytes(outline: Outline) -> bool:
    """Whether the first thing that it does to the pixels is to bring them down from 0 to 255."""
    node = next((node for node in outline.flow if node.operator not in KEEPING_RANGE), None)
    if node is None or node.operator not in ARITHMETIC:
        return False
    values = np.abs(np.concatenate([outline.few_floats(name) for name in node.inputs]))
    return bool(
        values.size and (values.max() < 1 / LARGE if node.operator == "Mul" else values.min() > LARGE)
    )
