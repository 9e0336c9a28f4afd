"""Parse a nodata value as users type it or files record it. `--help` imports this, so it has no NumPy."""

import re

from convtool.errors import ConvtoolError

WINDOWS_SPELLINGS = {"1.#inf": "inf", "1.#qnan": "nan", "1.#ind": "nan", "nan(ind)": "nan"}


def typed_nodata(text: str) -> float | str:
    """Parse `--nodata` as a number or "none". A whole number keeps every digit, for samples of 64 bits."""
    text = text.strip().lower().replace("−", "-")
    if text == "none":
        return text
    if re.fullmatch(r"[-+]?\d{1,20}", text):
        return int(text)
    try:
        return float(text)
    except ValueError:
        raise ConvtoolError(f"{text[:40]!r} is neither `none` nor a number, such as -9999") from None


def recorded_nodata(text: str) -> float | None:
    """Parse the nodata value that a file records. Return None if the text is empty or "none"."""
    text = text.strip().lower().replace(",", ".")
    for windows_spelling, spelling in WINDOWS_SPELLINGS.items():
        text = text.replace(windows_spelling, spelling)
    try:
        value = typed_nodata(text or "none")
    except ConvtoolError:
        raise ValueError(f"its nodata value, {text[:40]!r}, is no number") from None
    return None if isinstance(value, str) else value
