"""Find where a mask's pixels lie on feature maps that have been cropped, resized or strided."""

import numpy as np

from convtool.channels import Placement
from convtool.terms import Shape
from convtool.training.samples import UNMARKED


def _corner(placement: Placement) -> list[float]:
    """Return the corner of the maps, moved by a hair towards the mask's own where they have its step.

    An even kernel shifts its maps by half a pixel, so that each pixel lies evenly between two of the mask.
    Training and evaluation must both take the same one.
    """
    return [corner * (1 - 1e-6) if step == 1 else corner for corner, step in zip(*placement, strict=True)]


def map_lines_over_mask(mask_size: Shape, placement: Placement) -> list[np.ndarray]:
    """Return the row of the maps over each row of the mask, and the same for columns. Some may be outside."""
    return [
        np.floor((np.arange(length) + 0.5 - corner) / step).astype(np.intp)
        for length, corner, step in zip(mask_size, _corner(placement), placement.step, strict=True)
    ]


def _mask_lines_under_maps(map_size: Shape, placement: Placement) -> list[np.ndarray]:
    """Return the row of the mask under the centre of each row of the maps, and the same for columns."""
    return [
        np.floor(corner + (np.arange(length) + 0.5) * step).astype(np.intp)
        for length, corner, step in zip(map_size, _corner(placement), placement.step, strict=True)
    ]


def targets_on_maps(classes: np.ndarray, placement: Placement, map_size: Shape) -> np.ndarray:
    """Give each pixel of (h, w) maps the class that the (H, W) `classes` have at its centre.

    If the centre is UNMARKED, any other mark under the pixel serves, so that a thin stroke survives a stride.
    """
    rows, columns = _mask_lines_under_maps(map_size, placement)
    targets = classes.take(rows, 0, mode="clip").take(columns, 1, mode="clip")
    targets[~_is_inside(rows, classes.shape[0])] = UNMARKED
    targets[:, ~_is_inside(columns, classes.shape[1])] = UNMARKED
    if max(placement.step) > 1:
        _add_off_centre_marks(targets, classes, placement)
    return targets


def _add_off_centre_marks(targets: np.ndarray, classes: np.ndarray, placement: Placement) -> None:
    map_rows, map_columns = map_lines_over_mask(classes.shape, placement)
    is_covered_column = _is_inside(map_columns, targets.shape[1])
    for mask_row in np.flatnonzero(_is_inside(map_rows, targets.shape[0])):
        row_of_targets = targets[map_rows[mask_row]]
        marked_columns = np.flatnonzero(is_covered_column & (classes[mask_row] != UNMARKED))
        needed_columns = marked_columns[row_of_targets[map_columns[marked_columns]] == UNMARKED]
        row_of_targets[map_columns[needed_columns]] = classes[mask_row, needed_columns]


def _is_inside(lines: np.ndarray, length: int) -> np.ndarray:
    return (lines >= 0) & (lines < length)
