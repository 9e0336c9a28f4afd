"""From a file's frame to maps. Samples keep their stored type, and turn into floats a strip at a time."""

import math
from collections.abc import Sequence
from itertools import chain

import numpy as np

from convtool.arithmetic.flat_maps import glimpse
from convtool.arithmetic.pointwise import read_only
from convtool.channels import Form, Values
from convtool.engine import storing
from convtool.engine.applying import apply_all
from convtool.engine.maps import Maps, from_reader
from convtool.engine.workers import Workers
from convtool.errors import ConvtoolError, parsing
from convtool.files.nodata import as_sample, is_nodata
from convtool.files.picture import Decoder, Picture
from convtool.files.preparing import Loading
from convtool.files.stack import Stack
from convtool.terms import Shape, dimensions


def count_frames(decoder: Decoder) -> int:
    with parsing(decoder.kind):
        return decoder.frame_count()


def stored_form(decoder: Decoder, frame: int, loading: Loading) -> Form:
    """From the header alone, as far as the format allows."""
    if frame and frame >= (frames := count_frames(decoder)):
        raise ConvtoolError(f"there is no frame {frame}; it has {frames}, counted from 0")
    with parsing(decoder.kind):
        shape = decoder.shape(frame)
        if min(shape) < 1:
            raise ConvtoolError(f"the image has no pixels: it is {dimensions(shape[1:])}")
        loading.check_size(shape)
        return decoder.form(frame, shape)


def loaded_form(decoder: Decoder, frame: int, loading: Loading) -> Form:
    return loading.form_after(stored_form(decoder, frame, loading))


def decode(decoder: Decoder, frame: int, calibrated: bool = False) -> Picture:
    """The calibration is read only for an output that will hold it."""
    with parsing(decoder.kind):
        picture = with_equal_planes_noted(decoder.decode(frame))
        if not calibrated:
            return picture
        return picture._replace(channels=picture.channels._replace(calibration=decoder.calibration(frame)))


def stacks(decoder: Decoder) -> list[Stack]:
    with parsing(decoder.kind):
        return decoder.stacks()


def volume(decoder: Decoder, frame: int) -> tuple[int, ...]:
    with parsing(decoder.kind):
        return decoder.volume(frame)


def with_equal_planes_noted(picture: Picture) -> Picture:
    """A grey photo that was saved or loaded as RGB then gives the very numbers that it would as grey."""
    samples, parts = picture.samples, (picture.ranges, picture.missing)
    if not picture.channels.has_luma(samples.shape[1]) or any(part is not None for part in parts):
        return picture
    if picture.measurement and picture.measurement.is_scaled:
        return picture
    # The first look settles most pictures. The rest go a few rows at a time, which needs little memory.
    pieces = chain(
        [glimpse(samples)], (samples[:, :, top : top + 64] for top in range(0, samples.shape[2], 64))
    )
    if not all(np.array_equal(each[:, :2], each[:, 1:], each.dtype.kind == "f") for each in pieces):
        return picture
    return picture._replace(channels=picture.channels._replace(equal_planes=True))


def stacking_key(picture: Picture) -> object:
    """Pictures with equal keys give the same maps stacked as they do alone."""
    if any(part is not None for part in (picture.alpha, picture.ranges, picture.missing, picture.codes)):
        return object()
    return (
        picture.samples.shape,
        picture.samples.dtype,
        picture.full_scale,
        picture.channels,
        picture.measurement,
    )


def stack(pictures: Sequence[Picture]) -> Picture:
    if len(pictures) == 1:
        return pictures[0]
    return pictures[0]._replace(samples=np.concatenate([picture.samples for picture in pictures]))


def to_maps(picture: Picture, loading: Loading, workers: Workers) -> Maps:
    maps = _to_floats(with_nodata(picture, loading), loading, workers)
    maps = apply_all(loading.layers(maps.form), maps)
    return storing.stored(maps) if loading.resize and loading.resize != picture.samples.shape[2:] else maps


