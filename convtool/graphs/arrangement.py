"""Where the values of a tensor lie on the picture, as `hub/tracing.py` records it in an ONNX file."""

import json
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

METADATA_KEY = "convtool.arrangements"


class Arrangement(NamedTuple):
    """How to read one tensor as maps."""

    axes: Sequence[int]
    """The axes along which the position changes. Together they list the tokens; the others are channels."""
    grid: Sequence[int]
    """The rows and columns of each map."""
    tokens: Sequence[int] | None = None
    """The token in each cell of the grid, row by row. None means every token, in the order it is stored."""

    def maps(self, tensor: np.ndarray) -> np.ndarray:
        """Return the tensor as (C, H, W)."""
        channel_axes = [axis for axis in range(tensor.ndim) if axis not in self.axes]
        channels = math.prod(tensor.shape[axis] for axis in channel_axes)
        by_token = tensor.transpose([*channel_axes, *self.axes]).reshape(channels, -1)
        if self.tokens is not None:
            by_token = by_token[:, list(self.tokens)]
        return by_token.reshape(channels, *self.grid)


def write_arrangements(arrangements: Mapping[str, Arrangement]) -> dict[str, str]:
    """Return the file's metadata. Many tensors share an arrangement, so each is written once."""
    tensor_names: dict[Arrangement, list[str]] = {}
    for name, arrangement in arrangements.items():
        tensor_names.setdefault(arrangement, []).append(name)
    return {METADATA_KEY: json.dumps(list(tensor_names.items()), separators=(",", ":"))}


def read_arrangements(metadata: Mapping[str, str]) -> dict[str, Arrangement] | None:
    """Return the arrangement of each tensor that has one, or None if the graph was never traced."""
    if METADATA_KEY not in metadata:
        return None
    records = [(Arrangement(*fields), names) for fields, names in json.loads(metadata[METADATA_KEY])]
    return {name: arrangement for arrangement, names in records for name in names}
