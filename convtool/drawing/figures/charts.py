"""What the figures of training and evaluation share. matplotlib is imported only once one is drawn."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO


@contextmanager
def chart(width: float, height: float) -> Iterator[Any]:
    """A figure of this many inches."""
    import matplotlib
    from matplotlib.figure import Figure

    from convtool.drawing.figures.sheet import ACCENT, FAINT, FRAME, INK, drawing

    look: Any = {
        "axes.edgecolor": FRAME,
        "axes.labelcolor": FAINT,
        "axes.prop_cycle": f"cycler(color={[ACCENT, '#d6604d']})",
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.titleweight": "bold",
        "xtick.color": FAINT,
        "ytick.color": FAINT,
        "legend.frameon": False,
        "text.color": INK,
    }
    with drawing(), matplotlib.rc_context(look):
        yield Figure((width, height), 110, facecolor="white", layout="constrained")


def save_chart(out: BinaryIO, figure: Any, kind: str) -> None:
    from convtool.drawing.figures.sheet import UNDATED

    figure.savefig(out, format=kind, metadata=UNDATED[kind])
