"""The title and the captions that the pictures of `explain` share."""

from collections.abc import Sequence

from convtool.drawing.figures.sheet import FAINT, MARGIN, TITLE_TOP, Sheet

TITLE_SIZE = 17
CAPTION_SIZE = 12
SIGN_SIZE = 20
NOTES_TOP = MARGIN + 0.28


def draw_heading(sheet: Sheet, title: str, notes: Sequence[str], title_width: float | None = None) -> None:
    """Draw a title, and under it some sentences on one line."""
    width = sheet.width - 2 * MARGIN
    sheet.text(MARGIN, TITLE_TOP, title, TITLE_SIZE, title_width or width, weight="bold")
    sheet.text(MARGIN, NOTES_TOP, " ".join(notes), CAPTION_SIZE, width, color=FAINT)


def draw_caption(sheet: Sheet, x: float, y: float, text: str, max_width: float, **style: str) -> None:
    """Draw a faint caption whose bottom is at y."""
    sheet.text(x, y, text, CAPTION_SIZE, max_width, va="bottom", color=FAINT, **style)
