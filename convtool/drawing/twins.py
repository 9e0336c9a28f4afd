"""A layer of ours that gives the same numbers as a graph's stage, so that its windows can be shown."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from convtool.engine.applying import apply_all
from convtool.engine.maps import Maps
from convtool.errors import ConvtoolError
from convtool.layers.activation import FUNCTIONS
from convtool.layers.convolution import Convolution
from convtool.layers.layer import Layer
from convtool.layers.pooling import Pooling
from convtool.layers.sliding import Sliding
from convtool.network.model import Field, Model, Stage

MOST_VALUES, MOST_MULTIPLY_ADDS = 1_000_000, 150_000_000
TOLERANCE = 1e-4  # of the stage's largest value


class Twin(NamedTuple):
    layer: Layer | None = None
    activation: str = ""  # where the stage ends in one, as a Keras layer may


def twin_of(model: Model, stage: Stage, field_before: Field, before: Maps, after: Maps) -> Twin:
    """The receptive fields suggest a few layers, and only one whose maps match is taken."""
    is_small = max(math.prod(before.shape), math.prod(after.shape)) <= MOST_VALUES
    if not is_small or stage.cost.multiply_adds > MOST_MULTIPLY_ADDS or len(after.shape) != 3:
        return Twin()
    for layer in _candidates(model, stage, field_before) if len(before.shape) == 3 else ():
        try:
            if layer.output_shape(before.shape) != after.shape:
                continue
        except ConvtoolError:
            continue
        ours, theirs = apply_all([layer], before).to_array(), after.to_array()
        for name in ("", *FUNCTIONS):
            values = FUNCTIONS[name](ours.copy()) if name else ours
            if np.abs(values - theirs).max() <= TOLERANCE * np.abs(theirs).max():
                return Twin(layer, name)
    return Twin()


def _candidates(model: Model, stage: Stage, before: Field) -> Iterator[Layer]:
    down, across = (max(1, stage.field.jump[axis] // before.jump[axis]) for axis in (0, 1))
    rows, columns = ((stage.field.size[axis] - before.size[axis]) // before.jump[axis] + 1 for axis in (0, 1))
    if not 1 <= min(rows, columns) <= max(rows, columns) <= max(stage.input):
        return
    if "pool" in stage.operator.lower():
        for mode in ("valid", "same"):
            method = "max" if "max" in stage.operator.lower() else "mean"
            yield Pooling((rows, columns), (down, across), method, mode=mode)
    elif model.kernels(stage.name) is not None and hasattr(model, "bank"):
        bank = model.bank(stage.name)
        height, width = bank.weights.shape[-2:]
        dilation = max(1, (rows - 1) // max(1, height - 1)), max(1, (columns - 1) // max(1, width - 1))
        valid = Sliding(stride=(down, across), dilation=dilation, correlate=True)
        for sliding in valid, valid._replace(padding=(rows // 2, columns // 2)), valid._replace(mode="same"):
            yield Convolution(bank.weights, bank.bias, sliding)
