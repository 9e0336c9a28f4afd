"""What a panel of a figure holds, before it is laid out."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from convtool.drawing.wording import range_ends


class Tile(NamedTuple):
    """A small picture of a map or a kernel."""

    pixels: np.ndarray
    """Its colours, as uint8 of shape (h, w, 3)."""
    caption: str
    values: np.ndarray | None = None
    """The (h, w) numbers to print in its cells, if they are large enough."""


class ColourBar(NamedTuple):
    """A colour map, and the words at its two ends."""

    cmap: str
    low: str
    high: str

    @classmethod
    def for_range(cls, cmap: str, low: float, high: float, clips_low: bool, clips_high: bool) -> "ColourBar":
        """Label the ends with their values, and mark each end beyond which there are more values."""
        low_text, high_text = range_ends(low, high)
        if clips_low:
            low_text = f"≤ {low_text}"
        if clips_high:
            high_text = f"≥ {high_text}"
        return cls(cmap, low_text, high_text)


class Bar(NamedTuple):
    """One value of a bar chart."""

    name: str
    value: float
    text: str
    """The value as it is printed."""


class Panel(NamedTuple):
    """A title and some lines of notes, over either tiles, bars or a vector."""

    title: str
    notes: Sequence[str]
    tiles: Sequence[Tile] = ()
    colour_bar: ColourBar | None = None
    columns: int | None = None
    bars: Sequence[Bar] = ()
    is_probability: bool = False
    """Whether the bars are probabilities, whose axis ends at 1."""
    vector: np.ndarray | None = None
    """Values that are too many to have a bar each."""
