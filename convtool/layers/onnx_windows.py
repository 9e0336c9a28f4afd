"""Padding and pooling in ONNX, for a graph whose input may be of any size."""

from collections.abc import Callable

import numpy as np

from convtool.layers.window import NO_PADS, Window
from convtool.onnx_format.builder import GraphBuilder
from convtool.terms import Pads, Shape

WindowFor = Callable[[Shape], Window | None]
"""A layer's `window` method."""
SPATIAL_AXES = (2, 3)
TO_THE_END = 2**62


def padded(graph: GraphBuilder, x: str, shape: Shape, window_for: WindowFor) -> str:
    """Pad a tensor as a layer's window says, which is how the layer's `forward` gets it."""
    window = window_for(shape) if len(shape) == 3 else None
    if window is None or window.border is None:
        return x
    pads = _constant_pads(graph, shape, window_for)
    if pads == NO_PADS:
        return x
    if pads is not None and window.border == "zero":
        return graph.zero_padded(x, pads)
    return _with_border(graph, x, shape, window_for, window.border)


def pooled(graph: GraphBuilder, x: str, shape: Shape, window_for: WindowFor, method: str) -> str:
    """Pool by `max`, `mean` or `sample`. Where a window hangs over the edge, only the pixels inside count."""
    window = window_for(shape)
    assert window is not None
    if method == "sample":
        ends = [1 - extent or TO_THE_END for extent in window.extent]
        x = _with_border(graph, x, shape, window_for, "edge")
        return graph.add("Slice", x, [0, 0], ends, SPATIAL_AXES, window.stride)

    def pool(maps: str, pads: Pads = NO_PADS) -> str:
        (top, bottom), (left, right) = pads
        operator = "MaxPool" if method == "max" else "AveragePool"
        sides = [top, left, bottom, right]
        return graph.add(operator, maps, kernel_shape=window.extent, strides=window.stride, pads=sides)

    if (pads := _constant_pads(graph, shape, window_for)) is not None:
        return pool(x, pads)
    if method == "max":  # A copy of the edge cannot change a maximum.
        return pool(_with_border(graph, x, shape, window_for, "edge"))
    ones = graph.add("Expand", 1.0, graph.add("Shape", x))
    sums, counts = (pool(_with_border(graph, each, shape, window_for, "zero")) for each in (x, ones))
    return graph.add("Div", sums, counts)


def _pad_tables(graph: GraphBuilder, shape: Shape, window_for: WindowFor) -> list[np.ndarray]:
    """For the rows and for the columns, list the padding before and after.

    With a stride, the padding may depend on the size, though only on its remainder by the stride. Each table
    has a row for each remainder, or one row if they are all alike.
    """

    def window_of(size: Shape) -> Window:
        return window_for((shape[0], *size)) or Window()

    window = window_of(shape[1:])
    if graph.has_fixed_size:
        return [np.array([pads]) for pads in window.pads]
    tables = []
    for axis, stride in enumerate(window.stride):
        lengths = range(stride * window.extent[axis], stride * (window.extent[axis] + 1))
        table = np.array([window_of((length, length)).pads[axis] for length in lengths])
        tables.append(table[:1] if (table == table[0]).all() else table)
    return tables


def _constant_pads(graph: GraphBuilder, shape: Shape, window_for: WindowFor) -> Pads | None:
    """Return the padding, unless it depends on a size that is free."""
    rows, columns = (table.tolist() for table in _pad_tables(graph, shape, window_for))
    return (tuple(rows[0]), tuple(columns[0])) if len(rows) == len(columns) == 1 else None


def _with_border(graph: GraphBuilder, x: str, shape: Shape, window_for: WindowFor, border: str) -> str:
    """Pad one axis at a time, by amounts that the graph works out from the size of x."""
    for axis, table in zip(SPATIAL_AXES, _pad_tables(graph, shape, window_for), strict=True):
        if not table.any():
            continue
        length = graph.add("Gather", graph.add("Shape", x), axis)
        pads = graph.add("Gather", table, graph.add("Mod", length, len(table)))
        if border == "zero":
            x = graph.add("Pad", x, pads, 0.0, [axis])
            continue
        # ONNX's own padding has no `symmetric`, and cannot mirror further than the maps are wide.
        before, after = (graph.add("Gather", pads, side) for side in (0, 1))
        lines = graph.add("Range", graph.add("Neg", before), graph.add("Add", length, after), 1)
        x = graph.add("Gather", x, _copied_lines(graph, lines, length, border), axis=axis)
    return x


def _copied_lines(graph: GraphBuilder, lines: str, length: str, border: str) -> str:
    """Do `arithmetic.padding.copied_lines` in the graph."""
    if border == "wrap":
        return graph.add("Mod", lines, length)
    if border == "edge":
        return graph.add("Clip", lines, 0, graph.add("Sub", length, 1))
    period = graph.add("Mul", length, 2)
    if border == "symmetric":
        last = graph.add("Sub", period, 1)
    else:
        period = last = graph.add("Max", graph.add("Sub", period, 2), 1)
    lines = graph.add("Mod", lines, period)
    return graph.add("Min", lines, graph.add("Sub", last, lines))
