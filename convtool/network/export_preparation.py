"""Decide which steps of a picture's preparation go inside an exported graph."""

from typing import NamedTuple

import numpy as np

from convtool.errors import ConvtoolError
from convtool.files.array_reading import ArrayReading
from convtool.files.preparing import Loading
from convtool.layers.channels import Rescale, Take
from convtool.layers.layer import Layer


class SplitPreparation(NamedTuple):
    """The preparation of a picture, split in two."""

    outside: Loading
    """How a picture is read and brought to its size. The file records this."""
    layers: list[Layer]
    """What the graph then does to its values."""
    options: list[str]
    """The options that those layers stand for."""


def split_preparation(loading: Loading, channels: int) -> SplitPreparation:
    """Move into the graph whatever can be done to pixels from 0 to 1 that already have their size."""
    # Inverting must come before padding, must leave alpha alone, and needs to know where white is.
    inverts = loading.invert and loading.fit != "pad" and loading.alpha != "channel" and not loading.divide_by
    white = 1 if loading.divide_by else loading.white
    mean, deviation = np.array(loading.normalize or ((0,), (1,)), np.float64)
    if len(mean) not in (1, channels):
        raise ConvtoolError(f"--normalize has values for {len(mean)} channels, but the input has {channels}")
    scale = (-white if inverts else white) / deviation
    shift = ((white if inverts else 0) - mean) / deviation
    layers: list[Layer] = []
    if loading.bgr and channels >= 3:
        layers.append(Take((2, 1, 0, *range(3, channels))))
    if (scale != 1).any() or shift.any():
        layers.append(Rescale(scale, shift))
    outside = loading._replace(
        gray=loading.gray or channels == 1,
        white=1,
        normalize=None,
        bgr=False,
        invert=loading.invert and not inverts,
        arrays=loading.arrays or ArrayReading(channels),
    )
    done = {"bgr": loading.bgr, "invert": inverts, "normalize": loading.normalize}
    return SplitPreparation(outside, layers, [option for option, is_done in done.items() if is_done])
