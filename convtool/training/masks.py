"""A mask in memory: the labels that it has, and the pixels that have each."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from convtool.errors import ConvtoolError
from convtool.network.mask_labels import COLOURED, packed

COLOUR_LEVELS = 1 << 16  # A packed colour has this many levels in each channel.


class MaskOptions(NamedTuple):
    """The choices that bear on reading one mask."""

    clear_is_unmarked: bool = True
    """Whether transparent and nodata pixels mark nothing."""
    palette_as_colours: bool = False
    """Whether the labels of a mask with a palette are its colours, and not its indices."""
    known_labels: Collection[int] = ()
    """The model's labels, if it has been trained."""
    output_count: int = 0
    """How many classes the network has, if it is about to be trained."""

    def can_all_be_labels(self, values: np.ndarray) -> bool:
        """Tell whether every one of a mask's values can be a label. None is then taken for a blend."""
        others = set(values.tolist()) - {0, 255}  # These two may mark nothing, and then need no output.
        return others <= set(self.known_labels) or len(others) <= self.output_count


class Mask(NamedTuple):
    """The labels of one image's pixels. A label is a grey level, a palette index or a packed colour."""

    labels: np.ndarray
    """The labels that occur, in rising order."""
    ranks: np.ndarray
    """For each pixel of (H, W), the position of its label in `labels`, from 1. It is 0 if there is none."""
    counts: np.ndarray
    """How many pixels have each label."""
    palette: dict[int, int] | None = None
    """The colour of each label, if the labels are palette indices."""

    def per_pixel(self, values: np.ndarray, unlabelled: int, dtype: np.dtype) -> np.ndarray:
        """Turn a value for each label into an (H, W) array. A pixel without a label gets `unlabelled`."""
        by_rank = np.insert(values, 0, unlabelled).astype(dtype)
        return np.asarray(by_rank[self.ranks])


def mask_from_values(values: np.ndarray, is_labelled: np.ndarray) -> Mask:
    """Make a mask from (1, H, W) levels or (3, H, W) colours, of the pixels that (H, W) `is_labelled` picks.

    Masks have long runs of one value, so only the first pixel of each run is sorted.
    """
    starts_run = np.ones(is_labelled.shape, bool)
    starts_run[:, 1:] = is_labelled[:, 1:] != is_labelled[:, :-1]
    starts_run[:, 1:] |= (values[:, :, 1:] != values[:, :, :-1]).any(0) & is_labelled[:, 1:]
    run_lengths = np.diff(np.flatnonzero(starts_run), append=starts_run.size)
    run_is_labelled = is_labelled[starts_run]
    run_values = values[:, starts_run & is_labelled]

    limit = COLOURED if len(values) == 1 else COLOUR_LEVELS
    if run_values.size and float(run_values.max()) >= limit:
        raise ConvtoolError(f"it holds {run_values.max():g}, which is too large for a label")
    labels, label_indices = np.unique(packed(run_values), return_inverse=True)
    run_ranks = np.zeros(len(run_lengths), np.min_scalar_type(len(labels)))
    run_ranks[run_is_labelled] = label_indices + 1
    counts = np.bincount(label_indices, run_lengths[run_is_labelled], len(labels)).astype(np.int64)
    return Mask(labels, run_ranks.repeat(run_lengths).reshape(is_labelled.shape), counts)
