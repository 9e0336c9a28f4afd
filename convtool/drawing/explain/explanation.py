"""Every stage of a small input as aligned numbers, with one value of each worked out."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from convtool.drawing.explain.as_matrix import as_matrix
from convtool.drawing.explain.steps import ComputedStage, ExplainedMap
from convtool.drawing.explain.text_layout import number_table, side_by_side, table, wrapped
from convtool.drawing.windows import WindowedLayer, method_of
from convtool.drawing.wording import TURNED, is_turned, merge_in_words, number, operand
from convtool.errors import ConvtoolError
from convtool.layers.convolution import Convolution
from convtool.layers.dense import Dense
from convtool.layers.merge import Merge
from convtool.layers.stage import Stage
from convtool.terms import Pair, Shape, dimensions

MAX_SIDE = 64
MAX_VALUES = 200_000
MAX_TERMS = 256
MAX_PRINTED_CHANNELS = 3
MAX_MATRIX_ROWS = 256
MAX_MATRIX_COLUMNS = 144
FIRST_POSITION = (0, 0)
MERGE_SIGNS = {"add": "+", "subtract": "-", "multiply": "*", "divide": "/"}


def check_small(shape: Shape, stages: Sequence[Stage]) -> None:
    """Raise an error if an input of this shape, or one of these stages, has too many values to print."""
    if max(shape[1:]) > MAX_SIDE:
        raise ConvtoolError(
            f"explain prints every number, so it takes up to {MAX_SIDE}x{MAX_SIDE}, not "
            f"{dimensions(shape[1:])}; try --resize 8 --gray, or --figure on filter or run"
        )
    for name, size in [("the input", shape), *((stage.name, stage.shape) for stage in stages)]:
        if math.prod(size) > MAX_VALUES:
            raise ConvtoolError(f"{name} has {dimensions(size)} values, too many to print; try fewer filters")


def explain(
    image: np.ndarray,
    stages: Sequence[ComputedStage],
    as_dense: bool,
    chosen: ExplainedMap | None,
    position: Pair,
) -> Iterator[str]:
    """Yield the paragraphs for a (C, H, W) input and its stages.

    The chosen map has its value at `position` worked out, and every other stage has its first value.
    """
    yield f"input: {dimensions(image.shape)}"
    yield from _all_values(image, "channel")
    for computed in stages:
        stage = computed.stage
        input_shapes = " and ".join(dimensions(values.shape) for values in computed.inputs)
        yield f"{stage.name}: {input_shapes} -> {dimensions(stage.shape)}"
        if chosen and chosen.name == stage.name:
            yield from _window_arithmetic(chosen, position)
        elif isinstance(stage.layer, WindowedLayer):
            yield from _window_arithmetic(ExplainedMap(computed, 0), FIRST_POSITION)
        elif isinstance(stage.layer, Dense):
            yield _dense_arithmetic(stage.layer, computed)
        elif isinstance(stage.layer, Merge):
            yield _merge_arithmetic(stage.layer, computed)
        if as_dense and isinstance(stage.layer, Convolution):
            yield from _equivalent_matrix(stage.layer, stage.input_shape)
        yield from _all_values(computed.output, "map")


def _all_values(values: np.ndarray, noun: str) -> Iterator[str]:
    if values.ndim == 1:
        yield wrapped(" ".join(map(number, values)))
    else:
        yield from side_by_side(
            [number_table(f"{noun} {index}", plane) for index, plane in enumerate(values)]
        )


def _weighted_sum(weights: np.ndarray, values: np.ndarray, bias: float | None, result: float) -> str:
    pairs = zip(values.flat[:MAX_TERMS], weights.flat[:MAX_TERMS], strict=True)
    terms = [f"{operand(value)}*{operand(weight)}" for value, weight in pairs]
    if values.size > MAX_TERMS:
        terms.append(f"... ({values.size - MAX_TERMS} more)")
    if bias is not None:
        terms.append(f"bias {operand(bias)}")
    return wrapped(f"{' + '.join(terms)} = {number(result)}")


def _dense_arithmetic(layer: Dense, computed: ComputedStage) -> str:
    bias = None if layer.bias is None else layer.bias[0]
    arithmetic = _weighted_sum(layer.weight[0], computed.inputs[-1], bias, computed.output[0])
    return f"{wrapped('The first value:')}\n{arithmetic}"


def _merge_arithmetic(layer: Merge, computed: ComputedStage) -> str:
    earlier, current = (values.flat[0] for values in computed.inputs)
    result = number(computed.output.flat[0])
    if layer.operation == "concat":
        arithmetic = f"{result}, copied from {computed.stage.inputs[0]}"
    elif layer.operation in MERGE_SIGNS:
        arithmetic = f"{number(earlier)} {MERGE_SIGNS[layer.operation]} {operand(current)} = {result}"
    else:
        arithmetic = f"{layer.operation}({number(earlier)}, {number(current)}) = {result}"
    heading = f"The first value of {merge_in_words(computed.stage)}:"
    return f"{wrapped(heading)}\n{wrapped(arithmetic)}"


def _window_arithmetic(explained: ExplainedMap, position: Pair) -> Iterator[str]:
    row, column = position
    subject = "The first value" if position == FIRST_POSITION else f"Row {row}, column {column}"
    subject += f" of map {explained.map_number}"
    result = explained.output[position]
    if not isinstance(explained.layer, Convolution):
        values = ", ".join(map(number, explained.pooled_values(position)[:MAX_TERMS]))
        yield wrapped(f"{subject}: {method_of(explained.layer)}({values}) = {number(result)}")
        return
    yield wrapped(f"{subject}. {_kernel_note(explained)}")
    window = explained.window(position)
    for index, channel in enumerate(explained.channels[:MAX_PRINTED_CHANNELS]):
        suffix = f", channel {channel}" if len(window) > 1 else ""
        window_table = number_table(f"window{suffix}", window[index])
        kernel_table = number_table(f"kernel{suffix}", explained.kernels[index])
        yield from side_by_side([window_table, kernel_table])
    yield _weighted_sum(explained.kernels, window, explained.bias, result)


def _kernel_note(explained: ExplainedMap) -> str:
    """Say how the printed kernel differs from the one that the user wrote."""
    luma = ", times each channel's share of the luma" if explained.weighs_luma else ""
    if not is_turned(explained.layer):
        return f"The kernel lies on the window as written{luma}."
    return (
        f"The kernel lies on the window {TURNED}, as convolution does{luma}. "
        "With --correlate it would lie as written, as in PyTorch and Keras."
    )


def _equivalent_matrix(layer: Convolution, shape: Shape) -> Iterator[str]:
    matrix = as_matrix(layer, shape)
    rows, columns = matrix.shape
    map_count = layer.output_shape(shape)[0]
    plus_bias = "" if layer.bias is None else ", plus the bias,"
    yield wrapped(
        f"As a dense layer it is a {rows}x{columns} matrix, {rows // map_count}x{columns} for each map. "
        f"Of its {rows * columns:,} entries {matrix.nnz:,} are not zero, and they share "
        f"{layer.weight.size:,} weights ({layer.weight[0].size} a filter). "
        f"The matrix times the flattened input{plus_bias} gives the flattened maps."
    )
    printed = matrix[:MAX_MATRIX_ROWS, :MAX_MATRIX_COLUMNS].toarray()
    title = "matrix"
    if printed.shape != matrix.shape:
        title = f"its first {dimensions(printed.shape)}; -o FILE.npz saves it all"
    cells = [[number(value) if value else "." for value in row] for row in printed]
    yield from side_by_side([table(title, cells)])