def with_nodata(picture: Picture, loading: Loading) -> Picture:
    """With the user's word on missing pixels in place of the file's."""
    if isinstance(loading.nodata, str):
        return picture._replace(missing=None, channels=picture.channels._replace(nodata=None))
    if loading.nodata is None:
        return picture
    return picture._replace(channels=picture.channels._replace(nodata=loading.nodata))


def _to_floats(picture: Picture, loading: Loading, workers: Workers) -> Maps:
    channels, white = picture.channels, np.float32(picture.full_scale)
    measurement = None if loading.divide_by or loading.zero_to_one else picture.measurement
    divisor = 1 if measurement else loading.divide_by or picture.full_scale
    is_image = channels.is_picture or channels.brightness
    gain = loading.white if is_image and not loading.divide_by else 1
    channels = channels._replace(
        brightness=channels.brightness and divisor == picture.full_scale and gain == 1,
        values=Values.SAME_RANGE if measurement and not loading.invert else Values.UNRELATED,
    )
    samples, alpha = picture.samples[:, : 1 if channels.equal_planes else None], picture.alpha
    if alpha is not None and alpha.min() == picture.full_scale:
        alpha = None
    codes = samples if picture.codes is None else picture.codes
    nodata = as_sample(channels.nodata, codes.dtype)
    is_changed = (
        any(part is not None for part in (alpha, picture.missing, nodata)) or loading.invert or gain != 1
    )
    is_changed |= measurement is not None and measurement.is_scaled
    as_stored = samples.dtype == np.float32 and divisor == 1 and samples.strides[3] == 4 and not is_changed
    form = loading.with_alpha(
        Form((3 if channels.equal_planes else samples.shape[1], *samples.shape[2:]), channels)
    )

    def read(start: int, stop: int, out: np.ndarray | None) -> np.ndarray:
        strip = samples[:, :, start:stop]
        strip = read_only(strip) if as_stored else _as_floats(strip)
        if picture.missing is not None:
            np.copyto(strip, np.nan, where=picture.missing[:, :, start:stop])
        if nodata is not None:
            np.copyto(strip, np.nan, where=is_nodata(codes[:, :, start:stop], nodata))
        opacity = None if alpha is None else _as_floats(alpha[:, :, start:stop]) / white
        if opacity is not None:
            _blend(strip, opacity, picture, loading.alpha)
        if picture.ranges is not None:
            low, high = picture.ranges.T[:, :, None, None]
            strip *= ((high - low) / 255 / (loading.divide_by or 1)).astype(np.float32)
            strip += (low / (loading.divide_by or 1)).astype(np.float32)
        elif divisor != 1:
            strip /= np.float32(divisor)
        if loading.invert:
            np.subtract(white / divisor, strip, out=strip)
        if measurement:
            measurement.to_units(strip)
        if gain != 1:
            strip *= gain
        if channels.equal_planes:
            strip = np.broadcast_to(strip, (len(strip), 3, *strip.shape[2:]))
        if form.channels.alpha:
            opacity = np.ones_like(strip[:, :1]) if opacity is None else opacity
            return np.concatenate([strip, opacity * (white / divisor * gain)], 1)
        return strip

    return from_reader(form.shape, len(samples), read, workers, form.channels)


def _as_floats(samples: np.ndarray) -> np.ndarray:
    # Gathered first. A cast from interleaved samples runs four times slower after a checksum or deflate.
    return np.ascontiguousarray(samples).astype(np.float32)


def _blend(strip: np.ndarray, opacity: np.ndarray, picture: Picture, rule: str) -> None:
    """In place, on the scale of the stored samples."""
    if rule not in ("white", "black"):
        if picture.premultiplied:
            np.divide(strip, opacity, out=strip, where=opacity > 0)
        return
    if not picture.premultiplied:
        strip *= opacity
    if rule == "white":
        strip += np.float32(picture.full_scale) * (1 - opacity)


def working_bytes(stored: Shape) -> int:
    """About what decoding holds at its peak."""
    return 2 * math.prod(stored)
