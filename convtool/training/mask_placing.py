"""Where a mask's pixels lie on maps that have been cropped, resized or strided."""

import numpy as np

from convtool.channels import Placement
from convtool.terms import Shape
from convtool.training.samples import UNMARKED


def covering_lines(mask_size: Shape, placement: Placement) -> list[np.ndarray]:
    """Return the row of the maps over each row of the mask, and the same for columns. Some may be outside."""
    return [
        np.floor((np.arange(length) + 0.5 - corner) / step).astype(np.intp)
        for length, corner, step in zip(mask_size, *placement, strict=True)
    ]


def classes_on_maps(classes: np.ndarray, placement: Placement, size: Shape) -> np.ndarray:
    """Give each pixel of the maps the class that the (H, W) mask has at its centre.

    If the centre is UNMARKED, any other mark under the pixel serves, so that a thin stroke survives a stride.
    """
    rows, columns = (
        np.floor(corner + (np.arange(length) + 0.5) * step).astype(np.intp)
        for length, corner, step in zip(size, *placement, strict=True)
    )
    placed = classes.take(rows, 0, mode="clip").take(columns, 1, mode="clip")
    placed[(rows < 0) | (rows >= classes.shape[0])] = UNMARKED
    placed[:, (columns < 0) | (columns >= classes.shape[1])] = UNMARKED
    if max(placement.step) > 1:
        rows, columns = covering_lines(classes.shape, placement)
        inside = (columns >= 0) & (columns < size[1])
        for row in np.flatnonzero((rows >= 0) & (rows < size[0])):
            line, marks = placed[rows[row]], np.flatnonzero(inside & (classes[row] != UNMARKED))
            marks = marks[line[columns[marks]] == UNMARKED]
            line[columns[marks]] = classes[row, marks]
    return placed
