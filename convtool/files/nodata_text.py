"""A nodata value as users type it, and as files record it. It needs no NumPy, so `--help` may import it."""

import re

from convtool.errors import ConvtoolError

WINDOWS_SPELLINGS = {"1.#inf": "inf", "1.#qnan": "nan", "1.#ind": "nan", "nan(ind)": "nan"}


def typed_nodata(text: str) -> float | str:
    """A number, or "none". A whole number keeps every digit, for samples of 64 bits."""
    text = text.strip().lower().replace("−", "-")
    try:
        return text if text == "none" else int(text) if re.fullmatch(r"[-+]?\d{1,20}", text) else float(text)
    except ValueError:
        raise ConvtoolError(f"{text[:40]!r} is neither `none` nor a number, such as -9999") from None


def recorded_nodata(text: str) -> float | None:
    text = text.strip().lower().replace(",", ".")
    for theirs, ours in WINDOWS_SPELLINGS.items():
        text = text.replace(theirs, ours)
    try:
        value = typed_nodata(text or "none")
    except ConvtoolError:
        raise ValueError(f"its nodata value, {text[:40]!r}, is no number") from None
    return None if isinstance(value, str) else value
