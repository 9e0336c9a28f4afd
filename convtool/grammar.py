"""Small values as users type them, and the `name:arg,key=value` form of layers and named kernels."""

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


def whole(text: str, least: int = 1, most: int = limits.WHOLE_NUMBER) -> int:
    if not re.fullmatch(r"\s*[0-9]{1,30}\s*", text) or int(text) < least:
        raise ConvtoolError(f"{text!r} is not a whole number of {least} or more")
    limits.check("the value", int(text), most)
    return int(text)


def seed(text: str) -> int:
    return whole(text, 0, 2**32 - 1)


def gap(text: str) -> int:
    return whole(text, 0, limits.GAP)


def frame(text: str) -> int | str:
    return text if text == "all" else whole(text, 0)


def number(text: str) -> float:
    try:
        value = float(text.replace("−", "-"))
    except ValueError:
        value = math.nan
    if not abs(value) <= FLOAT32_MAX:
        raise ConvtoolError(f"{text!r} is not a finite number, such as 0.5")
    return value


def numbers(text: str) -> tuple[float, ...]:
    return tuple(map(number, text.split(",")))


def positive(text: str) -> float:
    if (value := number(text)) < 1e-30:
        raise ConvtoolError(f"{text!r} is not a number above 0")
    return value


def sides(text: str) -> list[str]:
    return re.split("[xX×]", text)


def size(text: str, least: int = 1) -> Pair:
    """Rows and columns, from `N` or `HxW`."""
    parts = sides(text)
    if len(parts) > 2 or not all(part.strip().isdecimal() for part in parts):
        raise ConvtoolError(f"{text!r} is not a size; write N or HxW, such as 3 or 3x5")
    return whole(parts[0], least), whole(parts[-1], least)


def shape(text: str) -> Shape:
    if len(parts := sides(text)) != 3:
        raise ConvtoolError(f"{text!r} is not CxHxW, such as 3x224x224")
    return tuple(map(whole, parts))


def bias(text: str) -> float:
    """PyTorch's `bias=False` is a bias of 0."""
    return 0.0 if text.lower() in ("false", "no", "none") else number(text)


def padding(text: str) -> Pair:
    if text.lower() in MODES:
        raise ConvtoolError(
            f"{text.lower()} is a mode; write --mode {text.lower()}, or mode={text.lower()} in a layer"
        )
    return size(text, least=0)


def window(text: str) -> Pair | str:
    return text if text == "global" else size(text)


def level(text: str) -> float | str:
    try:
        return text if text in ("mean", "otsu") else number(text)
    except ConvtoolError:
        raise ConvtoolError(f"{text!r} is not `mean`, `otsu` or a finite number") from None


def share(text: str) -> float:
    if not 0 <= (value := number(text)) < 1:
        raise ConvtoolError(f"{text!r} is not a share from 0 to below 1, such as 0.5")
    return value


def normalization(text: str) -> Normalization:
    if text.lower() == "imagenet":
        return IMAGENET
    values = text.split(",")
    if len(values) not in (2, 6):
        raise ConvtoolError(f"{text!r} is not `imagenet`, MEAN,STD or three means and then three deviations")
    half = len(values) // 2
    return tuple(map(number, values[:half])), tuple(map(positive, values[half:]))


def scale(text: str) -> ScaleRule:
    if text.endswith("%"):
        if not 0 <= (percent := number(text[:-1])) < 50:
            raise ConvtoolError(f"{text!r} is clipped at each end, so it must be from 0% to below 50%")
        return Percent(percent / 100)
    if ":" not in text:
        return one_of("scale", ("auto", "map", "shared", "signed", "LO:HI", "P%"))(text)
    low, high = map(number, text.split(":", 1))
    if low >= high:
        raise ConvtoolError(f"in {text!r}, LO must be below HI")
    return low, high


def maps(text: str) -> MapChoice:
    if text.startswith("top:"):
        return Strongest(whole(text.removeprefix("top:")))
    numbers: dict[int, None] = {}
    for item in text.split(","):
        if not (ends := re.fullmatch(r"\s*(\d+)\s*(?:[-–]\s*(\d+)\s*)?", item)):
            raise ConvtoolError(f"{text!r} is neither numbers, such as 3,5-8, nor top:N")
        first, last = (whole(end, 0, limits.FILTERS) for end in (ends[1], ends[2] or ends[1]))
        numbers |= dict.fromkeys(range(first, last + 1) if first <= last else range(first, last - 1, -1))
    return tuple(numbers)


def output_format(text: str) -> str:
    return FORMAT_OF.get(f".{text.lower()}") or one_of("format", FORMATS)(text)


def tile_size(text: str) -> str | int:
    return whole(text, 1, limits.TILE_SIDE) if text[:1].isdigit() else one_of("size", ("auto", "full"))(text)


def one_of(what: str, choices: Sequence[str]) -> Callable[[str], str]:
    def read(text: str) -> str:
        if text in ("avg", "average") and "mean" in choices:
            return "mean"
        if text not in choices:
            raise unknown(what, text, choices)
        return text

    return read


def flag(text: str) -> bool:
    return one_of("switch", ("true", "yes", "1", "false", "no", "0"))(text.lower()) in ("true", "yes", "1")


def written(key: str, value: Any) -> str:
    """An item that `read_arguments` reads back. With no key, it is the bare value."""
    key, text = key.replace("_", "-"), dimensions(value) if isinstance(value, tuple) else str(value)
    return key if value is True else f"{key}={text}" if key else text


def split_call(text: str) -> tuple[str, list[str]]:
    name, colon, arguments = text.partition(":")
    return name.strip(), [item.strip() for item in arguments.split(",")] if colon else []


def key_of(item: str) -> str:
    return item.partition("=")[0].strip().replace("_", "-")


def read_arguments(items: Sequence[str], readers: Mapping[str, Reader]) -> dict[str, Any]:
    """Keyword arguments from `arg` and `key=value` items. Bare values fill `readers` in order."""
    values: dict[str, Any] = {}
    unnamed = iter([key for key, reader in readers.items() if reader is not flag])
    for item in items:
        key, text = key_of(item), item.partition("=")[2].strip()
        if "=" not in item:
            key, text = (key, "true") if readers.get(key) is flag else (next(unnamed, ""), item)
            if not key:
                raise ConvtoolError(f"one argument too many: {item!r}")
        if key not in readers:
            raise unknown("key", key, readers)
        if key in values:
            raise ConvtoolError(f"{key} is given twice")
        with about(key):
            values[key] = readers[key](text)
    return {key.replace("-", "_"): value for key, value in values.items()}
