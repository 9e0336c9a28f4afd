"""Samples from masks: patches of the fixed layers' maps. For filters of 1x1, a patch is one pixel."""

import math
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from convtool.arithmetic.windows import windows_covering
from convtool.engine.maps import Maps, byte_count
from convtool.layers.window import PIXEL
from convtool.network.network import Network
from convtool.terms import Shape
from convtool.training.mask_placing import classes_on_maps
from convtool.training.samples import UNMARKED, Samples

LEAST_CORE = 8
MOST_PIXELS, MOST_BYTES = 300_000, 256 << 20  # past these, the classes with the most marks are thinned


class Patching(NamedTuple):
    """A patch answers for the marks in its core. There it gives just what the whole maps would."""

    network: Network
    shape: Shape
    outputs: Shape
    core: Shape  # in outputs
    margin: Shape  # the outputs on each side of the core, which may see the patch's own padding
    jump: Shape


def patching_for(network: Network, smallest: Shape) -> Patching:
    """For the layers that are trained, and the smallest maps that they will get."""
    stages = network.stages(smallest)
    jump, padding = np.ones(2, int), np.zeros(2, int)
    for stage in stages:
        window = stage.window or PIXEL
        padding += np.max(window.pads, 1) * jump
        jump = jump * window.stride
    margin, field = np.ceil(padding / jump).astype(int), np.array(stages[-1].field.size)
    core = np.where(field > 1, np.maximum(LEAST_CORE, field // jump), 1)
    outputs = np.minimum(stages[-1].shape[1:], core + 2 * margin)
    size = smallest[1:] - (stages[-1].shape[1:] - outputs) * jump
    return Patching(
        network,
        (smallest[0], *size.tolist()),
        *(tuple(each.tolist()) for each in (outputs, core, margin, jump)),
    )


def patches_of(
    classes: np.ndarray,
    maps: Maps,
    patching: Patching,
    share: float,
    rng: np.random.Generator,
) -> Samples:
    """Cut patches around the marks of one image, whose (H, W) `classes` count from 0 or are UNMARKED.

    `share` is how much of all the samples each class of this image may give.
    """
    whole = patching.network.output_form(maps.form)
    labels = classes_on_maps(classes, whole.channels.placement, whole.shape[1:])
    most = min(MOST_PIXELS // math.isqrt(math.prod(patching.core)), MOST_BYTES // byte_count(patching.shape))
    cores = _marked_cores(labels, patching.core, math.ceil(most * share), rng)
    last = (np.array(maps.shape[1:]) - patching.shape[1:]) // patching.jump
    corners = np.clip(cores - patching.margin, 0, last)
    own = sliding_window_view(labels, patching.outputs)[*corners.T]
    for axis in (0, 1):
        lines = corners[:, axis, None] + np.arange(patching.outputs[axis]) - cores[:, axis, None]
        own.swapaxes(1, 1 + axis)[(lines < 0) | (lines >= patching.core[axis])] = UNMARKED
    values = _cut(maps, corners * patching.jump, patching.shape)
    usable = np.isfinite(values).all((1, 2, 3)) & (own != UNMARKED).any((1, 2))
    return Samples(values[usable], own[usable])


def _marked_cores(labels: np.ndarray, core: Shape, most: int, rng: np.random.Generator) -> np.ndarray:
    """The top left corners, (N, 2), of up to `most` cores for each class."""
    height, width = (math.ceil(length / side) for length, side in zip(labels.shape, core, strict=True))
    ragged = (0, height * core[0] - labels.shape[0]), (0, width * core[1] - labels.shape[1])
    padded = np.pad(labels, ragged, constant_values=UNMARKED)
    is_chosen = np.zeros(height * width, bool)
    for each in range(labels.max() + 1):
        cores = np.flatnonzero(windows_covering(padded == each, (core[0], core[1]), (core[0], core[1])))
        is_chosen[rng.choice(cores, min(most, len(cores)), replace=False)] = True
    return np.asarray(np.argwhere(is_chosen.reshape(height, width)) * core)


def _cut(maps: Maps, corners: np.ndarray, shape: Shape) -> np.ndarray:
    """Only the strips that hold a patch are computed."""
    values, strips = (
        np.empty((len(corners), *shape), np.float32),
        corners[:, 0] // max(maps.strip_rows, shape[1]),
    )

    def work(strip: int) -> None:
        rows, columns = corners[strips == strip].T
        band = maps.read(int(rows.min()), int(rows.max()) + shape[1])[0]
        values[strips == strip] = sliding_window_view(band, shape)[0, rows - rows.min(), columns]

    maps.workers.run(work, np.unique(strips))
    return values
