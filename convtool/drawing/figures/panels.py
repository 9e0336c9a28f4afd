"""What a figure shows: a panel of small pictures or bars for the input, the kernels and each stage."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from convtool.banks.bank import Bank
from convtool.drawing.classes import Classes, classes_of
from convtool.drawing.stages import ShownStage, representative_stages, shown_stages, stages_of
from convtool.drawing.style import Style
from convtool.drawing.views import (
    DIVERGING,
    View,
    coloured,
    drawn_ranges,
    photo_of,
    reach_of,
    view_of,
    without_outliers,
)
from convtool.drawing.wording import TURNED, ends, is_turned, joined, number, span
from convtool.engine.maps import Maps
from convtool.errors import counted
from convtool.files.preparing import Loading
from convtool.layers.stage import Stage
from convtool.network.model import Model
from convtool.terms import Strongest, dimensions

MOST_STAGES = 10
# Few enough that each can carry its number: in a long network, in a short one, and on a sheet of its own.
FEW_TILES, MANY_TILES, MOST_TILES, MOST_KERNELS = 16, 36, 128, 1024
OWN_SCALES, NUMBERED_SIDE = 4, 16
PANEL_VALUES = 900 * 900
FEW_BARS, MOST_BARS = 10, 25


class Tile(NamedTuple):
    pixels: np.ndarray  # uint8 (h, w, 3)
    caption: str
    values: np.ndarray | None = None  # to print in the cells, if there is room


class Key(NamedTuple):
    """A colour bar, and the words at its ends."""

    cmap: str
    low: str
    high: str


class Bar(NamedTuple):
    name: str
    value: float
    text: str


class Panel(NamedTuple):
    """It has tiles, bars or a vector."""

    title: str
    notes: Sequence[str]
    tiles: Sequence[Tile] = ()
    key: Key | None = None
    columns: int | None = None
    bars: Sequence[Bar] = ()
    is_probability: bool = False
    vector: np.ndarray | None = None


def panels_for(
    model: Model,
    source: Maps,
    last: str,
    style: Style,
    loading: Loading,
    top: int | None = None,
    only: Sequence[str] = (),
) -> tuple[list[Panel], str]:
    """From the input to the last stage, or of `only` these; and a note, if stages were left out."""
    stages = stages_of(model, source, last)
    named = [stage for stage in stages if stage.name in only] if len(only) < 2 else []
    named = named or [stage for name in only for stage in stages_of(model, source, name)[-1:]]
    active = [stage for stage in stages if stage is stages[-1] or not _is_dropout(stage)]
    visited = named or representative_stages(active, MOST_STAGES)
    most = MOST_TILES if len(named) == 1 else MANY_TILES if len(visited) <= 2 else FEW_TILES
    stops = shown_stages(model, source, visited)
    start = next(stops)
    panels = [] if named else [_input_panel(start, Style() if stages else style, loading, most)]
    for stop in stops:
        if len(stop.stage.shape) == 1:
            classes = classes_of(model, stop)
            panels.append(
                _class_panel(stop, classes, top)
                if classes
                else _vector_panel(stop, top if stop.stage is stages[-1] else None)
            )
            continue
        view = _view(stop, style, most)
        if stop.kernels is not None and not named and (visited == active or len(panels) == 1):
            panels.append(_kernel_panel(stop, view)._replace(columns=style.columns))
        panels.append(_map_panel(stop, view, style))
    return panels, f"{len(visited)} of {len(stages)} stages" * (not named and visited != active)


def _is_dropout(stage: Stage) -> bool:
    return stage.text.startswith("dropout") or stage.operator == "Dropout"


def _view(stop: ShownStage, style: Style, most: int) -> View:
    colour = style.draws_colour(stop.result.channels) and not style.maps
    if isinstance(style.maps, Strongest) or (style.maps and min(style.maps) < stop.result.map_count):
        most = MOST_TILES
    return view_of(stop.result, most, PANEL_VALUES * (3 if colour else 1), style.maps, colour)


def _input_panel(stop: ShownStage, style: Style, loading: Loading, most: int) -> Panel:
    view = _view(stop, style, most)
    panel = _map_panel(stop, view, style)
    if view.is_colour and len(view.numbers) == 1 and style.scale == "auto":
        return panel._replace(tiles=[Tile(photo_of(view, loading), "")], key=None)
    return panel


def _ranges(view: View, style: Style) -> np.ndarray:
    """Under `auto`, a few large maps have room to say their own ranges. Others share one."""
    ranges = drawn_ranges(view, style.scale)
    if style.scale != "auto" or view.channels.brightness:
        return ranges
    if len(ranges) <= OWN_SCALES and max(view.shape[1:]) > NUMBERED_SIDE:
        return drawn_ranges(view, "map")
    return np.tile(without_outliers(view.small, *ranges[0]), (len(ranges), 1))


def _key(cmap: str, low: float, high: float, clips_low: bool, clips_high: bool) -> Key:
    first, last = ends(low, high)
    return Key(cmap, "≤ " * bool(clips_low) + first, "≥ " * bool(clips_high) + last)


def _map_panel(stop: ShownStage, view: View, style: Style) -> Panel:
    ranges, cmap = _ranges(view, style), style.cmap or "gray"
    is_shared, tiles = bool((ranges == ranges[0]).all()), []
    for planes, label, (low, high) in zip(view.small, _captions(view), ranges, strict=True):
        caption = label if is_shared else f"{label}:  {span(low, high)}"
        values = planes[0] if view.block == (1, 1) and not view.is_colour else None
        tiles.append(Tile(coloured(planes, low, high, cmap), caption, values))
    (low, high), least, greatest = ranges[0], view.ranges[:, 0].min(), view.ranges[:, 1].max()
    key = _key(cmap, low, high, least < low, greatest > high) if is_shared else Key(cmap, "low", "high")
    notes = [
        stop.settings,
        joined(dimensions(view.shape), span(*view.extent)),
        view.chosen and f"{view.chosen} maps",
    ]
    has_key = not is_shared or ranges[0, 0] < ranges[0, 1]
    return Panel(stop.stage.name, list(filter(None, notes)), tiles, key if has_key else None, style.columns)


def _captions(view: View) -> list[str]:
    is_lone = len(view.numbers) == 1 and not view.chosen and not view.channels.names
    return [""] if is_lone else view.labels


def _kernel_panel(stop: ShownStage, view: View) -> Panel:
    """The kernels of the maps that are shown."""
    assert stop.kernels is not None
    kernels = [stop.kernel_of(3 * at if view.is_colour else at) for at in view.numbers]
    lying = f"{TURNED}, as they lie on the image" * is_turned(stop.layer)
    panel = _kernels(kernels, _captions(view), stop.kernels, stop.has_colour_kernels, lying)
    return panel._replace(title=f"{stop.stage.name} kernels")


def bank_panel(bank: Bank, in_colour: bool, is_one_layer: bool) -> Panel:
    """The kernels of one layer share a scale. In a gallery of named ones, each has its own."""
    weights = bank.weights if bank.weights.ndim == 4 else bank.weights[:, None]
    lying = weights if bank.correlate else weights[..., ::-1, ::-1]
    note = f"{TURNED}, as they lie on the image" * bool((lying != weights).any())
    shown = list(lying[:MOST_KERNELS])
    captions = bank.names[:MOST_KERNELS] or list(map(str, range(len(shown))))
    panel = _kernels(shown, captions, weights, in_colour and weights.shape[1] == 3, note, is_one_layer)
    first = f"the first {len(shown)} of {len(weights)}" * (len(shown) < len(weights))
    return panel._replace(notes=[joined(*panel.notes, first)])


def _kernels(
    kernels: Sequence[np.ndarray],
    captions: Sequence[str],
    weights: np.ndarray,
    in_colour: bool,
    lying: str,
    is_shared: bool = True,
) -> Panel:
    """Zero is white, or grey in colour. Of many channels, each filter shows the one with the most weight."""
    (largest, clips), tiles = reach_of(weights), []
    for kernel, caption in zip(kernels, captions, strict=True):
        planes = kernel if in_colour else kernel[np.abs(kernel).sum((1, 2)).argmax()][None]
        reach = largest if is_shared else float(np.abs(planes).max()) or 1
        tiles.append(
            Tile(coloured(planes, -reach, reach, DIVERGING), caption, None if in_colour else planes[0])
        )
    depth = len(kernels[0])
    notes = [
        joined(dimensions(weights.shape), span(weights.min(), weights.max())),
        f"each one's strongest channel of {depth}" * (depth > 1 and not in_colour),
        lying,
    ]
    cmap = "gray" if in_colour else DIVERGING
    key = _key(cmap, -largest, largest, clips, clips) if is_shared else Key(cmap, "negative", "positive")
    return Panel(
        "kernels", list(filter(None, [*notes, "each on its own scale" * (not is_shared)])), tiles, key
    )


def _class_panel(stop: ShownStage, classes: Classes, top: int | None) -> Panel:
    count = len(classes.names)
    shown = classes.best(min(top or FEW_BARS, MOST_BARS)) if top or count > FEW_BARS else range(count)
    bars = [
        Bar(classes.names[at], (share := float(classes.probabilities[at])), f"{share:.3f}") for at in shown
    ]
    notes = [
        classes.note,
        f"the top {len(bars)} of {count} classes" if len(bars) < count else f"{count} classes",
    ]
    return Panel(stop.stage.name, notes, bars=bars, is_probability=True)


def _vector_panel(stop: ShownStage, top: int | None) -> Panel:
    values = stop.result.whole().to_array().reshape(-1)
    finite = np.isfinite(values)
    extent = span(values.min(where=finite, initial=np.inf), values.max(where=finite, initial=-np.inf))
    panel = Panel(
        stop.stage.name, list(filter(None, [stop.settings, f"{counted(len(values), 'value')}, {extent}"]))
    )
    if len(values) > FEW_TILES and not top:
        return panel._replace(vector=values)
    shown = np.argsort(-values, kind="stable")[: min(top, MOST_BARS)].tolist() if top else range(len(values))
    return panel._replace(bars=[Bar(str(at), float(values[at]), number(values[at], 3)) for at in shown])
