"""How a graph takes an image: the order of its axes, its size, and the range of its pixels."""

import math
from typing import NamedTuple

import numpy as np

from convtool import limits
from convtool.errors import ConvtoolError
from convtool.graphs import operators
from convtool.graphs.input_axes import (
    POINTWISE,
    Sides,
    axis_order,
    channels_in_use,
    is_image_shape,
    square_image,
)
from convtool.graphs.outline import Node, Outline
from convtool.graphs.pixel_range import expects_bytes
from convtool.graphs.preparation import Preparation
from convtool.graphs.runtime import Runtime
from convtool.terms import Shape, dimensions

TRIAL_SIZE = (224, 224)  # for a trial run of a graph that fixes no size
MAX_TRIAL_VALUES = 1 << 28  # a trial run comes before the limit on an image's size is applied
KEEPING_ORDER = POINTWISE | operators.RESHAPING | {"Clip", "BatchNormalization", "Flatten"}


class _ImageTensor(NamedTuple):
    """The first tensor that has the shape of an image. Unless the input is flat, that is the input."""

    name: str
    sides: Sides


class GraphInput:
    """What a graph wants of an image, as far as the graph itself shows it."""

    def __init__(self, runtime: Runtime, layout: str | None = None) -> None:
        """Inspect a graph. `layout` is the order of axes that a translated Keras model uses in its layers."""
        outline = runtime.outline
        declared = outline.declared(outline.input)
        if declared.dtype is None:
            raise ConvtoolError("its input is not an array of numbers")
        self._dtype = np.dtype(declared.dtype)
        self._sides = declared.sides or [None] * 4

        unflattened = _find_unflattened(runtime, self._sides, self._dtype)
        self._is_unflattened = unflattened is not None
        """Whether the graph takes a vector and reshapes it to an image."""
        self._is_flat = unflattened is None and len(self._sides) == 2 and self._sides[0] in (None, 1)
        """Whether the graph takes a vector and says nothing of the image that the vector holds."""
        if self._is_flat:
            self.order = layout or ("NCHW" if outline.producer == "pytorch" else "NHWC")
            lengths = {"N": 1, **square_image(self._sides[1] or 0)}
        else:
            image = unflattened or _ImageTensor(outline.input, self._sides)
            self.order = axis_order(outline, image.name, image.sides, layout)
            lengths = dict(zip(self.order, image.sides, strict=True))
        self.batch = lengths.get("N") or 1
        """The number of images that the graph insists on taking at once."""

        height, width = lengths["H"], lengths["W"]
        self.preparation = Preparation(
            channels=lengths.get("C", 1) or channels_in_use(outline),
            size=(height, width) if height and width else None,
        )
        if self._takes_integers:
            self.preparation = _with_integer_range(self.preparation, self._dtype)
        elif expects_bytes(runtime, self._uniform_input):
            self.preparation = self.preparation._replace(white=255)

    @property
    def takes_vectors(self) -> bool:
        """Whether the graph takes an image as a flat vector."""
        return self._is_flat or self._is_unflattened

    @property
    def _takes_integers(self) -> bool:
        return self._dtype.kind in "iu"

    def _uniform_input(self, level: float) -> np.ndarray:
        """Make an input in which every pixel has this value."""
        if self._is_flat and self._sides[1]:
            return _trial_array((1, self._sides[1]), level, self._dtype)
        shape = (self.preparation.channels or 3, *(self.preparation.size or TRIAL_SIZE))
        return self.tensor(_trial_array(shape, level, self._dtype))

    def check(self, shape: Shape) -> None:
        """Raise an error unless the graph takes an image of this (C, H, W) shape."""
        if self._is_flat:
            length = self._sides[1]
            if length and math.prod(shape) != length:
                raise ConvtoolError(f"the model takes {length} values, but the input is {dimensions(shape)}")
            return
        wanted = (self.preparation.channels or shape[0], *(self.preparation.size or shape[1:]))
        if shape != wanted:
            raise ConvtoolError(f"the model takes {dimensions(wanted)}, but the input is {dimensions(shape)}")

    def tensor(self, image: np.ndarray) -> np.ndarray:
        """Turn one (C, H, W) image into an array of the shape and type that the graph takes."""
        batch = image[None].repeat(self.batch, 0) if self.batch > 1 else image[None]
        axes = ["NCHW".index(axis) for axis in self.order]
        # The graph may lack the batch's axis, the channels' or both. Those move to the front and are dropped.
        absent_axes = [axis for axis in range(4) if axis not in axes]
        values = batch.transpose(absent_axes + axes)
        for _ in absent_axes:
            values = values[0]
        if self._takes_integers:
            bounds = np.iinfo(self._dtype)
            values = np.rint(values).clip(bounds.min, bounds.max)
        if self.takes_vectors:
            values = values.reshape(*_leading_sides(self._sides), -1)
        return np.ascontiguousarray(values, self._dtype)


