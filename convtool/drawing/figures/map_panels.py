"""The panels of the input and of feature maps."""

import numpy as np

from convtool.drawing.colours import coloured, photo_of, scale_ranges, without_outliers
from convtool.drawing.figures.panel_types import ColourBar, Panel, Tile
from convtool.drawing.stages import ShownStage
from convtool.drawing.style import Style
from convtool.drawing.views import View
from convtool.drawing.wording import joined, value_range
from convtool.files.preparing import Loading
from convtool.terms import dimensions

MAX_SEPARATE_SCALES = 4
MAX_NUMBERED_SIDE = 16  # A map this small can have its values printed in its cells.


def input_panel(shown: ShownStage, view: View, style: Style, loading: Loading) -> Panel:
    """Return the panel of the input. A photo is drawn in its own colours, unless a scale was asked for."""
    panel = map_panel(shown, view, style)
    if view.is_colour and len(view.numbers) == 1 and style.scale == "auto":
        return panel._replace(tiles=[Tile(photo_of(view, loading), "")], colour_bar=None)
    return panel


def map_panel(shown: ShownStage, view: View, style: Style) -> Panel:
    """Return a panel with a tile for each map of a view."""
    ranges = _tile_ranges(view, style)
    cmap = style.cmap or "gray"
    shares_scale = bool((ranges == ranges[0]).all())
    has_exact_values = view.block == (1, 1) and not view.is_colour
    tiles = []
    for planes, label, (low, high) in zip(view.thumbnails, tile_captions(view), ranges, strict=True):
        caption = label if shares_scale else f"{label}:  {value_range(low, high)}"
        values = planes[0] if has_exact_values else None
        tiles.append(Tile(coloured(planes, low, high, cmap), caption, values))
    colour_bar = (
        _shared_colour_bar(view, cmap, *ranges[0]) if shares_scale else ColourBar(cmap, "low", "high")
    )

    notes = [shown.settings] if shown.settings else []
    notes.append(joined(dimensions(view.shape), value_range(*view.stage_range)))
    if view.selection:
        notes.append(f"{view.selection} maps")
    return Panel(shown.stage.name, notes, tiles, colour_bar, style.columns)


def tile_captions(view: View) -> list[str]:
    """Return a caption for each tile. A stage's only map needs none, unless it has a name."""
    is_only_map = len(view.numbers) == 1 and not view.selection
    return [""] if is_only_map and not view.channels.names else view.labels


def _tile_ranges(view: View, style: Style) -> np.ndarray:
    """Return the ends of each tile's scale as (tiles, 2).

    Under `auto`, a few large maps each get a scale, since their captions can state it. Others share one.
    """
    ranges = scale_ranges(view, style.scale)
    if style.scale != "auto" or view.channels.brightness:
        return ranges
    if len(ranges) <= MAX_SEPARATE_SCALES and max(view.shape[1:]) > MAX_NUMBERED_SIDE:
        return scale_ranges(view, "map")
    return np.tile(without_outliers(view.thumbnails, *ranges[0]), (len(ranges), 1))


def _shared_colour_bar(view: View, cmap: str, low: float, high: float) -> ColourBar | None:
    if low >= high:
        return None
    clips_low = view.ranges[:, 0].min() < low
    clips_high = view.ranges[:, 1].max() > high
    return ColourBar.for_range(cmap, low, high, clips_low, clips_high)
