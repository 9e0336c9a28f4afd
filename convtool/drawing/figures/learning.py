"""A training's curves, beside the first filters before and after it. A GIF shows the filters forming."""

import math
from collections.abc import Sequence
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from convtool.drawing.figures.charts import chart, save_chart

SIZE_IN_INCHES = (11, 4.8)
FRAME_MILLISECONDS = 150
PAUSE_MILLISECONDS = 2000
CURVES = ("loss", "accuracy")
MAX_DOTTED_EPOCHS = 30
MIN_TILE_SIDE = 12  # A filter is enlarged to this many pixels, so that the gaps can be thin beside it.
TILE_SIDE_PER_GAP = 14


class History(NamedTuple):
    """What is drawn of a training."""

    layer: str
    """The name of the first layer that learned."""
    snapshots: Sequence[tuple[float, np.ndarray]]
    """Pairs of a number of epochs and that layer's weights after so many."""
    epochs: np.ndarray
    """A row for each epoch: the loss and the accuracy in training, and then the same in validation or NaN."""


def write_history(out: BinaryIO, kind: str, history: History) -> None:
    """Write the figure as png, svg or pdf, or the animation as gif."""
    with chart(*SIZE_IN_INCHES) as figure:
        if kind == "gif":
            frames = _frames(figure, history)
            durations = [FRAME_MILLISECONDS] * (len(frames) - 1) + [PAUSE_MILLISECONDS]
            frames[0].save(out, "GIF", save_all=True, append_images=frames[1:], duration=durations, loop=0)
        else:
            _draw_before_and_after(figure, history)
            save_chart(out, figure, kind)


def _draw_before_and_after(figure: Any, history: History) -> None:
    axes = figure.subplot_mosaic([["loss", "before", "after"], ["accuracy", "before", "after"]])
    _draw_curves(axes, history.epochs)
    _, first_weights = history.snapshots[0]
    _, last_weights = history.snapshots[-1]
    _draw_filters(axes["before"], first_weights, f"{history.layer} before")
    _draw_filters(axes["after"], last_weights, f"{history.layer} after")


def _frames(figure: Any, history: History) -> list[Any]:
    """Return a Pillow image for each snapshot. Only what moves is drawn again."""
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from PIL import Image

    axes = figure.subplot_mosaic([["loss", "filters"], ["accuracy", "filters"]])
    _draw_curves(axes, history.epochs)
    _, first_weights = history.snapshots[0]
    filters = _draw_filters(axes["filters"], first_weights, history.layer)
    title = axes["filters"].title
    cursors = [axes[curve].axvline(0, color="black", linewidth=0.8) for curve in CURVES]
    moving = [filters, title, *cursors]
    for artist in moving:
        artist.set_animated(True)
    canvas: Any = FigureCanvasAgg(figure)
    canvas.draw()
    background = canvas.copy_from_bbox(figure.bbox)

    frames = []
    for epochs, weights in history.snapshots:
        filters.set_data(_filter_picture(weights))
        title.set_text(f"{history.layer} after {epochs:.2f} epochs")
        for cursor in cursors:
            cursor.set_xdata([epochs, epochs])
        canvas.restore_region(background)
        for artist in moving:
            figure.draw_artist(artist)
        frames.append(Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB").quantize())
    return frames


def _draw_curves(axes: dict[str, Any], epochs: np.ndarray) -> None:
    epoch_numbers = np.arange(1, len(epochs) + 1)
    marker = "." if len(epochs) <= MAX_DOTTED_EPOCHS else ""
    training, validation = np.hsplit(epochs, 2)
    for column, curve in enumerate(CURVES):
        for label, values in (("training", training[:, column]), ("validation", validation[:, column])):
            if not np.isnan(values).all():
                axes[curve].plot(epoch_numbers, values, label=label, marker=marker)
        axes[curve].set(title=curve, xlim=(0, 1.03 * len(epochs)))
        axes[curve].locator_params("x", integer=True)
    axes["loss"].set_ylim(bottom=0)
    axes["loss"].legend()
    axes["accuracy"].set_xlabel("epoch")
    axes["accuracy"].yaxis.set_major_formatter(lambda value, _: f"{100 * value:.4g}%")


def _draw_filters(axes: Any, weights: np.ndarray, title: str) -> Any:
    """Draw a layer's filters, and return matplotlib's image of them."""
    axes.set_title(title)
    aspect = "auto" if _is_table(weights) else "equal"
    image = axes.imshow(_filter_picture(weights), interpolation="nearest", aspect=aspect)
    axes.spines[:].set_visible(False)
    if _is_table(weights):
        axes.set(xlabel="input", ylabel="filter")
        axes.locator_params(integer=True)
    else:
        shows_every_channel = weights.shape[1] in (1, 3)
        note = "" if shows_every_channel else "each filter's strongest channel"
        axes.set(xticks=[], yticks=[], xlabel=note)
    return image


def _is_table(weights: np.ndarray) -> bool:
    """Tell whether each filter has one weight for each input, as in a dense layer or a 1x1 convolution."""
    return bool(weights[0, 0].size == 1)


def _filter_picture(weights: np.ndarray) -> np.ndarray:
    """Turn weights of shape (F, C, kh, kw) or (F, C) into a picture of shape (H, W, 3), from 0 to 1.

    Each filter is on its own scale, on which 0 is mid-grey. In a table, each filter is a row.
    """
    largest = np.abs(weights).max(tuple(range(1, weights.ndim)), keepdims=True)
    levels = 0.5 + weights / (2 * largest + 1e-30)  # The tiny term is for a filter of zeros.
    if _is_table(weights):
        return np.asarray(levels.reshape(len(levels), -1, 1).repeat(3, 2))
    if weights.shape[1] != 3:
        strongest_channels = np.square(weights).sum((2, 3)).argmax(1)
        levels = levels[np.arange(len(levels)), strongest_channels, None]
    mosaic = _mosaic(levels.transpose(0, 2, 3, 1))
    return np.broadcast_to(mosaic, (*mosaic.shape[:2], 3))


def _mosaic(tiles: np.ndarray) -> np.ndarray:
    """Lay tiles of shape (N, h, w, planes) out in a square with white gaps, of shape (H, W, planes)."""
    zoom = math.ceil(MIN_TILE_SIDE / max(tiles.shape[1:3]))
    tiles = tiles.repeat(zoom, 1).repeat(zoom, 2)
    gap = math.ceil(max(tiles.shape[1:3]) / TILE_SIDE_PER_GAP)
    columns = math.isqrt(len(tiles) - 1) + 1  # This is the square root, rounded up.
    blank_tiles = -len(tiles) % columns
    tiles = np.pad(tiles, [(0, blank_tiles), (gap, gap), (gap, gap), (0, 0)], constant_values=1)
    return np.vstack([np.hstack(list(row)) for row in np.split(tiles, len(tiles) // columns)])
