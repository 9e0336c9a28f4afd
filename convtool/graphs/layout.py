"""Where the channels, rows and columns lie in a graph's tensors, so that all can be given as (C, H, W).

A converted hub model records this for every tensor. For any other graph it is inferred from the operators.
"""

import math
from typing import NamedTuple

import numpy as np

from convtool.errors import parsing
from convtool.graphs import operators
from convtool.graphs.arrangement import Arrangement, read_arrangements
from convtool.graphs.outline import Node, Outline
from convtool.terms import Pair

MOST_EXTRA_TOKENS = 16  # class, distillation and register tokens, which come before the patches


class Layout(NamedTuple):
    order: str | None = None
    """`NCHW`, `NHWC` or the like, if it has four axes. None after a reshape, which could mean anything."""
    patch: int = 0
    """The side in pixels of one patch, once maps have been turned into a list of tokens."""
    is_maps: bool = False
    """Whether it has kept the rows and columns of a convolution, as a (1, H, W) depth map has."""


class Layouts:
    def __init__(self, outline: Outline, input_order: str, fixed: str | None = None) -> None:
        self._usual, self._fixed = input_order if len(input_order) == 4 else "NCHW", fixed
        self._recorded = read_arrangements(outline.metadata)
        self._known = {outline.input: Layout(self._usual)}
        strides = {outline.input: 1}
        for node in outline.flow:
            sources = outline.sources(node)
            stride = max(strides[name] for name in sources) * node.integers("strides", [1])[0]
            before = [self._known[name] for name in sources]
            order = _order_after(node, next((each.order for each in before if each.order), None))
            patch = max(each.patch for each in before) or stride * (node.operator == "Reshape" and stride > 1)
            is_maps = _is_maps_after(node, all(each.is_maps for each in before))
            self._known.update(dict.fromkeys(node.outputs, Layout(order, patch, is_maps)))
            strides.update(dict.fromkeys(node.outputs, stride))
        for node in outline.flow:
            if node.operator in operators.CHANNELS_FIRST and node.inputs[0] in self._known:
                self._known[node.inputs[0]] = self._known[node.inputs[0]]._replace(order="NCHW")

    def order(self, name: str, shape: tuple[int, ...], size: Pair) -> str:
        """Of a tensor with four axes. Where the graph does not say, maps have the image's proportions."""
        if known := self._fixed or self._known.get(name, Layout()).order:
            return known

        def misfit(order: str) -> tuple[float, bool]:
            height, width = (max(shape[order.index(axis)], 1) for axis in "HW")
            return abs(math.log(height * size[1] / (width * size[0]))), order != self._usual

        return min(("NCHW", "NHWC"), key=misfit)

    def view(self, name: str, tensor: np.ndarray, size: Pair) -> np.ndarray:
        """Return one image's tensor as (C, H, W), or as (K,) if it is flat."""
        if self._recorded is not None:
            return as_recorded(tensor, self._recorded.get(name))
        if tensor.ndim == 4:
            order = self.order(name, tensor.shape, size)
            tensor = tensor.transpose([order.index(axis) for axis in "NCHW"])
        elif tensor.ndim == 3 and len(tensor) == 1 and not self._known.get(name, Layout()).is_maps:
            for grid in _grids(self._known.get(name, Layout()).patch, size):
                for tokens in (tensor[0], tensor[0].T):
                    if (
                        0
                        <= (extra := len(tokens) - math.prod(grid))
                        <= min(MOST_EXTRA_TOKENS, len(tokens) / 4)
                    ):
                        return np.asarray(tokens[extra:]).reshape(*grid, -1).transpose(2, 0, 1)
        return _as_stored(tensor)


def as_recorded(tensor: np.ndarray, arrangement: Arrangement | None) -> np.ndarray:
    """Return a traced graph's tensor as maps. One that has no places keeps the order of its own axes."""
    if arrangement is not None:
        with parsing("ONNX"):
            return arrangement.maps(tensor)
    if tensor.ndim > 2 and tensor.size == max(tensor.shape):  # pooled maps, or a single token
        return tensor.reshape(-1, 1, 1)
    return _as_stored(tensor)


def _as_stored(tensor: np.ndarray) -> np.ndarray:
    """Return the tensor as a stack of its last two axes, or as a vector."""
    return tensor.reshape(-1, *tensor.shape[-2:] if tensor.ndim > 2 else ())


def _is_maps_after(node: Node, was_maps: bool) -> bool:
    if node.operator in operators.WINDOWED:
        return len(node.integers("kernel_shape") or node.integers("strides", [1, 1])) == 2
    return was_maps and node.operator not in ("Reshape", "Flatten", "Transpose")


def _order_after(node: Node, order: str | None) -> str | None:
    if node.operator in operators.CHANNELS_FIRST:
        return "NCHW"
    if node.operator in operators.RESHAPING:
        return None
    if node.operator != "Transpose":
        return order
    permutation = node.integers("perm")
    return "".join(order[axis] for axis in permutation) if order and len(permutation) == 4 else None


def _grids(patch: int, size: Pair) -> list[Pair]:
    """The rows and columns that patches may make. Some transformers merge them in fours, several times."""
    sides = [patch << merges for merges in range(4) if patch]
    grids = [
        (whole(size[0] / side), whole(size[1] / side)) for side in sides for whole in (math.floor, math.ceil)
    ]
    return [grid for grid in grids if math.prod(grid) > 1]
