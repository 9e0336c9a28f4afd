"""The panel of a layer's kernels."""

from collections.abc import Sequence

import numpy as np

from convtool.drawing.colours import DIVERGING, coloured, weight_limit
from convtool.drawing.figures.panel_types import ColourBar, Panel, Tile
from convtool.drawing.wording import TURNED, joined, value_range
from convtool.terms import dimensions


def kernel_panel(
    kernels: Sequence[np.ndarray],
    captions: Sequence[str],
    all_weights: np.ndarray,
    *,
    in_colour: bool,
    is_turned: bool,
    shares_scale: bool = True,
) -> Panel:
    """Return a panel of some (C, kh, kw) kernels, out of a layer's (F, C, kh, kw) weights.

    Zero is white, or grey in a colour tile. Unless it is drawn in colour, a kernel shows only the channel
    that has the most weight.
    """
    shared_limit, clips = weight_limit(all_weights)
    tiles = []
    for kernel, caption in zip(kernels, captions, strict=True):
        planes = kernel if in_colour else _strongest_channel(kernel)[None]
        limit = shared_limit if shares_scale else float(np.abs(planes).max()) or 1
        values = None if in_colour else planes[0]
        tiles.append(Tile(coloured(planes, -limit, limit, DIVERGING), caption, values))

    notes = [joined(dimensions(all_weights.shape), value_range(all_weights.min(), all_weights.max()))]
    channel_count = len(kernels[0])
    if channel_count > 1 and not in_colour:
        notes.append(f"each one's strongest channel of {channel_count}")
    if is_turned:
        notes.append(f"{TURNED}, as they lie on the image")
    cmap = "gray" if in_colour else DIVERGING
    if shares_scale:
        colour_bar = ColourBar.for_range(cmap, -shared_limit, shared_limit, clips, clips)
    else:
        colour_bar = ColourBar(cmap, "negative", "positive")
        notes.append("each on its own scale")
    return Panel("kernels", notes, tiles, colour_bar)


def _strongest_channel(kernel: np.ndarray) -> np.ndarray:
    return np.asarray(kernel[np.abs(kernel).sum((1, 2)).argmax()])
