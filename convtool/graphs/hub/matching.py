"""Find the options with which convtool prepares a picture exactly as a model's own library does.

A library's settings only suggest the options. Each suggestion is tried on pictures of several shapes, and a
model is refused if none gives the library's pixels.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from PIL import Image

from convtool.channels import PICTURE, Channels
from convtool.engine.workers import SERIAL
from convtool.errors import ConvtoolError
from convtool.files.loading import to_maps
from convtool.files.picture import Picture
from convtool.files.preparing import Loading
from convtool.graphs.preparation import Preparation
from convtool.terms import Pair

# The sides of the trial pictures are odd, so that no nearest-neighbour resize meets a tie.
WIDE = (301, 451)
TALL = (437, 293)
TRIAL_SIZES = (WIDE, TALL, (97, 263), (211, 139), (481, 643), (335, 317))
GRAIN_SIZES = (1, 4, 16, 48)  # in pixels, for the layers of noise in a trial picture
# The libraries resize bytes in fixed-point arithmetic, so each of a resize's two passes may be a level off.
MAX_LEVELS_OFF = 2.5


class Processor(NamedTuple):
    """A library's own way to prepare a picture."""

    name: str
    prepare: Callable[[np.ndarray], np.ndarray]
    """Turn an (H, W, C) picture of bytes into the (C, h, w) floats that the model takes."""


def trial_pictures(channels: int, sizes: Sequence[Pair] = TRIAL_SIZES) -> list[np.ndarray]:
    """Return a trial picture of each size."""
    return [trial_picture(channels, size) for size in sizes]


@cache
def trial_picture(channels: int, size: Pair) -> np.ndarray:
    """Return an (H, W, C) picture of bytes with detail at every scale, so that any shift or blur shows."""
    rng = np.random.default_rng(0)
    planes = np.stack([_texture(rng, size) for _ in range(channels)], axis=-1)
    # The levels stay clear of black and white. Beyond those a bicubic resize clips its overshoot after each
    # pass, and Pillow and torchvision themselves differ on which pass comes first.
    return np.asarray((128 + 22 * planes).clip(40, 215), np.uint8)


def _texture(rng: np.random.Generator, size: Pair) -> np.ndarray:
    """Return an (H, W) sum of fine and coarse noise."""
    height, width = size
    texture = np.zeros(size, np.float32)
    for grain in GRAIN_SIZES:
        noise = rng.normal(size=(height // grain + 1, width // grain + 1))
        texture += np.asarray(Image.fromarray(noise).resize((width, height)))
    return texture


def as_pillow(picture: np.ndarray) -> Image.Image:
    """Wrap a grey or colour (H, W, C) picture of bytes."""
    return Image.fromarray(picture[..., 0] if picture.shape[2] == 1 else picture)


def prepare_with(picture: np.ndarray, loading: Loading) -> np.ndarray:
    """Prepare an (H, W, C) picture as a command prepares a decoded file, and return it as (C, h, w)."""
    channels = PICTURE if picture.shape[2] == 3 else Channels()
    decoded = Picture(picture.transpose(2, 0, 1)[None], 255, channels)
    return np.asarray(to_maps(decoded, loading, SERIAL).to_array()[0])


def sizes_made_by(processor: Processor, channels: int) -> set[Pair]:
    """Return the sizes that the processor gives the trial pictures. Most processors have only one."""
    shapes = (processor.prepare(picture).shape for picture in trial_pictures(channels))
    return {(height, width) for _, height, width in shapes}


def best_match(processor: Processor, suggestions: Iterable[Preparation], channels: int) -> Preparation:
    """Return the suggestion that gives the processor's pixels, or raise an error that names the processor.

    A suggestion without a size is tried at whichever size the processor gives each picture.
    """
    # One picture must be larger than the model's input, to show whether the library antialiases.
    _, height, width = processor.prepare(trial_picture(channels, WIDE)).shape
    pictures = trial_pictures(channels, [*TRIAL_SIZES, (_larger_odd_side(height), _larger_odd_side(width))])
    expected = [processor.prepare(picture) for picture in pictures]
    mean_errors = {}
    for suggestion in suggestions:
        for as_bytes in (True, False):
            preparation = suggestion._replace(as_bytes=as_bytes)
            error = _mean_error(_loading_for(preparation), pictures, expected)
            if error is not None:
                mean_errors[preparation] = error
    if not mean_errors:
        raise _mismatch(processor)
    return min(mean_errors, key=mean_errors.__getitem__)


def _larger_odd_side(side: int) -> int:
    """Return an odd number that is about one and a half times as large."""
    larger = side // 2 * 3
    return larger if larger % 2 else larger + 1


def check_match(processor: Processor, loading: Loading, pictures: Sequence[np.ndarray]) -> None:
    """Raise an error unless these options give the processor's pixels."""
    expected = [processor.prepare(picture) for picture in pictures]
    if _mean_error(loading, pictures, expected) is None:
        raise _mismatch(processor)


def _mismatch(processor: Processor) -> ConvtoolError:
    return ConvtoolError(f"convtool cannot prepare pictures as {processor.name} does, so it cannot run it")


def _loading_for(preparation: Preparation) -> Loading:
    shared = {key: value for key, value in preparation._asdict().items() if key in Loading._fields}
    return Loading(resize=preparation.size, **shared)


def _mean_error(
    loading: Loading, pictures: Sequence[np.ndarray], expected: Sequence[np.ndarray]
) -> float | None:
    """Return the mean difference in levels of 255, or None if any pixel is too far off."""
    deviations = np.reshape(loading.normalize[1] if loading.normalize else 1, (-1, 1, 1))
    means = []
    for picture, theirs in zip(pictures, expected, strict=True):
        ours = prepare_with(picture, loading._replace(resize=loading.resize or theirs.shape[1:]))
        if ours.shape != theirs.shape:
            return None
        levels = np.abs((ours - theirs) * deviations * 255)
        if not levels.max() <= MAX_LEVELS_OFF:  # A NaN is too far off as well.
            return None
        means.append(levels.mean())
    return float(np.mean(means))
