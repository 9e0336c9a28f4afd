"""Load a file's frame as maps. Samples keep their stored type, and turn into floats a strip at a time."""

import math
from collections.abc import Sequence
from itertools import chain

import numpy as np

from convtool.arithmetic.flat_maps import sample_middle_row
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

COMPARED_ROWS = 64  # Planes are compared this many rows at a time, which needs little memory.


def count_frames(decoder: Decoder) -> int:
    """Return the number of frames in the file."""
    with parsing(decoder.kind):
        return decoder.frame_count()


def stored_form(decoder: Decoder, frame: int, loading: Loading) -> Form:
    """Check a frame's size and return its form as stored, from the header alone if the format allows."""
    if frame:
        frame_count = count_frames(decoder)
        if frame >= frame_count:
            raise ConvtoolError(f"there is no frame {frame}; it has {frame_count}, counted from 0")
    with parsing(decoder.kind):
        shape = decoder.shape(frame)
        if min(shape) < 1:
            raise ConvtoolError(f"the image has no pixels: it is {dimensions(shape[1:])}")
        loading.check_size(shape)
        return decoder.form(frame, shape)


def loaded_form(decoder: Decoder, frame: int, loading: Loading) -> Form:
    """Return the form of the maps that `to_maps` will give for this frame."""
    return loading.form_after(stored_form(decoder, frame, loading))


def decode(decoder: Decoder, frame: int, calibrated: bool = False) -> Picture:
    """Decode a frame. Its calibration is read only if `calibrated`, for an output that will hold it."""
    with parsing(decoder.kind):
        picture = with_equal_planes_noted(decoder.decode(frame))
        if not calibrated:
            return picture
        return picture._replace(channels=picture.channels._replace(calibration=decoder.calibration(frame)))


def stacks(decoder: Decoder) -> list[Stack]:
    """Return the file's frames, grouped into the stacks that belong together."""
    with parsing(decoder.kind):
        return decoder.stacks()


def volume(decoder: Decoder, frame: int) -> tuple[int, ...]:
    """Return the frames of the Z volume that this frame is a slice of, or else only this frame."""
    with parsing(decoder.kind):
        return decoder.volume(frame)


def working_bytes(stored: Shape) -> int:
    """Estimate the bytes that decoding a frame of this shape holds at its peak."""
    return 2 * math.prod(stored)


def with_equal_planes_noted(picture: Picture) -> Picture:
    """Set `equal_planes` if the picture's three planes are equal.

    A grey photo that was saved or loaded as RGB then gives the very numbers that it would as grey.
    """
    if not picture.channels.has_luma(picture.samples.shape[1]):
        return picture
    # Equal samples may stand for different values if each plane has its own range, mask or scale.
    if picture.ranges is not None or picture.missing is not None:
        return picture
    if picture.measurement and picture.measurement.is_scaled:
        return picture
    if not _are_planes_equal(picture.samples):
        return picture
    return picture._replace(channels=picture.channels._replace(equal_planes=True))


def _are_planes_equal(samples: np.ndarray) -> bool:
    is_float = samples.dtype.kind == "f"
    strips = (samples[:, :, top : top + COMPARED_ROWS] for top in range(0, samples.shape[2], COMPARED_ROWS))
    parts = chain(
        [sample_middle_row(samples)], strips
    )  # The sample_middle_row rules out most pictures at once.
    return all(np.array_equal(part[:, :2], part[:, 1:], equal_nan=is_float) for part in parts)


def batch_key(picture: Picture) -> object:
    """Return a key such that pictures with equal keys give the same maps in one batch as they do alone."""
    if any(part is not None for part in (picture.alpha, picture.ranges, picture.missing, picture.codes)):
        return object()  # `stack` joins only the samples, so this key equals no other.
    return (
        picture.samples.shape,
        picture.samples.dtype,
        picture.full_scale,
        picture.channels,
        picture.measurement,
    )


def join_batch(pictures: Sequence[Picture]) -> Picture:
    """Join pictures that have the same `batch_key` into one batch."""
    if len(pictures) == 1:
        return pictures[0]
    return pictures[0]._replace(samples=np.concatenate([picture.samples for picture in pictures]))


def to_maps(picture: Picture, loading: Loading, workers: Workers) -> Maps:
    """Return the picture as float32 maps, prepared as `loading` says."""
    reader = _StripReader(with_nodata(picture, loading), loading)
    maps = from_reader(reader.form.shape, len(picture.samples), reader.read, workers, reader.form.channels)
    maps = apply_all(loading.layers(maps.form), maps)
    is_resized = loading.resize and loading.resize != picture.samples.shape[2:]
    return storing.stored(maps) if is_resized else maps


def with_nodata(picture: Picture, loading: Loading) -> Picture:
    """Let `--nodata`, if it was given, override what the file says about missing pixels."""
    if loading.nodata is None:
        return picture
    if isinstance(loading.nodata, str):  # The only text that it can be is "none".
        return picture._replace(missing=None, channels=picture.channels._replace(nodata=None))
    return picture._replace(channels=picture.channels._replace(nodata=loading.nodata))


