"""Turn a transformers image processor into convtool's own preparation."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from PIL import Image

from convtool.errors import ConvtoolError
from convtool.graphs.hub.matching import (
    WIDE,
    Processor,
    as_pillow,
    best_match,
    sizes_made_by,
    trial_picture,
)
from convtool.graphs.preparation import Preparation
from convtool.terms import Pair, dimensions

RESAMPLING: dict[object, str] = {Image.Resampling.NEAREST: "nearest", Image.Resampling.BILINEAR: "bilinear"}
USUAL_CROP_SHARE = 224 / 256  # Some processors, such as LeViT's, use it without stating it.
PROBE_SIZE = (256, 256)  # of the pictures of one colour that show how a processor scales values


def match_processor(image_processor: Any, size: Pair | None) -> tuple[Preparation, Processor | None]:
    """Return the preparation for this size, or for the processor's own, and the processor that it equals.

    Not every processor can be set to every size. The preparation is then the one that equals the processor
    at its own size, with only the size changed, and there is no processor to return.
    """
    mean = getattr(image_processor, "image_mean", None)
    is_grey = isinstance(mean, list | tuple) and len(mean) == 1
    channels = 1 if is_grey else 3
    processor = _as_processor(image_processor, {})
    native = best_match(processor, _suggestions(image_processor, {}, channels), channels)
    if size is None and native.size is None:
        example = processor.prepare(trial_picture(channels, WIDE)).shape[1:]
        raise ConvtoolError(
            f"{processor.name} gives each picture a size of its own ({dimensions(WIDE)} becomes "
            f"{dimensions(example)}), but convtool converts a model for one size; choose it with --resize"
        )
    if size is None or size == native.size:
        return native, processor
    only_resized = native._replace(size=size)
    if native.size:
        settings = _scaled_settings(image_processor, native.size, size)
        resized_processor = _as_processor(image_processor, settings)
        if settings and sizes_made_by(resized_processor, channels) == {size}:
            suggestions = [only_resized, *_suggestions(image_processor, settings, channels)]
            return best_match(resized_processor, suggestions, channels), resized_processor
    return only_resized, None


def _as_processor(image_processor: Any, settings: dict[str, Any]) -> Processor:
    """Wrap a transformers image processor, which is to be called with these settings."""
    name = f"its {type(image_processor).__name__}"

    def prepare(picture: np.ndarray) -> np.ndarray:
        pixels = image_processor(as_pillow(picture), return_tensors="pt", **settings).get("pixel_values")
        if pixels is None or pixels.ndim != 4 or len(pixels) != 1:
            raise ConvtoolError(
                f"{name} cuts a picture into tiles, patches or frames, which convtool cannot do"
            )
        return np.asarray(pixels[0].double())

    return Processor(name, prepare)


def _lengths(size: Any) -> dict[str, int]:
    """Return the lengths that a processor's `size` or `crop_size` states, such as `shortest_edge`."""
    return {key: length for key, length in dict(size or {}).items() if length}


def _scaled_settings(image_processor: Any, old_size: Pair, new_size: Pair) -> dict[str, Any]:
    """Return the processor's sizes in proportion to a new size, or nothing if they cannot express it."""
    old_height, old_width = old_size
    new_height, new_width = new_size
    keeps_proportions = new_height * old_width == new_width * old_height

    def scaled(key: str, length: int) -> int:
        return length * new_width // old_width if key == "width" else length * new_height // old_height

    settings = {}
    for name in ("size", "crop_size"):
        lengths = _lengths(getattr(image_processor, name, None))
        if "shortest_edge" in lengths and not keeps_proportions:
            return {}
        if lengths:
            settings[name] = {key: scaled(key, length) for key, length in lengths.items()}
    return settings


def _suggestions(image_processor: Any, settings: dict[str, Any], channels: int) -> list[Preparation]:
    """Return the preparations that may equal the processor, when it is called with these settings."""
    processor = _as_processor(image_processor, settings)
    sizes = sizes_made_by(processor, channels)
    stretching = _probe_colours(processor, channels)._replace(
        size=sizes.pop() if len(sizes) == 1 else None,
        resample=RESAMPLING.get(getattr(image_processor, "resample", None), "bicubic"),
    )
    lengths = _lengths(settings.get("size", getattr(image_processor, "size", None)))
    crops = _crops(stretching, lengths, getattr(image_processor, "crop_pct", None))
    return [stretching, stretching._replace(fit="pad"), *crops]


def _crops(base: Preparation, lengths: dict[str, int], crop_pct: float | None) -> Iterator[Preparation]:
    """Yield the centre crops that these settings could mean. Each processor reads them in its own way."""
    stated_side = lengths.get("shortest_edge") or lengths.get("height")
    if base.size is None or stated_side is None:
        return
    crop_height = base.size[0]
    resized_sides = {math.floor(stated_side / share) for share in (1, crop_pct or 1, USUAL_CROP_SHARE)}
    for resized_side in sorted(resized_sides):
        if resized_side >= crop_height:
            for fit in ("crop", "squash"):
                yield base._replace(fit=fit, crop_share=crop_height / resized_side, floor_corner=True)


def _probe_colours(processor: Processor, channels: int) -> Preparation:
    """Read the scaling and the order of the colours off three flat pictures: black, white and red."""

    def prepared(colour: list[int]) -> np.ndarray:
        pixels = processor.prepare(np.full((*PROBE_SIZE, channels), colour[:channels], np.uint8))
        _, height, width = pixels.shape
        return np.asarray(pixels[:, height // 2, width // 2])  # The edges may be padding.

    black = prepared([0, 0, 0])
    white = prepared([255, 255, 255])
    red = prepared([255, 0, 0])
    deviations = 1 / (white - black)
    means = -black * deviations
    red_channel = int(np.argmax((red - black) * deviations))
    return Preparation(channels, normalize=(_rounded(means), _rounded(deviations)), bgr=red_channel == 2)


def _rounded(values: np.ndarray) -> tuple[float, ...]:
    # Six digits give back the numbers that the processor states, and adding 0 turns -0 into 0.
    return tuple(float(f"{value + 0:.6g}") for value in values)
