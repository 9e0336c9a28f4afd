"""Small values as users type them, and the `name:arg,key=value` form of layers and named kernels.

Most functions here are readers. A reader takes the text of one value and returns the value, or raises a
`ConvtoolError` that says what was expected. Options, layers and recipes share the readers.
"""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from convtool import limits
from convtool.errors import ConvtoolError, about, unknown
from convtool.terms import (
    FORMAT_OF,
    FORMATS,
    IMAGENET,
    MODES,
    MapChoice,
    Normalization,
    Pair,
    Percent,
    ScaleRule,
    Shape,
    Strongest,
    dimensions,
)

Reader = Callable[[str], Any]
FLOAT32_MAX = 3.4e38
MIN_POSITIVE = 1e-30
MAX_SEED = 2**32 - 1
TRUE_WORDS = ("true", "yes", "1")
FALSE_WORDS = ("false", "no", "0")


def whole(text: str, minimum: int = 1, maximum: int = limits.WHOLE_NUMBER) -> int:
    """Read a whole number from `minimum` to `maximum`."""
    if not re.fullmatch(r"\s*[0-9]{1,30}\s*", text) or int(text) < minimum:
        raise ConvtoolError(f"{text!r} is not a whole number of {minimum} or more")
    limits.check("the value", int(text), maximum)
    return int(text)


def seed(text: str) -> int:
    """Read a seed for random weights."""
    return whole(text, 0, MAX_SEED)


def gap(text: str) -> int:
    """Read the number of pixels between the tiles of a grid."""
    return whole(text, 0, limits.GAP)


def frame(text: str) -> int | str:
    """Read the index of a frame, or `all`."""
    return text if text == "all" else whole(text, 0)


def number(text: str) -> float:
    """Read a finite number within float32's range. A typographic minus sign is accepted."""
    try:
        value = float(text.replace("−", "-"))
    except ValueError:
        value = math.nan
    if math.isnan(value) or abs(value) > FLOAT32_MAX:
        raise ConvtoolError(f"{text!r} is not a finite number, such as 0.5")
    return value


def numbers(text: str) -> tuple[float, ...]:
    """Read numbers that are separated by commas."""
    return tuple(map(number, text.split(",")))


def positive(text: str) -> float:
    """Read a number that is far enough above 0 to divide by."""
    value = number(text)
    if value < MIN_POSITIVE:
        raise ConvtoolError(f"{text!r} is not a number above 0")
    return value


def _split_dimensions(text: str) -> list[str]:
    return re.split("[xX×]", text)


def size(text: str, minimum: int = 1) -> Pair:
    """Read rows and columns from `N` or `HxW`."""
    parts = _split_dimensions(text)
    if len(parts) > 2 or not all(part.strip().isdecimal() for part in parts):
        raise ConvtoolError(f"{text!r} is not a size; write N or HxW, such as 3 or 3x5")
    return whole(parts[0], minimum), whole(parts[-1], minimum)


def shape(text: str) -> Shape:
    """Read channels, rows and columns from `CxHxW`."""
    parts = _split_dimensions(text)
    if len(parts) != 3:
        raise ConvtoolError(f"{text!r} is not CxHxW, such as 3x224x224")
    return tuple(map(whole, parts))


def bias(text: str) -> float:
    """Read a bias. PyTorch's `bias=False` is accepted, as a bias of 0."""
    return 0.0 if text.lower() in ("false", "no", "none") else number(text)


def padding(text: str) -> Pair:
    """Read the rows and columns of padding, from `N` or `HxW`."""
    word = text.lower()
    if word in MODES:  # Keras and PyTorch write `padding="same"`.
        raise ConvtoolError(f"{word} is a mode; write --mode {word}, or mode={word} in a layer")
    return size(text, minimum=0)


def window(text: str) -> Pair | str:
    """Read the size of a pooling window, or `global`."""
    return text if text == "global" else size(text)


def level(text: str) -> float | str:
    """Read a threshold, which is a number, `mean` or `otsu`."""
    if text in ("mean", "otsu"):
        return text
    try:
        return number(text)
    except ConvtoolError:
        raise ConvtoolError(f"{text!r} is not `mean`, `otsu` or a finite number") from None


def share(text: str) -> float:
    """Read a fraction from 0 to below 1."""
    value = number(text)
    if not 0 <= value < 1:
        raise ConvtoolError(f"{text!r} is not a share from 0 to below 1, such as 0.5")
    return value


def normalization(text: str) -> Normalization:
    """Read means and standard deviations from `imagenet`, from `MEAN,STD`, or from three of each."""
    if text.lower() == "imagenet":
        return IMAGENET
    values = text.split(",")
    if len(values) not in (2, 6):
        raise ConvtoolError(f"{text!r} is not `imagenet`, MEAN,STD or three means and then three deviations")
    half = len(values) // 2
    return tuple(map(number, values[:half])), tuple(map(positive, values[half:]))