def _with_integer_range(preparation: Preparation, dtype: np.dtype) -> Preparation:
    """Return the preparation with black and white at the ends of an integer type's range."""
    # Integers of more than 16 bits hold bytes, as they do in TensorFlow's detectors.
    bounds = np.iinfo(dtype if dtype.itemsize <= 2 else np.dtype("u1"))
    shift = ((-float(bounds.min),), (1.0,)) if bounds.min else None
    return preparation._replace(white=bounds.max - bounds.min, normalize=shift)


def _trial_array(shape: Shape, level: float, dtype: np.dtype) -> np.ndarray:
    limits.check("the number of values in its input", math.prod(shape), MAX_TRIAL_VALUES)
    return np.full(shape, level, dtype)


def _leading_sides(sides: Sides) -> list[int]:
    """Return the sides of a flat input that come before the vector's own, with 1 for any that is free."""
    return [side or 1 for side in sides[:-1]]


def _find_unflattened(runtime: Runtime, sides: Sides, dtype: np.dtype) -> _ImageTensor | None:
    """Find the tensor in which the graph has reshaped a flat input to an image, if it does so."""
    may_be_flat = all(side == 1 for side in sides[1:-1])  # as (K,), (N, K) and (N, 1, K) are
    if not may_be_flat:
        return None
    reshapes = _first_reshapes(runtime.outline)
    if not reshapes:
        return None
    length = sides[-1] or _length_from_reshape(runtime, reshapes[0])
    if not length:
        return None
    # The new shape may be computed or hold a -1, so the runtime is asked for it.
    name = reshapes[-1].outputs[0]
    feed = {runtime.outline.input: _trial_array((*_leading_sides(sides), length), 0, dtype)}
    shape = runtime.shapes([name], feed)[name]
    return _ImageTensor(name, list(shape)) if is_image_shape(shape) else None


def _first_reshapes(outline: Outline) -> list[Node]:
    """List the nodes that reshape the input before any node mixes or reorders its values."""
    tensor = outline.input
    reshapes = []
    for node in outline.image_nodes:
        if tensor not in node.inputs:
            continue
        if node.operator not in KEEPING_ORDER:
            break
        tensor = node.outputs[0]
        if node.operator in operators.RESHAPING:
            reshapes.append(node)
    return reshapes


def _length_from_reshape(runtime: Runtime, node: Node) -> int | None:
    """Return the number of values in one image, if this node is a Reshape that stores the image's sides."""
    if node.operator != "Reshape":
        return None
    outline = runtime.outline
    new_shape = node.inputs[1]
    depends_on_input = any(
        outline.input in earlier.reads for earlier in outline.nodes_needed_for([new_shape])
    )
    if depends_on_input:
        return None
    _batch, *sides = runtime.constants([new_shape])[0].tolist()
    return math.prod(sides) if sides and min(sides) > 0 else None
