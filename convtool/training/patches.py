"""Cut the samples for learning from masks: patches of the feature maps that the fixed front gives.

A patch is trained only on the marks in its core, where it gives just what the whole maps would. For filters
of 1x1, a patch is one pixel.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from convtool.arithmetic.windows import windows_covering
from convtool.engine.maps import Maps, byte_count
from convtool.layers.window import PIXEL
from convtool.network.network import Network
from convtool.terms import Pair, Shape
from convtool.training.mask_placing import targets_on_maps
from convtool.training.samples import UNMARKED, Samples

SMALLEST_CORE = 8
# Past either of these, the classes with the most marks are thinned.
MAX_PIXELS = 300_000
MAX_BYTES = 256 << 20


class PatchGeometry(NamedTuple):
    """The sizes of the patches for one network. Each pair is for the rows and then the columns."""

    network: Network
    shape: Shape
    """The (C, H, W) of a patch."""
    output_size: Pair
    """The size of the maps that the network gives for a patch."""
    core: Pair
    """The size of the part of those maps that is trained on."""
    margin: Pair
    """The outputs on each side of the core, which may see the patch's own padding."""
    stride: Pair
    """How many pixels of a patch lie between two neighbouring outputs."""


def patch_geometry(network: Network, smallest_shape: Shape) -> PatchGeometry:
    """Choose the patches for the layers that are trained, given the smallest (C, H, W) that they will get."""
    stages = network.stages(smallest_shape)
    stride = np.ones(2, int)
    padding = np.zeros(2, int)
    # A merge only adds a shorter path, so the stages in order are the path with the most padding.
    for stage in stages:
        window = stage.window or PIXEL
        padding += np.max(window.pads, 1) * stride
        stride = stride * window.stride
    margin = np.ceil(padding / stride).astype(int)

    receptive_field = np.array(stages[-1].field.size)
    core = np.where(receptive_field > 1, np.maximum(SMALLEST_CORE, receptive_field // stride), 1)
    whole_output_size = np.array(stages[-1].shape[1:])
    output_size = np.minimum(whole_output_size, core + 2 * margin)
    # Taking whole strides off the maps leaves each layer's padding as it is.
    size = np.array(smallest_shape[1:]) - (whole_output_size - output_size) * stride
    shape = (smallest_shape[0], *_pair(size))
    return PatchGeometry(network, shape, _pair(output_size), _pair(core), _pair(margin), _pair(stride))


def _pair(values: np.ndarray) -> Pair:
    return int(values[0]), int(values[1])


def cut_patches(
    classes: np.ndarray, features: Maps, geometry: PatchGeometry, share: float, rng: np.random.Generator
) -> Samples:
    """Cut patches around the marks of one image, whose (H, W) `classes` count from 0 or are UNMARKED.

    `share` is how much of all the samples each class of this image may give.
    """
    output = geometry.network.output_form(features.form)
    targets = targets_on_maps(classes, output.channels.placement, output.shape[1:])
    core_side = math.isqrt(math.prod(geometry.core))  # A stroke through a core marks about this many pixels.
    most_patches = min(MAX_PIXELS // core_side, MAX_BYTES // byte_count(geometry.shape))
    core_corners = _choose_cores(targets, geometry.core, math.ceil(most_patches * share), rng)

    # Corners are counted in outputs. Near an edge of the maps, a patch is moved inwards around its core.
    last_corner = (np.array(features.shape[1:]) - geometry.shape[1:]) // geometry.stride
    corners = np.clip(core_corners - geometry.margin, 0, last_corner)
    patch_targets = _targets_in_cores(targets, corners, core_corners, geometry)
    values = _read_patches(features, corners * geometry.stride, geometry.shape)
    is_usable = np.isfinite(values).all((1, 2, 3)) & (patch_targets != UNMARKED).any((1, 2))
    return Samples(values[is_usable], patch_targets[is_usable])


def _choose_cores(targets: np.ndarray, core: Pair, per_class: int, rng: np.random.Generator) -> np.ndarray:
    """Tile (h, w) targets with cores, and return the (N, 2) top left corners of some that have each class."""
    grid_rows = math.ceil(targets.shape[0] / core[0])
    grid_columns = math.ceil(targets.shape[1] / core[1])
    pads = (0, grid_rows * core[0] - targets.shape[0]), (0, grid_columns * core[1] - targets.shape[1])
    padded = np.pad(targets, pads, constant_values=UNMARKED)
    is_chosen = np.zeros(grid_rows * grid_columns, bool)
    for class_number in range(targets.max() + 1):
        candidates = np.flatnonzero(windows_covering(padded == class_number, size=core, stride=core))
        is_chosen[rng.choice(candidates, min(per_class, len(candidates)), replace=False)] = True
    return np.asarray(np.argwhere(is_chosen.reshape(grid_rows, grid_columns)) * core)


def _targets_in_cores(
    targets: np.ndarray, corners: np.ndarray, core_corners: np.ndarray, geometry: PatchGeometry
) -> np.ndarray:
    """Return the (N, h, w) targets of the patches at these corners, with all but their cores UNMARKED."""

    def is_outside_core(axis: int) -> np.ndarray:
        lines = corners[:, axis, None] + np.arange(geometry.output_size[axis])
        offsets = lines - core_corners[:, axis, None]
        return np.asarray((offsets < 0) | (offsets >= geometry.core[axis]))

    rows, columns = corners.T
    patch_targets: np.ndarray = sliding_window_view(targets, geometry.output_size)[rows, columns]
    patch_targets[is_outside_core(0)] = UNMARKED
    patch_targets.swapaxes(1, 2)[is_outside_core(1)] = UNMARKED
    return patch_targets


def _read_patches(features: Maps, corners: np.ndarray, shape: Shape) -> np.ndarray:
    """Return the (N, C, H, W) patches at (N, 2) corners. Only the strips that hold a patch are computed."""
    patch_rows = shape[1]
    values = np.empty((len(corners), *shape), np.float32)
    strip_numbers = corners[:, 0] // max(features.strip_rows, patch_rows)

    def read_strip(number: int) -> None:
        in_strip = strip_numbers == number
        rows, columns = corners[in_strip].T
        top = int(rows.min())
        strip = features.read(top, int(rows.max()) + patch_rows)[0]
        values[in_strip] = sliding_window_view(strip, shape)[0, rows - top, columns]

    features.workers.run(read_strip, np.unique(strip_numbers))
    return values
