"""Turn a transformers image processor into convtool's own preparation."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from PIL import Image

from convtool.errors import ConvtoolError
from convtool.graphs.hub.matching import (
    SIZES,
    Processor,
    as_pillow,
    best_match,
    sizes_made_by,
    trial_pictures,
)
from convtool.graphs.preparation import Preparation
from convtool.terms import Pair, dimensions

RESAMPLING: dict[object, str] = {Image.Resampling.NEAREST: "nearest", Image.Resampling.BILINEAR: "bilinear"}
USUAL_CROP_SHARE = 224 / 256  # Some processors, such as LeViT's, use it without stating it.


def match_processor(image_processor: Any, size: Pair | None) -> tuple[Preparation, Processor | None]:
    """Return the preparation for this size, or for the processor's own, and the processor that it equals.

    Not every processor can be set to every size. The preparation is then the one that equals the processor
    at its own size, with only the size changed, and there is no processor to return.
    """
    mean = getattr(image_processor, "image_mean", None)
    channels = 1 if isinstance(mean, list | tuple) and len(mean) == 1 else 3
    processor = _wrapped(image_processor, {})
    own = best_match(processor, _suggestions(image_processor, {}, channels), channels)
    if size is None and own.size is None:
        example = processor.prepare(trial_pictures(channels)[0]).shape[1:]
        raise ConvtoolError(
            f"{processor.name} gives each picture a size of its own ({dimensions(SIZES[0])} becomes "
            f"{dimensions(example)}), but convtool converts a model for one size; choose it with --resize"
        )
    if size is None or size == own.size:
        return own, processor
    only_resized = own._replace(size=size)
    if own.size:
        settings = _scaled_settings(image_processor, own.size, size)
        resized = _wrapped(image_processor, settings)
        if settings and sizes_made_by(resized, channels) == {size}:
            suggestions = [only_resized, *_suggestions(image_processor, settings, channels)]
            return best_match(resized, suggestions, channels), resized
    return only_resized, None


def _wrapped(image_processor: Any, settings: dict[str, Any]) -> Processor:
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


def _scaled_settings(image_processor: Any, own: Pair, size: Pair) -> dict[str, Any]:
    """Return the processor's sizes in proportion to a new size, or nothing if they cannot express it."""
    settings = {}
    for name in ("size", "crop_size"):
        if lengths := _lengths(getattr(image_processor, name, None)):
            if "shortest_edge" in lengths and size[0] * own[1] != size[1] * own[0]:
                return {}
            settings[name] = {
                key: length * size[key == "width"] // own[key == "width"] for key, length in lengths.items()
            }
    return settings


def _suggestions(image_processor: Any, settings: dict[str, Any], channels: int) -> list[Preparation]:
    """Return the preparations that may equal the processor, when it is called with these settings."""
    processor = _wrapped(image_processor, settings)
    sizes = sizes_made_by(processor, channels)
    plain = _colours(processor, channels)._replace(
        size=sizes.pop() if len(sizes) == 1 else None,
        resample=RESAMPLING.get(getattr(image_processor, "resample", None), "bicubic"),
    )
    stated = _lengths(settings.get("size", getattr(image_processor, "size", None)))
    crops = _crops(plain, stated, getattr(image_processor, "crop_pct", None))
    return [plain, plain._replace(fit="pad"), *crops]


def _crops(plain: Preparation, stated: dict[str, int], crop_pct: float | None) -> Iterator[Preparation]:
    """Yield the centre crops that these settings could mean. Each processor reads them in its own way."""
    side = stated.get("shortest_edge") or stated.get("height")
    if plain.size is None or side is None:
        return
    for covering in sorted({math.floor(side / share) for share in (1, crop_pct or 1, USUAL_CROP_SHARE)}):
        if covering >= plain.size[0]:
            for fit in ("crop", "squash"):
                yield plain._replace(fit=fit, crop_share=plain.size[0] / covering, floor_corner=True)


def _colours(processor: Processor, channels: int) -> Preparation:
    """Read the scaling and the order of the colours off three flat pictures: black, white and red."""

    def middle(colour: list[int]) -> np.ndarray:
        pixels = processor.prepare(np.full((256, 256, channels), colour[:channels], np.uint8))
        return np.asarray(pixels[:, pixels.shape[1] // 2, pixels.shape[2] // 2])

    black, white, red = middle([0, 0, 0]), middle([255, 255, 255]), middle([255, 0, 0])
    deviation = 1 / (white - black)
    # Six digits give back the stated numbers, and adding 0 turns -0 into 0.
    means, deviations = (
        tuple(float(f"{value + 0:.6g}") for value in each) for each in (-black * deviation, deviation)
    )
    is_bgr = bool(np.argmax((red - black) * deviation) == 2)
    return Preparation(channels, normalize=(means, deviations), bgr=is_bgr)
