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

# Class, distillation and register tokens come before the patches, and are few beside them.
MAX_EXTRA_TOKENS = 16
MAX_EXTRA_SHARE = 1 / 4
MAX_MERGES = 3  # Some transformers merge their patches in fours, several times.


class Layout(NamedTuple):
    """What the operators that lead to a tensor say of its axes."""

    order: str | None = None
    """`NCHW`, `NHWC` or the like, if it has four axes. None after a reshape, which could mean anything."""
    patch_side: int = 0
    """The side in pixels of one patch, once maps have been turned into a list of tokens."""
    is_maps: bool = False
    """Whether it has kept the rows and columns of a convolution, as a (1, H, W) depth map has."""


class Layouts:
    """The layout of every tensor of a graph."""

    def __init__(self, outline: Outline, input_order: str, fixed: str | None = None) -> None:
        """Infer the layouts. `fixed` is an order that all tensors are known to have, as in a Keras model."""
        self._usual_order = input_order if len(input_order) == 4 else "NCHW"
        self._fixed_order = fixed
        self._arrangements = read_arrangements(outline.metadata)
        self._layouts = _infer_layouts(outline, self._usual_order)

    def view(self, name: str, tensor: np.ndarray, size: Pair) -> np.ndarray:
        """Return one image's tensor as (C, H, W), or as (K,) if it is flat. `size` is that of the image."""
        if self._arrangements is not None:
            return as_recorded(tensor, self._arrangements.get(name))
        layout = self._layouts.get(name, Layout())
        if tensor.ndim == 4:
            order = self._fixed_order or layout.order or self._order_by_proportions(tensor.shape, size)
            tensor = tensor.transpose([order.index(axis) for axis in "NCHW"])
        elif tensor.ndim == 3 and len(tensor) == 1 and not layout.is_maps:
            maps = _tokens_as_maps(tensor[0], layout.patch_side, size)
            if maps is not None:
                return maps
        return _as_stored(tensor)

    def _order_by_proportions(self, shape: tuple[int, ...], size: Pair) -> str:
        """Return the order that gives maps most nearly the image's proportions. The input's wins a tie."""
        image_height, image_width = size

        def distortion(order: str) -> float:
            height = max(shape[order.index("H")], 1)
            width = max(shape[order.index("W")], 1)
            return abs(math.log(height * image_width / (width * image_height)))

        return min(("NCHW", "NHWC"), key=lambda order: (distortion(order), order != self._usual_order))


def as_recorded(tensor: np.ndarray, arrangement: Arrangement | None) -> np.ndarray:
    """Return a traced graph's tensor as maps. One without an arrangement keeps the order of its own axes."""
    if arrangement is not None:
        with parsing("ONNX"):
            return arrangement.maps(tensor)
    if tensor.ndim > 2 and tensor.size == max(tensor.shape):  # pooled maps, or a single token
        return tensor.reshape(-1, 1, 1)
    return _as_stored(tensor)


def _as_stored(tensor: np.ndarray) -> np.ndarray:
    """Return the tensor as a stack of its last two axes, or as a vector."""
    if tensor.ndim > 2:
        return tensor.reshape(-1, *tensor.shape[-2:])
    return tensor.reshape(-1)


def _tokens_as_maps(matrix: np.ndarray, patch_side: int, size: Pair) -> np.ndarray | None:
    """Return a (tokens, C) or (C, tokens) matrix as (C, H, W), if its tokens fill a grid of patches."""
    for grid in _possible_grids(patch_side, size):
        for tokens in (matrix, matrix.T):
            extra_tokens = len(tokens) - math.prod(grid)
            if 0 <= extra_tokens <= min(MAX_EXTRA_TOKENS, len(tokens) * MAX_EXTRA_SHARE):
                return np.asarray(tokens[extra_tokens:]).reshape(*grid, -1).transpose(2, 0, 1)
    return None


def _possible_grids(patch_side: int, size: Pair) -> list[Pair]:
    """List the numbers of rows and columns that the patches of an image may make, the finest first."""
    if not patch_side:
        return []
    height, width = size
    grids = []
    for merges in range(MAX_MERGES + 1):
        side = patch_side * 2**merges
        for rounded in (math.floor, math.ceil):  # a model either drops part of a patch or pads it
            grids.append((rounded(height / side), rounded(width / side)))
    return [grid for grid in grids if math.prod(grid) > 1]


def _infer_layouts(outline: Outline, input_order: str) -> dict[str, Layout]:
    layouts = {outline.input: Layout(input_order)}
    strides = {outline.input: 1}  # the distance in pixels between neighbouring values of each tensor
    for node in outline.image_nodes:
        sources = outline.image_inputs(node)
        stride = max(strides[name] for name in sources) * node.integers("strides", [1])[0]
        layout = _layout_after(node, [layouts[name] for name in sources], stride)
        for name in node.outputs:
            layouts[name] = layout
            strides[name] = stride
    # Whatever came before, a tensor that goes into a convolution or a pool has its channels first.
    for node in outline.image_nodes:
        if node.operator in operators.CHANNELS_FIRST and node.inputs[0] in layouts:
            layouts[node.inputs[0]] = layouts[node.inputs[0]]._replace(order="NCHW")
    return layouts


def _layout_after(node: Node, inputs: list[Layout], stride: int) -> Layout:
    input_order = next((layout.order for layout in inputs if layout.order), None)
    patch_side = max(layout.patch_side for layout in inputs)
    if not patch_side and node.operator == "Reshape" and stride > 1:
        patch_side = stride
    was_maps = all(layout.is_maps for layout in inputs)
    return Layout(_order_after(node, input_order), patch_side, _is_maps_after(node, was_maps))


def _is_maps_after(node: Node, was_maps: bool) -> bool:
    if node.operator in operators.WINDOWED:
        window_axes = len(node.integers("kernel_shape") or node.integers("strides", [1, 1]))
        return window_axes == 2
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
