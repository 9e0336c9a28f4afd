"""Every stage of a small input as aligned numbers, with one window worked out."""

import textwrap
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from convtool.drawing.explain.as_matrix import as_matrix
from convtool.drawing.explain.steps import Slide, Visit
from convtool.drawing.windows import method_of
from convtool.drawing.wording import TURNED, factor, is_turned, number
from convtool.errors import ConvtoolError
from convtool.layers.convolution import Convolution
from convtool.layers.dense import Dense
from convtool.layers.stage import Stage
from convtool.terms import Pair, Shape, dimensions

LARGEST_SIDE = 64
MOST_VALUES = 200_000
LINE = 110
MOST_TERMS = 256
MOST_PRINTED = (256, 144)  # rows and columns of a dense matrix


def check_small(shape: Shape, stages: Sequence[Stage]) -> None:
    if max(shape[1:]) > LARGEST_SIDE:
        raise ConvtoolError(
            f"explain prints every number, so it takes up to {LARGEST_SIDE}x{LARGEST_SIDE}, not "
            f"{dimensions(shape[1:])}; try --resize 8 --gray, or --figure on filter or run"
        )
    for name, size in [("the input", shape), *((stage.name, stage.shape) for stage in stages)]:
        if np.prod(size) > MOST_VALUES:
            raise ConvtoolError(f"{name} has {dimensions(size)} values, too many to print; try fewer filters")


def explain(
    image: np.ndarray, visits: Sequence[Visit], as_dense: bool, worked: Slide | None, at: Pair
) -> Iterator[str]:
    """Paragraphs, for a (C, H, W) input. Layers but that of `worked` have their first value worked out."""
    yield f"input: {dimensions(image.shape)}"
    yield from _maps(image, "channel")
    for visit in visits:
        stage, layer = visit.stage, visit.stage.layer
        yield f"{stage.name}: {dimensions(stage.input_shape)} -> {dimensions(stage.shape)}"
        if worked and worked.name == stage.name:
            yield from _working(worked, at)
        elif visit.slides:
            yield from _working(Slide(visit, 0), (0, 0))
        elif isinstance(layer, Dense):
            yield "  The first value:\n" + _sum(
                layer.weight[0], visit.before, None if layer.bias is None else layer.bias[0], visit.after[0]
            )
        if as_dense and isinstance(layer, Convolution):
            yield from _dense(layer, stage.input_shape)
        yield from _maps(visit.after, "map")


def _block(title: str, cells: Sequence[Sequence[str]]) -> list[str]:
    width = max(len(cell) for row in cells for cell in row)
    return [title, *(" ".join(cell.rjust(width) for cell in row) for row in cells)]


def _numbers(title: str, matrix: np.ndarray) -> list[str]:
    return _block(title, [[number(value) for value in row] for row in matrix])


def _side_by_side(blocks: Sequence[list[str]]) -> Iterator[str]:
    width = max(len(line) for block in blocks for line in block) + 4
    across = max(1, LINE // width)
    for first in range(0, len(blocks), across):
        lines = zip(*blocks[first : first + across], strict=True)
        yield "\n".join("  " + "".join(part.ljust(width) for part in line).rstrip() for line in lines)


def _maps(values: np.ndarray, word: str) -> Iterator[str]:
    if values.ndim == 1:
        yield _wrapped(" ".join(map(number, values)))
    else:
        yield from _side_by_side([_numbers(f"{word} {index}", plane) for index, plane in enumerate(values)])


def _wrapped(text: str) -> str:
    return textwrap.fill(text, LINE, initial_indent="  ", subsequent_indent="  ", break_on_hyphens=False)


def _sum(weights: np.ndarray, values: np.ndarray, bias: float | None, result: float) -> str:
    pairs = zip(values.flat[:MOST_TERMS], weights.flat[:MOST_TERMS], strict=True)
    terms = [f"{factor(value)}*{factor(weight)}" for value, weight in pairs]
    terms += [f"... ({values.size - MOST_TERMS} more)"] * (values.size > MOST_TERMS)
    terms += [] if bias is None else [f"bias {factor(bias)}"]
    return _wrapped(f"{' + '.join(terms)} = {number(result)}")


def _working(slide: Slide, at: Pair) -> Iterator[str]:
    layer, window, result = slide.layer, slide.window(at), slide.output[at]
    place = "The first value" if at == (0, 0) else f"Row {at[0]}, column {at[1]}"
    if not isinstance(layer, Convolution):
        values = ", ".join(map(number, window[:, slide.inside(at)].flat[:MOST_TERMS]))
        yield _wrapped(f"{place} of map {slide.map_number}: {method_of(layer)}({values}) = {number(result)}")
        return
    turn = f"{TURNED}, as convolution does" if is_turned(layer) else "as written"
    luma = ", times each channel's share of the luma" * slide.sees_luma
    hint = " With --correlate it would lie as written, as in PyTorch and Keras." * is_turned(layer)
    yield _wrapped(f"{place} of map {slide.map_number}. The kernel lies on the window {turn}{luma}.{hint}")
    for channel, pixels, kernel in zip(slide.channels[:3], window, slide.kernels, strict=False):
        suffix = f", channel {channel}" * (len(window) > 1)
        yield from _side_by_side([_numbers(f"window{suffix}", pixels), _numbers(f"kernel{suffix}", kernel)])
    yield _sum(slide.kernels, window, slide.bias, result)


def _dense(layer: Convolution, shape: Shape) -> Iterator[str]:
    matrix: Any = as_matrix(layer, shape)
    rows, columns = matrix.shape
    maps = layer.output_shape(shape)[0]
    yield _wrapped(
        f"As a dense layer it is a {rows}x{columns} matrix, {rows // maps}x{columns} for each map. Of its "
        f"{rows * columns:,} entries {matrix.nnz:,} are not zero, and they share "
        f"{layer.weight.size:,} weights ({layer.weight[0].size} a filter). The matrix times "
        "the flattened input"
        f"{', plus the bias,' * (layer.bias is not None)} gives the flattened maps."
    )
    shown = matrix[: MOST_PRINTED[0], : MOST_PRINTED[1]].toarray()
    title = (
        "matrix"
        if shown.shape == matrix.shape
        else f"its first {dimensions(shown.shape)}; -o FILE.npz saves it all"
    )
    yield from _side_by_side(
        [_block(title, [[number(value) if value else "." for value in row] for row in shown])]
    )
