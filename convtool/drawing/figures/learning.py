"""A training's curves, and its first filters before and after; or, as a GIF, while they form."""

import math
from collections.abc import Sequence
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from convtool.drawing.figures.charts import chart, save_chart

FRAME_MILLISECONDS, PAUSE_MILLISECONDS = 150, 2000


class History(NamedTuple):
    layer: str
    snapshots: Sequence[tuple[float, np.ndarray]]  # its weights after so many epochs
    epochs: np.ndarray  # a row each: loss and accuracy, and the same in validation or NaN


def write_history(out: BinaryIO, kind: str, history: History) -> None:
    with chart(11, 4.8) as figure:
        if kind == "gif":
            _animate(out, figure, history)
            return
        axes = figure.subplot_mosaic([["loss", "before", "after"], ["accuracy", "before", "after"]])
        _draw_curves(axes, history.epochs)
        for key, (_, weights) in (("before", history.snapshots[0]), ("after", history.snapshots[-1])):
            _draw_filters(axes[key], weights, f"{history.layer} {key}")
        save_chart(out, figure, kind)


def _animate(out: BinaryIO, figure: Any, history: History) -> None:
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from PIL import Image

    axes = figure.subplot_mosaic([["loss", "filters"], ["accuracy", "filters"]])
    _draw_curves(axes, history.epochs)
    picture = _draw_filters(axes["filters"], history.snapshots[0][1], history.layer)
    cursors = [axes[key].axvline(0, color="black", linewidth=0.8) for key in ("loss", "accuracy")]
    moving, canvas, frames = [picture, axes["filters"].title, *cursors], FigureCanvasAgg(figure), []
    for artist in moving:
        artist.set_animated(True)
    canvas.draw()  # type: ignore[no-untyped-call]
    still = canvas.copy_from_bbox(figure.bbox)  # type: ignore[no-untyped-call]
    for epochs, weights in history.snapshots:
        picture.set_data(_mosaic(weights))
        axes["filters"].title.set_text(f"{history.layer} after {epochs:.2f} epochs")
        for cursor in cursors:
            cursor.set_xdata([epochs, epochs])
        canvas.restore_region(still)  # type: ignore[no-untyped-call]
        for artist in moving:
            figure.draw_artist(artist)
        frames.append(Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB").quantize())  # type: ignore[no-untyped-call]
    durations = [FRAME_MILLISECONDS] * (len(frames) - 1) + [PAUSE_MILLISECONDS]
    frames[0].save(out, "GIF", save_all=True, append_images=frames[1:], duration=durations, loop=0)


def _draw_curves(axes: dict[str, Any], epochs: np.ndarray) -> None:
    numbers = np.arange(1, len(epochs) + 1)
    for column, key in enumerate(("loss", "accuracy")):
        for values, label in zip(epochs.T[column::2], ("training", "validation"), strict=True):
            if not np.isnan(values).all():
                axes[key].plot(numbers, values, label=label, marker="." * (len(epochs) <= 30))
        axes[key].set(title=key, xlim=(0, 1.03 * len(epochs)))
        axes[key].locator_params("x", integer=True)
    axes["loss"].set_ylim(bottom=0)
    axes["loss"].legend()
    axes["accuracy"].set_xlabel("epoch")
    axes["accuracy"].yaxis.set_major_formatter(lambda value, _: f"{100 * value:.4g}%")


def _draw_filters(axes: Any, weights: np.ndarray, title: str) -> Any:
    axes.set_title(title)
    is_table = weights[0, 0].size == 1
    picture = axes.imshow(_mosaic(weights), interpolation="nearest", aspect="auto" if is_table else "equal")
    axes.spines[:].set_visible(False)
    if is_table:
        axes.set(xlabel="input", ylabel="filter")
        axes.locator_params(integer=True)
    else:
        axes.set(
            xticks=[],
            yticks=[],
            xlabel="" if weights.shape[1] in (1, 3) else "each filter's strongest channel",
        )
    return picture


def _mosaic(weights: np.ndarray) -> np.ndarray:
    """RGB, with 0 as mid-grey. Each filter is on its own scale; filters of 1x1 are the rows of a table."""
    levels = 0.5 + weights / (2 * np.abs(weights).max(tuple(range(1, weights.ndim)), keepdims=True) + 1e-30)
    if weights[0, 0].size == 1:
        return np.asarray(levels.reshape(len(levels), -1, 1).repeat(3, 2))
    if weights.shape[1] != 3:
        levels = levels[np.arange(len(levels)), np.square(weights).sum((2, 3)).argmax(1), None]
    zoom = math.ceil(12 / max(weights.shape[2:]))
    tiles = levels.transpose(0, 2, 3, 1).repeat(zoom, 1).repeat(zoom, 2)
    columns, gap = math.isqrt(len(tiles) - 1) + 1, math.ceil(max(tiles.shape[1:3]) / 14)
    tiles = np.pad(tiles, [(0, -len(tiles) % columns), (gap, gap), (gap, gap), (0, 0)], constant_values=1)
    sheet = np.vstack([np.hstack(list(row)) for row in np.split(tiles, len(tiles) // columns)])
    return np.broadcast_to(sheet, (*sheet.shape[:2], 3))
