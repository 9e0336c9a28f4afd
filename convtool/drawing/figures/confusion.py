"""The confusion matrix, beside the mistakes that a model was surest of."""

import os
from collections.abc import Sequence
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from convtool.drawing.figures.charts import chart, save_chart

MOST_MISTAKES, MISTAKE_COLUMNS = 12, 4
MOST_DRAWN, MOST_NUMBERED = 40, 20  # classes


class Mistake(NamedTuple):
    name: str
    truth: str
    guess: str
    confidence: float
    pixels: np.ndarray  # (H, W, 3), from 0 to 1


def write_confusion(
    out: BinaryIO,
    kind: str,
    title: str,
    classes: Sequence[str],
    confusion: np.ndarray,
    mistakes: Sequence[Mistake],
) -> None:
    with chart(13 if mistakes else 7, 6.5) as figure:
        parts = np.atleast_1d(figure.subfigures(1, 1 + bool(mistakes)))
        parts[0].suptitle(title, weight="bold")
        _draw_matrix(parts[0].subplots(), classes, confusion)
        if mistakes:
            parts[1].suptitle("the mistakes that it was surest of", weight="bold")
            grid = parts[1].add_gridspec(MOST_MISTAKES // MISTAKE_COLUMNS, MISTAKE_COLUMNS)
            for place, mistake in enumerate(mistakes):
                _draw_mistake(parts[1].add_subplot(grid[place]), mistake)
        save_chart(out, figure, kind)


def _draw_matrix(axes: Any, classes: Sequence[str], confusion: np.ndarray) -> None:
    """Of very many classes, those that are most often confused."""
    involved = confusion.sum(0) + confusion.sum(1)
    shown = np.sort(np.lexsort((-involved, 2 * confusion.diagonal() - involved))[:MOST_DRAWN])
    counts, names = confusion[np.ix_(shown, shown)], [_shortened(classes[at], 18) for at in shown]
    shares = counts / np.maximum(1, confusion.sum(1)[shown, None])
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    size, slant = min(10, 260 / len(names)), {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    axes.set_xticks(range(len(names)), names, fontsize=size, **(slant if sum(map(len, names)) > 30 else {}))
    axes.set_yticks(range(len(names)), names, fontsize=size)
    note = f" ({len(shown)} of {len(classes):,} classes)" * (len(shown) < len(classes))
    axes.set(xlabel=f"taken for{note}", ylabel="true class")
    axes.spines[:].set_visible(True)
    for row, column in np.argwhere(counts) if len(names) <= MOST_NUMBERED else ():
        colour = "white" if shares[row, column] > 0.5 else "black"
        axes.text(
            column,
            row,
            f"{counts[row, column]:,}",
            ha="center",
            va="center",
            color=colour,
            size=min(13, 95 / len(names)),
        )


def _draw_mistake(axes: Any, mistake: Mistake) -> None:
    axes.imshow(np.nan_to_num(mistake.pixels).clip(0, 1))
    truth, guess = _shortened(mistake.truth, 16), _shortened(mistake.guess, 14)
    axes.set_title(f"is {truth}\nsaid {guess} ({mistake.confidence:.0%})", size=9, weight="normal")
    axes.set_xlabel(_shortened(os.path.basename(mistake.name), 22), size=8)
    axes.set(xticks=[], yticks=[])
    axes.spines[:].set_visible(True)


def _shortened(text: str, most: int) -> str:
    text = "".join(char if char.isprintable() else "\ufffd" for char in text)
    return text if len(text) <= most else f"{text[: most // 2]}…{text[most // 2 + 1 - most :]}"