def scale(text: str) -> ScaleRule:
    """Read a `--scale`, which is the name of a rule, a range `LO:HI`, or a percentage to clip at each end."""
    if text.endswith("%"):
        percent = number(text.removesuffix("%"))
        if not 0 <= percent < 50:
            raise ConvtoolError(f"{text!r} is clipped at each end, so it must be from 0% to below 50%")
        return Percent(percent / 100)
    if ":" in text:
        low, high = map(number, text.split(":", 1))
        if low >= high:
            raise ConvtoolError(f"in {text!r}, LO must be below HI")
        return low, high
    # The last two choices cannot match here. They are listed so that the error message shows them.
    return one_of("scale", ("auto", "map", "shared", "signed", "LO:HI", "P%"))(text)


def maps(text: str) -> MapChoice:
    """Read `top:N`, or indices and ranges such as `3,5-8`. Ranges may descend. Repeats are dropped."""
    if text.startswith("top:"):
        return Strongest(whole(text.removeprefix("top:")))
    indices: dict[int, None] = {}  # The keys serve as a set that keeps its order.
    for item in text.split(","):
        match = re.fullmatch(r"\s*(\d+)\s*(?:[-–]\s*(\d+)\s*)?", item)
        if not match:
            raise ConvtoolError(f"{text!r} is neither numbers, such as 3,5-8, nor top:N")
        first = whole(match[1], 0, limits.FILTERS)
        last = whole(match[2], 0, limits.FILTERS) if match[2] else first
        step = 1 if first <= last else -1
        indices |= dict.fromkeys(range(first, last + step, step))
    return tuple(indices)


def output_format(text: str) -> str:
    """Read the name of an output format, or any of its extensions, such as `jpeg` for `jpg`."""
    return FORMAT_OF.get(f".{text.lower()}") or one_of("format", FORMATS)(text)


def tile_size(text: str) -> str | int:
    """Read the length of a tile's longer side, or `auto` or `full`."""
    if text[:1].isdigit():
        return whole(text, 1, limits.TILE_SIDE)
    return one_of("size", ("auto", "full"))(text)


def one_of(what: str, choices: Sequence[str]) -> Callable[[str], str]:
    """Return a reader that accepts only these choices. `what` names the value in its error message."""

    def read(text: str) -> str:
        if text in ("avg", "average") and "mean" in choices:
            return "mean"
        if text not in choices:
            raise unknown(what, text, choices)
        return text

    return read


def flag(text: str) -> bool:
    """Read a switch. `read_arguments` also takes the bare name of a switch to mean true."""
    word = one_of("switch", TRUE_WORDS + FALSE_WORDS)(text.lower())
    return word in TRUE_WORDS


def format_argument(key: str, value: Any) -> str:
    """Write an item that `read_arguments` reads back. With an empty key, the item is the bare value."""
    key = key.replace("_", "-")
    if value is True:
        return key
    text = dimensions(value) if isinstance(value, tuple) else str(value)
    return f"{key}={text}" if key else text


def split_call(text: str) -> tuple[str, list[str]]:
    """Split `name:arg,key=value` into the name and a list of the items."""
    name, colon, arguments = text.partition(":")
    items = [item.strip() for item in arguments.split(",")] if colon else []
    return name.strip(), items


def key_of(item: str) -> str:
    """Return the key of a `key=value` item, or the whole of a bare item, with hyphens for underscores."""
    return item.partition("=")[0].strip().replace("_", "-")


def read_arguments(items: Sequence[str], readers: Mapping[str, Reader]) -> dict[str, Any]:
    """Read items into keyword arguments, whose names have underscores for hyphens.

    `readers` has the reader of each key. An item is `key=value`, the bare name of a flag, or a bare value.
    Bare values go to the keys that are not flags, in order.
    """
    values: dict[str, Any] = {}
    positional_keys = [key for key, reader in readers.items() if reader is not flag]
    for item in items:
        key = key_of(item)
        if "=" in item:
            text = item.partition("=")[2].strip()
        elif readers.get(key) is flag:
            text = "true"
        elif positional_keys:
            key = positional_keys.pop(0)
            text = item
        else:
            raise ConvtoolError(f"one argument too many: {item!r}")
        if key not in readers:
            raise unknown("key", key, readers)
        if key in values:
            raise ConvtoolError(f"{key} is given twice")
        with about(key):
            values[key] = readers[key](text)
    return {key.replace("-", "_"): value for key, value in values.items()}
