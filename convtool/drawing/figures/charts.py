"""What the figures of training and evaluation share. matplotlib is imported only once one is drawn."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

CHART_DPI = 110
SECOND_COLOUR = "#d6604d"


@contextmanager
def chart(width: float, height: float) -> Iterator[Any]:
    """Give a matplotlib figure of this size in inches, to be drawn and saved within the block."""
    import matplotlib
    from matplotlib.figure import Figure

    from convtool.drawing.figures.sheet import ACCENT, FAINT, FRAME, INK, drawing

    settings: Any = {
        "axes.edgecolor": FRAME,
        "axes.labelcolor": FAINT,
        "axes.prop_cycle": f"cycler(color={[ACCENT, SECOND_COLOUR]})",
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.titleweight": "bold",
        "xtick.color": FAINT,
        "ytick.color": FAINT,
        "legend.frameon": False,
        "text.color": INK,
    }
    with drawing(), matplotlib.rc_context(settings):
        yield Figure((width, height), CHART_DPI, facecolor="white", layout="constrained")


def save_chart(out: BinaryIO, figure: Any, kind: str) -> None:
    """Write a chart as png, svg or pdf."""
    from convtool.drawing.figures.sheet import REPRODUCIBLE_METADATA

    figure.savefig(out, format=kind, metadata=REPRODUCIBLE_METADATA[kind])
