"""A network's stages as a table."""

import math

from convtool.files.preparing import Loading
from convtool.layers.stage import Stage
from convtool.limits import WHOLE_NUMBER
from convtool.terms import Shape, dimensions

HEADINGS = (
    "layer",
    "operator",
    "shape",
    "weights per filter",
    "parameters",
    "multiply-adds",
    "receptive field",
    "as dense",
)
FITTING = {
    "stretch": "stretched to {size}",
    "pad": "fitted within {size} and padded",
    "crop": "resized to cover {larger}, then cropped to the middle {size}",
    "squash": "stretched to {larger}, then cropped to the middle {size}",
}


def summary_table(stages: list[Stage], shape: Shape) -> str:
    rows = [HEADINGS, ("input", "", dimensions(shape), *[""] * 5)]
    for stage in stages:
        cost = stage.cost
        field = shape[1:] if max(stage.field.size) >= WHOLE_NUMBER else stage.field.size
        as_dense = (
            (math.prod(stage.input_shape) + 1) * math.prod(stage.shape) if cost.weights_per_filter else 0
        )
        counts = (_count(value) for value in (cost.weights_per_filter, cost.parameters, cost.multiply_adds))
        names = stage.name, stage.operator
        rows.append((*names, dimensions(stage.shape), *counts, dimensions(field), _count(as_dense)))
    parameters = sum(stage.cost.parameters for stage in stages)
    multiply_adds = sum(stage.cost.multiply_adds for stage in stages)
    rows.append(("total", "", "", "", f"{parameters:,}", f"{multiply_adds:,}", "", ""))
    # The names of a described network's layers already say what they do.
    shown = [at for at, heading in enumerate(HEADINGS) if heading != "operator" or stages[0].operator]
    columns = [_aligned([row[at] for row in rows], left=at < 2) for at in shown]
    return "".join("  ".join(cells).rstrip() + "\n" for cells in zip(*columns, strict=True))


def feeding(loading: Loading, shape: Shape) -> str:
    """What is done to a picture on its way into a model."""
    steps = ["at its own size"]
    if loading.resize:
        fitting = FITTING[loading.fit].format(
            size=dimensions(loading.resize), larger=dimensions(loading.size_before_crop())
        )
        steps = [f"{fitting} ({loading.resample})"]
    colours = (
        "grey"
        if loading.gray
        else f"{shape[0]} channels"
        if shape[0] != 3
        else "BGR"
        if loading.bgr
        else "RGB"
    )
    steps.append(f"{colours}, from 0 to {loading.white:g}")
    if loading.normalize:
        means, deviations = (", ".join(f"{value:g}" for value in values) for values in loading.normalize)
        steps += [f"minus {means}", f"divided by {deviations}"]
    return f"The model is fed each picture {'; '.join(steps)}."


def _aligned(cells: list[str], left: bool) -> list[str]:
    width = max(map(len, cells))
    return [cell.ljust(width) if left else cell.rjust(width) for cell in cells]


def _count(value: int) -> str:
    return f"{value:,}" if value else ""
