"""A network's stages as a table."""

import math

from convtool.models.model import Stage
from convtool.terms import Shape, dimensions

HEADINGS = (
    "layer",
    "shape",
    "weights per filter",
    "parameters",
    "multiply-adds",
    "receptive field",
    "as dense",
)


def summary_table(stages: list[Stage], shape: Shape) -> str:
    rows = [HEADINGS, ("input", dimensions(shape), *[""] * 5)]
    for stage in stages:
        cost = stage.cost
        field = tuple(map(min, stage.field.size, shape[1:]))
        as_dense = (math.prod(stage.input) + 1) * math.prod(stage.shape) if cost.weights_per_filter else 0
        counts = (_count(value) for value in (cost.weights_per_filter, cost.parameters, cost.multiply_adds))
        rows.append((stage.name, dimensions(stage.shape), *counts, dimensions(field), _count(as_dense)))
    parameters = sum(stage.cost.parameters for stage in stages)
    multiply_adds = sum(stage.cost.multiply_adds for stage in stages)
    rows.append(("total", "", "", f"{parameters:,}", f"{multiply_adds:,}", "", ""))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip() + "\n"
        for row in rows
    ]
    return "".join(lines)


def _count(value: int) -> str:
    return f"{value:,}" if value else ""
