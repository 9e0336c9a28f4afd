"""Which panels the figure of a network or of a bank has."""

from collections.abc import Sequence

import numpy as np

from convtool.banks.bank import Bank
from convtool.drawing.classes import classes_of
from convtool.drawing.figures.kernel_panels import kernel_panel
from convtool.drawing.figures.map_panels import input_panel, map_panel, tile_captions
from convtool.drawing.figures.panel_types import Panel
from convtool.drawing.figures.vector_panels import class_panel, vector_panel
from convtool.drawing.stages import ShownStage, representative_stages, shown_stages, stages_of
from convtool.drawing.style import Style
from convtool.drawing.views import View, view_of
from convtool.drawing.wording import is_turned, joined
from convtool.engine.maps import Maps
from convtool.files.preparing import Loading
from convtool.layers.stage import Stage
from convtool.network.model import Model
from convtool.terms import Strongest

MAX_STAGES = 10
SHORT_FIGURE_STAGES = 2
# A panel has few enough tiles that each can carry its number.
TILES_IN_LONG_FIGURE = 16
TILES_IN_SHORT_FIGURE = 36
MAX_TILES = 128
MAX_BANK_KERNELS = 1024
PANEL_PIXELS = 900 * 900


def panels_for(
    model: Model,
    source: Maps,
    last: str,
    style: Style,
    loading: Loading,
    top: int | None = None,
    only: Sequence[str] = (),
) -> tuple[list[Panel], str]:
    """Return the panels from the input to the stage `last`, and a note if stages had to be left out.

    If `only` names stages, the panels are of those alone, without the input or any kernels.
    """
    all_stages = stages_of(model, source, last)
    named = _named_stages(model, source, only, all_stages)
    # Dropout does nothing outside training, so it would only repeat the panel before it.
    active = [stage for stage in all_stages if stage is all_stages[-1] or not _is_dropout(stage)]
    stages = named or representative_stages(active, MAX_STAGES)
    is_abridged = not named and len(stages) < len(active)
    if len(named) == 1:
        max_tiles = MAX_TILES
    elif len(stages) <= SHORT_FIGURE_STAGES:
        max_tiles = TILES_IN_SHORT_FIGURE
    else:
        max_tiles = TILES_IN_LONG_FIGURE

    panels = []
    computed = shown_stages(model, source, stages)
    shown = next(computed)
    if not named:
        # The drawing options are meant for the input only if there is nothing else to draw.
        input_style = Style() if all_stages else style
        panels.append(input_panel(shown, _view(shown, input_style, max_tiles), input_style, loading))
    for index, shown in enumerate(computed):
        if len(shown.stage.shape) == 1:
            panels.append(_flat_panel(model, shown, top, is_last=shown.stage is all_stages[-1]))
            continue
        view = _view(shown, style, max_tiles)
        # An abridged figure has the kernels of its first stage only.
        if shown.kernels is not None and not named and (index == 0 or not is_abridged):
            panels.append(_kernels_behind(shown, view, style))
        panels.append(map_panel(shown, view, style))
    note = f"{len(stages)} of {len(all_stages)} stages" if is_abridged else ""
    return panels, note


def _named_stages(model: Model, source: Maps, names: Sequence[str], known: Sequence[Stage]) -> list[Stage]:
    """Return the stages of these names, which need not be among those that are already described."""
    if len(names) == 1 and (matches := [stage for stage in known if stage.name in names]):
        return matches
    return [stage for name in names for stage in stages_of(model, source, name)[-1:]]


def _is_dropout(stage: Stage) -> bool:
    return stage.text.startswith("dropout") or stage.operator == "Dropout"


def _view(shown: ShownStage, style: Style, max_tiles: int) -> View:
    """Shrink a stage's maps for a panel. If `--maps` chooses some of this stage's, more of them may fit."""
    if isinstance(style.maps, Strongest) or (style.maps and min(style.maps) < shown.result.map_count):
        max_tiles = MAX_TILES
    in_colour = style.draws_colour(shown.result.channels) and not style.maps
    planes = 3 if in_colour else 1
    return view_of(shown.result, max_tiles, planes * PANEL_PIXELS, style.maps, in_colour)


def _flat_panel(model: Model, shown: ShownStage, top: int | None, is_last: bool) -> Panel:
    if classes := classes_of(model, shown):
        return class_panel(shown, classes, top)
    return vector_panel(shown, top if is_last else None)


def _kernels_behind(shown: ShownStage, view: View, style: Style) -> Panel:
    """Return a panel with the kernel of each tile of a view."""
    assert shown.kernels is not None
    maps_per_tile = 3 if view.is_colour else 1
    panel = kernel_panel(
        [shown.kernel_of(maps_per_tile * number) for number in view.numbers],
        tile_captions(view),
        shown.kernels,
        in_colour=shown.has_colour_kernels,
        is_turned=is_turned(shown.layer),
    )
    return panel._replace(title=f"{shown.stage.name} kernels", columns=style.columns)


def bank_panel(bank: Bank, in_colour: bool, is_one_layer: bool) -> Panel:
    """Return a panel of a bank's kernels. Those of one layer share a scale, and named ones each have one."""
    weights: np.ndarray = bank.weights if bank.weights.ndim == 4 else bank.weights[:, None]
    as_applied = weights if bank.correlate else weights[..., ::-1, ::-1]
    kernels = list(as_applied[:MAX_BANK_KERNELS])
    panel = kernel_panel(
        kernels,
        bank.names[:MAX_BANK_KERNELS] or [str(index) for index in range(len(kernels))],
        weights,
        in_colour=in_colour and weights.shape[1] == 3,
        is_turned=bool((as_applied != weights).any()),
        shares_scale=is_one_layer,
    )
    selection = f"the first {len(kernels)} of {len(weights)}" if len(kernels) < len(weights) else ""
    return panel._replace(notes=[joined(*panel.notes, selection)])
