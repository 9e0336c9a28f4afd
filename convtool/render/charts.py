"""What the figures of training and evaluation share. matplotlib is imported only once one is drawn."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

INK, FAINT, BLUE, RED, FRAME = "#1a1a1a", "#5c5c5c", "#2166ac", "#d6604d", "#c4c4c4"
LOOK = {
    "axes.edgecolor": FRAME,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titleweight": "bold",
    "xtick.color": FAINT,
    "ytick.color": FAINT,
    "legend.frameon": False,
    "text.color": INK,
}


@contextmanager
def chart(width: float, height: float) -> Iterator[Any]:
    """A figure of this many inches."""
    import matplotlib
    from matplotlib.figure import Figure

    from convtool.render.sheet import SETTINGS

    with matplotlib.rc_context(SETTINGS | LOOK), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield Figure((width, height), 110, facecolor="white", layout="constrained")


def save_chart(out: BinaryIO, figure: Any, kind: str) -> None:
    from convtool.render.sheet import UNDATED

    figure.savefig(out, format=kind, metadata=UNDATED[kind])


def shortened(text: str, most: int) -> str:
    text = "".join(char if char.isprintable() else "\ufffd" for char in text)
    return text if len(text) <= most else f"{text[: most // 2]}…{text[most // 2 + 1 - most :]}"
