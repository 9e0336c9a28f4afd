"""The confusion matrix, beside the mistakes that a model was surest of."""

import os
from collections.abc import Sequence
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from convtool.drawing.figures.charts import chart, save_chart
from convtool.drawing.wording import printable, shortened

MAX_MISTAKES = 12
MISTAKE_COLUMNS = 4
MAX_DRAWN_CLASSES = 40
MAX_NUMBERED_CLASSES = 20
MAX_LEVEL_CHARACTERS = 30  # The names under the matrix are slanted if together they are longer than this.

# These are in inches.
HEIGHT = 6.5
WIDTH_OF_MATRIX = 7
WIDTH_WITH_MISTAKES = 13


class Mistake(NamedTuple):
    """An image that a model put in the wrong class."""

    name: str
    truth: str
    guess: str
    confidence: float
    pixels: np.ndarray
    """Its thumbnail, of shape (H, W, 3), from 0 to 1."""


def write_confusion(
    out: BinaryIO,
    kind: str,
    title: str,
    classes: Sequence[str],
    confusion: np.ndarray,
    mistakes: Sequence[Mistake],
) -> None:
    """Write the figure in the format `kind`. `confusion` has a row of counts for each true class."""
    with chart(WIDTH_WITH_MISTAKES if mistakes else WIDTH_OF_MATRIX, HEIGHT) as figure:
        if mistakes:
            matrix_part, mistakes_part = figure.subfigures(1, 2)
        else:
            matrix_part = figure.subfigures(1, 1)
        matrix_part.suptitle(title, weight="bold")
        _draw_matrix(matrix_part.subplots(), classes, confusion)
        if mistakes:
            _draw_mistakes(mistakes_part, mistakes)
        save_chart(out, figure, kind)


def _draw_matrix(axes: Any, classes: Sequence[str], confusion: np.ndarray) -> None:
    """Draw the matrix, with each cell shaded by its share of its true class."""
    drawn = _most_confused(confusion)
    counts = confusion[np.ix_(drawn, drawn)]
    shares = counts / np.maximum(1, confusion.sum(1)[drawn, None])
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    _name_classes(axes, [_label(classes[index], 18) for index in drawn])
    xlabel = "taken for"
    if len(drawn) < len(classes):
        xlabel += f" ({len(drawn)} of {len(classes):,} classes)"
    axes.set(xlabel=xlabel, ylabel="true class")
    axes.spines[:].set_visible(True)
    if len(drawn) <= MAX_NUMBERED_CLASSES:
        _print_counts(axes, counts, shares)


def _most_confused(confusion: np.ndarray) -> np.ndarray:
    """Return the classes to draw, in order. Of very many, those with the most errors and samples are kept."""
    appearances = confusion.sum(0) + confusion.sum(1)
    errors = appearances - 2 * confusion.diagonal()
    worst_first = np.lexsort((-appearances, -errors))
    return np.sort(worst_first[:MAX_DRAWN_CLASSES])


def _name_classes(axes: Any, names: Sequence[str]) -> None:
    size = min(10, 260 / len(names))
    slant = {}
    if sum(map(len, names)) > MAX_LEVEL_CHARACTERS:
        slant = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    axes.set_xticks(range(len(names)), names, fontsize=size, **slant)
    axes.set_yticks(range(len(names)), names, fontsize=size)


def _print_counts(axes: Any, counts: np.ndarray, shares: np.ndarray) -> None:
    size = min(13, 95 / len(counts))
    for row, column in np.argwhere(counts):
        colour = "white" if shares[row, column] > 0.5 else "black"
        axes.text(column, row, f"{counts[row, column]:,}", ha="center", va="center", color=colour, size=size)


def _draw_mistakes(subfigure: Any, mistakes: Sequence[Mistake]) -> None:
    subfigure.suptitle("the mistakes that it was surest of", weight="bold")
    grid = subfigure.add_gridspec(MAX_MISTAKES // MISTAKE_COLUMNS, MISTAKE_COLUMNS)
    for index, mistake in enumerate(mistakes):
        axes = subfigure.add_subplot(grid[index])
        axes.imshow(np.nan_to_num(mistake.pixels).clip(0, 1))
        truth, guess = _label(mistake.truth, 16), _label(mistake.guess, 14)
        axes.set_title(f"is {truth}\nsaid {guess} ({mistake.confidence:.0%})", size=9, weight="normal")
        axes.set_xlabel(_label(os.path.basename(mistake.name), 22), size=8)
        axes.set(xticks=[], yticks=[])
        axes.spines[:].set_visible(True)


def _label(text: str, max_length: int) -> str:
    return shortened(printable(text), max_length)
