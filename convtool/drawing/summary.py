"""What `summary` prints: a table of a network's stages, and how a picture is prepared for it."""

import math
from collections.abc import Sequence

from convtool.drawing.wording import merge_in_words
from convtool.files.preparing import Loading
from convtool.layers.stage import Stage
from convtool.limits import WHOLE_NUMBER
from convtool.terms import Shape, dimensions

TEXT_HEADINGS = ("layer", "operator")
NUMBER_HEADINGS = (
    "shape",
    "weights per filter",
    "parameters",
    "multiply-adds",
    "receptive field",
    "as dense",
)
FIT_IN_WORDS = {
    "stretch": "stretched to {size}",
    "pad": "fitted within {size} and padded with black",
    "crop": "resized to cover {larger}, then cropped to the middle {size}",
    "squash": "stretched to {larger}, then cropped to the middle {size}",
}

Row = dict[str, str]
"""The cells of a row, by their headings. A cell that is left out is blank."""


def summary_table(stages: list[Stage], shape: Shape) -> str:
    """Return a table with a row for the input, which has this shape, for each stage, and for the total."""
    rows = [
        {"layer": "input", "shape": dimensions(shape)},
        *(_stage_row(stage, shape) for stage in stages),
        _total_row(stages),
    ]
    headings = [*TEXT_HEADINGS, *NUMBER_HEADINGS]
    if not any(row.get("operator") for row in rows):  # The names already say what the layers do.
        headings.remove("operator")
    columns = [_aligned_column(heading, rows) for heading in headings]
    return "".join("  ".join(cells).rstrip() + "\n" for cells in zip(*columns, strict=True))


def _stage_row(stage: Stage, input_shape: Shape) -> Row:
    sees_everything = max(stage.field.size) >= WHOLE_NUMBER
    return {
        "layer": stage.name,
        "operator": stage.operator or merge_in_words(stage),
        "shape": dimensions(stage.shape),
        "weights per filter": _count(stage.cost.weights_per_filter),
        "parameters": _count(stage.cost.parameters),
        "multiply-adds": _count(stage.cost.multiply_adds),
        "receptive field": dimensions(input_shape[1:] if sees_everything else stage.field.size),
        "as dense": _count(_parameters_as_dense(stage)),
    }


def _parameters_as_dense(stage: Stage) -> int:
    """Count the weights and biases that a dense layer would need in the place of a layer with filters."""
    if not stage.cost.weights_per_filter:
        return 0
    return (math.prod(stage.input_shape) + 1) * math.prod(stage.shape)


def _total_row(stages: Sequence[Stage]) -> Row:
    parameters = sum(stage.cost.parameters for stage in stages)
    multiply_adds = sum(stage.cost.multiply_adds for stage in stages)
    return {"layer": "total", "parameters": f"{parameters:,}", "multiply-adds": f"{multiply_adds:,}"}


def _count(value: int) -> str:
    return f"{value:,}" if value else ""


def _aligned_column(heading: str, rows: Sequence[Row]) -> list[str]:
    cells = [heading, *(row.get(heading, "") for row in rows)]
    width = max(map(len, cells))
    return [cell.ljust(width) if heading in TEXT_HEADINGS else cell.rjust(width) for cell in cells]


def preparation_in_words(loading: Loading, shape: Shape) -> str:
    """Say in a sentence how a picture is prepared for a model whose input has this shape."""
    scale = f"from 0 to {loading.white:g}"
    if loading.divide_by:
        scale = f"as its stored values divided by {loading.divide_by:g}"
    steps = ["inverted"] if loading.invert else []
    steps += [_size_in_words(loading), f"{_channels_in_words(loading, shape[0])}, {scale}"]
    if loading.normalize:
        means, deviations = (", ".join(f"{value:g}" for value in values) for values in loading.normalize)
        steps += [f"minus {means}", f"divided by {deviations}"]
    return f"The model is fed each picture {'; '.join(steps)}."


def _size_in_words(loading: Loading) -> str:
    if not loading.resize:
        return "at its own size"
    fit = FIT_IN_WORDS[loading.fit].format(
        size=dimensions(loading.resize), larger=dimensions(loading.size_before_crop())
    )
    return f"{fit} ({loading.resample})"


def _channels_in_words(loading: Loading, count: int) -> str:
    if loading.gray:
        return "grey"
    if count != 3:
        return f"{count} channels"
    return "BGR" if loading.bgr else "RGB"
