"""From a file's frame to maps. Samples keep their stored type, and turn into floats a strip at a time."""

import math
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from convtool import limits
from convtool.engine.maps import STRIP_BYTES, Maps, read_only, rows_within
from convtool.engine.rounding import Rounding
from convtool.engine.statistics import Statistics
from convtool.errors import ConvtoolError, parsing
from convtool.files.nodata import as_sample, is_nodata
from convtool.files.picture import Decoder, Picture
from convtool.layers.channels import Rescale, to_luma
from convtool.terms import Normalization, Pair, Shape, dimensions
from convtool.workers import Workers


class Loading(NamedTuple):
    gray: bool = False
    divide_by: float | None = None
    resize: Pair | None = None
    normalize: Normalization | None = None
    max_megapixels: float = limits.MEGAPIXELS
    white: float = 1  # what a model wants white to be
    nodata: float | str | None = None  # a value in place of the file's, or "none" for no missing pixels

    def shape_after(self, stored: Shape) -> Shape:
        shape = (1 if self.gray else stored[0], *(self.resize or stored[1:]))
        self.check_size(shape)
        if self.normalize and len(self.normalize[0]) not in (1, shape[0]):
            raise ConvtoolError(
                f"--normalize has values for {len(self.normalize[0])} channels, but the input has {shape[0]}"
            )
        return shape

    def check_size(self, shape: Shape) -> None:
        megapixels = shape[1] * shape[2] * max(1, shape[0] / limits.SAMPLES_PER_PIXEL) / 1e6
        if megapixels > self.max_megapixels:
            raise ConvtoolError(
                f"{dimensions(shape[1:])} is {megapixels:,.6g} megapixels, over the limit of "
                f"{self.max_megapixels:g}; --max-megapixels raises it"
            )


def count_frames(decoder: Decoder) -> int:
    with parsing(decoder.kind):
        return decoder.frame_count()


def stored_shape(decoder: Decoder, frame: int, loading: Loading) -> Shape:
    """From the header alone, as far as the format allows."""
    if frame and frame >= (frames := count_frames(decoder)):
        raise ConvtoolError(f"there is no frame {frame}; it has {frames}, counted from 0")
    with parsing(decoder.kind):
        shape = decoder.shape(frame)
    if min(shape) < 1:
        raise ConvtoolError(f"the image has no pixels: it is {dimensions(shape[1:])}")
    loading.check_size(shape)
    with parsing(decoder.kind):
        return decoder.exact_shape(frame, shape)


def decode(decoder: Decoder, frame: int) -> Picture:
    with parsing(decoder.kind):
        return decoder.decode(frame)


def stacking_key(picture: Picture) -> object:
    """Pictures with equal keys give the same maps stacked as they do alone."""
    if any(part is not None for part in (picture.alpha, picture.ranges, picture.missing, picture.codes)):
        return object()
    return picture.samples.shape, picture.samples.dtype, picture.full_scale, picture.traits, picture.nodata


def stack(pictures: Sequence[Picture]) -> Picture:
    if len(pictures) == 1:
        return pictures[0]
    return pictures[0]._replace(samples=np.concatenate([picture.samples for picture in pictures]))


def to_maps(picture: Picture, loading: Loading, workers: Workers) -> Maps:
    if isinstance(loading.nodata, str):
        picture = picture._replace(missing=None, nodata=None)
    elif loading.nodata is not None:
        picture = picture._replace(nodata=loading.nodata)
    maps = _to_floats(picture, loading, workers)
    if loading.gray:
        maps = to_luma(maps)
    if loading.resize:
        from convtool.layers.resizing import resize

        maps = resize(maps, loading.resize)
    if loading.normalize:
        mean, deviation = np.array(loading.normalize)
        maps = Rescale(1 / deviation, -mean / deviation).apply(maps)
    return maps


def _to_floats(picture: Picture, loading: Loading, workers: Workers) -> Maps:
    samples, alpha, white = picture.samples, picture.alpha, np.float32(picture.full_scale)
    is_image = picture.traits.colour or picture.traits.brightness
    divisor = loading.divide_by or picture.full_scale / (loading.white if is_image else 1)
    count, stored_channels = samples.shape[:2]
    shape = (3 if picture.traits.grey else stored_channels, *samples.shape[2:])
    if alpha is not None and alpha.min() == picture.full_scale:
        alpha = None
    codes = samples if picture.codes is None else picture.codes
    nodata = as_sample(picture.nodata, codes.dtype)
    has_missing = picture.missing is not None or nodata is not None
    as_stored = samples.dtype == np.float32 and divisor == 1 and alpha is None and not has_missing

    def read(start: int, stop: int) -> np.ndarray:
        strip = samples[:, :, start:stop]
        if as_stored and strip.strides[3] == 4:
            strip = read_only(strip)
        else:
            strip = strip.astype(np.float32, order="C")
        if picture.missing is not None:
            np.copyto(strip, np.nan, where=picture.missing[:, :, start:stop])
        if nodata is not None:
            np.copyto(strip, np.nan, where=is_nodata(codes[:, :, start:stop], nodata))
        if alpha is not None:
            opacity = alpha[:, :, start:stop].astype(np.float32, order="C") / white
            if not picture.premultiplied:
                strip *= opacity
            strip += white * (1 - opacity)
        if picture.ranges is not None:
            low, high = picture.ranges.T[:, :, None, None]
            strip *= ((high - low) / 255 / (loading.divide_by or 1)).astype(np.float32)
            strip += (low / (loading.divide_by or 1)).astype(np.float32)
        elif divisor != 1:
            strip /= np.float32(divisor)
        return np.broadcast_to(strip, (count, 3, *strip.shape[2:])) if picture.traits.grey else strip

    # The layers take `brightness` as a promise that every value is finite.
    brightness = picture.traits.brightness and divisor == picture.full_scale and not has_missing
    traits = picture.traits._replace(brightness=brightness)
    rows = rows_within(STRIP_BYTES, shape)

    @cache
    def rounding() -> Rounding:
        if picture.traits.brightness:
            return Rounding.of_exact(np.full((count, shape[0]), picture.full_scale / divisor))
        strips = workers.map(lambda top: Statistics.of(read(top, top + rows)), range(0, shape[1], rows))
        return Rounding.of_exact(Statistics.merge(strips).peak)

    return Maps(shape, count, read, rows, rounding, workers, traits)


def working_bytes(stored: Shape) -> int:
    """About what decoding holds at its peak."""
    return 2 * math.prod(stored)