class _StripReader:
    """Converts strips of a picture's samples to float32. What is the same for all strips is settled once."""

    def __init__(self, picture: Picture, loading: Loading) -> None:
        self.picture = picture
        self.loading = loading
        channels = picture.channels
        self.samples = picture.samples[:, :1] if channels.equal_planes else picture.samples
        self.full_scale = np.float32(picture.full_scale)

        # A measurement keeps its units, unless it is to be scaled as a picture is.
        self.measurement = None if loading.divide_by or loading.zero_to_one else picture.measurement
        self.divisor = 1 if self.measurement else (loading.divide_by or picture.full_scale)
        is_image = channels.is_picture or channels.brightness
        self.gain = loading.white if is_image and not loading.divide_by else 1

        is_opaque = picture.alpha is None or picture.alpha.min() == picture.full_scale
        self.alpha = None if is_opaque else picture.alpha
        self.codes = self.samples if picture.codes is None else picture.codes
        self.nodata = as_sample(channels.nodata, self.codes.dtype)

        self.needs_copy = self._changes_values() or not _has_float32_rows(self.samples)
        self.form = self._output_form()

    def _changes_values(self) -> bool:
        return (
            self.divisor != 1
            or self.gain != 1
            or self.loading.invert
            or self.alpha is not None
            or self.nodata is not None
            or self.picture.missing is not None
            or (self.measurement is not None and self.measurement.is_scaled)
        )

    def _output_form(self) -> Form:
        channels = self.picture.channels
        white_is_one = self.divisor == self.picture.full_scale and self.gain == 1
        channels = channels._replace(
            brightness=channels.brightness and white_is_one,
            values=Values.SAME_RANGE if self.measurement and not self.loading.invert else Values.UNRELATED,
        )
        count = 3 if channels.equal_planes else self.samples.shape[1]
        return self.loading.with_alpha(Form((count, *self.samples.shape[2:]), channels))

    def read(self, start: int, stop: int, out: np.ndarray | None) -> np.ndarray:
        """Return the rows from `start` to `stop`, as float32 of shape (N, C, rows, W)."""
        picture = self.picture
        strip = self.samples[:, :, start:stop]
        strip = _as_floats(strip) if self.needs_copy else read_only(strip)
        if picture.missing is not None:
            np.copyto(strip, np.nan, where=picture.missing[:, :, start:stop])
        if self.nodata is not None:
            np.copyto(strip, np.nan, where=is_nodata(self.codes[:, :, start:stop], self.nodata))
        opacity = None
        if self.alpha is not None:
            opacity = _as_floats(self.alpha[:, :, start:stop]) / self.full_scale
            _apply_alpha(strip, opacity, picture, self.loading.alpha)
        self._rescale(strip)
        if picture.channels.equal_planes:
            strip = np.broadcast_to(strip, (len(strip), 3, *strip.shape[2:]))
        if not self.form.channels.alpha:
            return strip
        if opacity is None:
            opacity = np.ones_like(strip[:, :1])
        white = self.full_scale / self.divisor * self.gain
        return np.concatenate([strip, opacity * white], axis=1)

    def _rescale(self, strip: np.ndarray) -> None:
        """Take a strip from the scale of the stored samples to that of the maps, in place."""
        if self.picture.ranges is not None:
            low, high = self.picture.ranges.T[:, :, None, None]
            divisor = self.loading.divide_by or 1
            strip *= ((high - low) / 255 / divisor).astype(np.float32)
            strip += (low / divisor).astype(np.float32)
        elif self.divisor != 1:
            strip /= np.float32(self.divisor)
        if self.loading.invert:
            np.subtract(self.full_scale / self.divisor, strip, out=strip)
        if self.measurement:
            self.measurement.to_units(strip)
        if self.gain != 1:
            strip *= self.gain


def _has_float32_rows(samples: np.ndarray) -> bool:
    return samples.dtype == np.float32 and samples.strides[3] == samples.itemsize


def _as_floats(samples: np.ndarray) -> np.ndarray:
    # The samples are gathered first, because a cast from interleaved samples runs four times slower after a
    # checksum or deflate.
    return np.ascontiguousarray(samples).astype(np.float32)


def _apply_alpha(strip: np.ndarray, opacity: np.ndarray, picture: Picture, rule: str) -> None:
    """Blend a strip onto white or black, or else undo its premultiplication.

    The strip is changed in place, on the scale of the stored samples.
    """
    if rule not in ("white", "black"):
        if picture.premultiplied:
            np.divide(strip, opacity, out=strip, where=opacity > 0)
        return
    if not picture.premultiplied:
        strip *= opacity
    if rule == "white":
        strip += np.float32(picture.full_scale) * (1 - opacity)
