"""Every stage of a small input as aligned numbers, with the first window worked out."""

import textwrap
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from convtool.engine.applying import apply_all
from convtool.engine.maps import from_array
from convtool.engine.workers import SERIAL
from convtool.errors import ConvtoolError
from convtool.layers.convolution import Convolution
from convtool.layers.dense import Dense
from convtool.layers.layer import Layer
from convtool.layers.pooling import Pooling
from convtool.models.model import Stage
from convtool.render.as_matrix import as_matrix, window_pixels
from convtool.terms import Shape, dimensions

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


def explain(image: np.ndarray, stages: Sequence[Stage], as_dense: bool) -> Iterator[str]:
    """Paragraphs, for a (C, H, W) input."""
    yield f"input: {dimensions(image.shape)}"
    yield from _maps(image, "channel")
    for stage in stages:
        assert stage.layer is not None
        maps = apply_all([stage.layer], from_array(image[None], SERIAL)).to_array().reshape(stage.shape)
        yield f"{stage.name}: {dimensions(stage.input)} -> {dimensions(stage.shape)}"
        yield from _working(stage.layer, image, maps.flat[0])
        if as_dense and isinstance(stage.layer, Convolution):
            yield from _dense(stage.layer, image.shape)
        yield from _maps(maps, "map")
        image = maps


def _number(value: float) -> str:
    return f"{value:.0f}" if 1e4 <= abs(value) < 1e7 else f"{value + 0:.4g}"


def _block(title: str, cells: Sequence[Sequence[str]]) -> list[str]:
    width = max(len(cell) for row in cells for cell in row)
    return [title, *(" ".join(cell.rjust(width) for cell in row) for row in cells)]


def _numbers(title: str, matrix: np.ndarray) -> list[str]:
    return _block(title, [[_number(value) for value in row] for row in matrix])


def _side_by_side(blocks: Sequence[list[str]]) -> Iterator[str]:
    width = max(len(line) for block in blocks for line in block) + 4
    across = max(1, LINE // width)
    for first in range(0, len(blocks), across):
        lines = zip(*blocks[first : first + across], strict=True)
        yield "\n".join("  " + "".join(part.ljust(width) for part in line).rstrip() for line in lines)


def _maps(values: np.ndarray, word: str) -> Iterator[str]:
    if values.ndim == 1:
        yield _wrapped(" ".join(map(_number, values)))
    else:
        yield from _side_by_side([_numbers(f"{word} {index}", plane) for index, plane in enumerate(values)])


def _wrapped(text: str) -> str:
    return textwrap.fill(text, LINE, initial_indent="  ", subsequent_indent="  ", break_on_hyphens=False)


def _sum(weights: np.ndarray, values: np.ndarray, bias: np.ndarray | None, result: float) -> str:
    def factor(value: float) -> str:
        return f"({_number(value)})" if value < 0 else _number(value)

    pairs = zip(values.flat[:MOST_TERMS], weights.flat[:MOST_TERMS], strict=True)
    terms = [f"{factor(value)}*{factor(weight)}" for value, weight in pairs]
    terms += [f"... ({values.size - MOST_TERMS} more)"] * (values.size > MOST_TERMS)
    terms += [] if bias is None else [f"bias {factor(bias[0])}"]
    return _wrapped(f"{' + '.join(terms)} = {_number(result)}")


def _working(layer: Layer, image: np.ndarray, result: float) -> Iterator[str]:
    if isinstance(layer, Convolution):
        weights = layer.full_weights(len(image))[0]
        window = np.append(image, 0)[window_pixels(layer, image.shape)[0, 0]]
        if layer.sliding.per_channel:
            weights, window = weights[:1], window[:1]
        turn = "as written" if layer.sliding.correlate else "turned half a turn, as convolution does"
        luma = ", times each channel's share of the luma" * (layer.weight.ndim == 3 and len(window) == 3)
        yield f"  The first value of map 0. The kernel lies on the window {turn}{luma}."
        for channel, (pixels, kernel) in enumerate(zip(window[:3], weights[:3], strict=True)):
            suffix = f", channel {channel}" * (len(window) > 1)
            yield from _side_by_side(
                [_numbers(f"window{suffix}", pixels), _numbers(f"kernel{suffix}", kernel)]
            )
        yield _sum(weights, window, layer.bias, result)
    elif isinstance(layer, Pooling):
        (_, rows), (_, columns) = (layer.window(image.shape).span(axis, 0, 1) for axis in (0, 1))
        window = ", ".join(map(_number, image[0, :rows, :columns].flat[:MOST_TERMS]))
        yield _wrapped(f"The first value of map 0: {layer.method}({window}) = {_number(result)}")
    elif isinstance(layer, Dense):
        yield "  The first value:\n" + _sum(layer.weight[0], image, layer.bias, result)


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
        "matrix" if shown.shape == matrix.shape else f"its first {dimensions(shown.shape)}; -o saves it all"
    )
    yield from _side_by_side(
        [_block(title, [[_number(value) if value else "." for value in row] for row in shown])]
    )
