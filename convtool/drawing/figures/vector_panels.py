"""The panels of flat stages."""

from collections.abc import Sequence

import numpy as np

from convtool.drawing.classes import Classes
from convtool.drawing.figures.panel_types import Bar, Panel
from convtool.drawing.stages import ShownStage
from convtool.drawing.wording import merge_in_words, number, value_range
from convtool.errors import counted

# Without `--top`, at most this many classes or plain values have a bar each.
DEFAULT_CLASS_BARS = 10
DEFAULT_VALUE_BARS = 16
MAX_BARS = 25


def class_panel(shown: ShownStage, classes: Classes, top: int | None) -> Panel:
    """Return a bar for each class in order, or for the likeliest if there are many or `top` is given."""
    count = len(classes.names)
    indices: Sequence[int] = range(count)
    if top or count > DEFAULT_CLASS_BARS:
        indices = classes.likeliest(min(top or DEFAULT_CLASS_BARS, MAX_BARS))
    bars = []
    for index in indices:
        probability = float(classes.probabilities[index])
        bars.append(Bar(classes.names[index], probability, f"{probability:.3f}"))
    selection = f"the top {len(bars)} of {count} classes" if len(bars) < count else f"{count} classes"
    notes = [note for note in (merge_in_words(shown.stage), classes.note, selection) if note]
    return Panel(shown.stage.name, notes, bars=bars, is_probability=True)


def vector_panel(shown: ShownStage, top: int | None) -> Panel:
    """Return a bar for each of a few values or for the `top` largest, or else the whole vector."""
    values = shown.result.whole().to_array().reshape(-1)
    is_finite = np.isfinite(values)
    low = values.min(where=is_finite, initial=np.inf)
    high = values.max(where=is_finite, initial=-np.inf)
    notes = [shown.settings] if shown.settings else []
    notes.append(f"{counted(len(values), 'value')}, {value_range(low, high)}")
    if top:
        indices = np.argsort(-values, kind="stable")[: min(top, MAX_BARS)]
    elif len(values) <= DEFAULT_VALUE_BARS:
        indices = np.arange(len(values))
    else:
        return Panel(shown.stage.name, notes, vector=values)
    bars = [Bar(str(index), float(values[index]), number(values[index], 3)) for index in indices]
    return Panel(shown.stage.name, notes, bars=bars)
