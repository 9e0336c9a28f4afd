"""What every decoder hands over: samples in their stored type, and what they mean."""

from functools import cache
from itertools import groupby
from typing import BinaryIO, NamedTuple, Self

import numpy as np

from convtool.calibration import Calibration
from convtool.channels import PICTURE, Channels, Form
from convtool.errors import ConvtoolError
from convtool.files.exif import upright
from convtool.files.measurement import Measurement
from convtool.files.stack import Stack, plain_stack
from convtool.terms import Shape


class Picture(NamedTuple):
    samples: np.ndarray  # (N, C, H, W), upright, in any memory order
    full_scale: float = 1
    channels: Channels = Channels()
    alpha: np.ndarray | None = None  # (N, 1, H, W), on the same scale
    premultiplied: bool = False
    ranges: np.ndarray | None = None  # (C, 2): the values that 0 and `full_scale` stand for
    missing: np.ndarray | None = None  # bool (N, 1 or C, H, W), from a mask
    codes: np.ndarray | None = None  # what to compare with the nodata value, such as a palette's indices
    measurement: Measurement | None = None

    def channel(self, number: int) -> "Picture":
        """One stored plane, as a picture of its own."""
        missing = None if self.missing is None else self.missing[:, number % self.missing.shape[1], None]
        ranges = None if self.ranges is None else self.ranges[number, None]
        samples, channels = self.samples[:, number, None], Channels(nodata=self.channels.nodata)
        measurement = self.measurement and self.measurement._replace(bands=(self.measurement.bands[number],))
        return self._replace(
            samples=samples, channels=channels, missing=missing, ranges=ranges, measurement=measurement
        )

    def may_miss_pixels(self) -> bool:
        is_marked = self.missing is not None or self.channels.nodata is not None
        return is_marked or (self.samples.dtype.kind == "f" and bool(np.isnan(self.samples.max())))

    def is_transparent(self) -> bool:
        return self.may_miss_pixels() or (self.alpha is not None and self.alpha.min() < self.full_scale)

    def with_mask_as_alpha(self, opaque: float) -> "Picture":
        if self.missing is None:
            return self
        return self._replace(alpha=np.where(self.missing, 0, opaque).astype(self.samples.dtype))

    def pixels(self) -> np.ndarray:
        """(H, W, S), with alpha last."""
        planes = [each[0].transpose(1, 2, 0) for each in (self.samples, self.alpha) if each is not None]
        return planes[0] if len(planes) == 1 else np.dstack(planes)


class Decoder:
    """One open file. Only `form` and `decode` read pixels."""

    kind = "image"
    is_stack = False  # every frame is data, not just the first

    def __init__(self, stream: BinaryIO, name: str, as_picture: bool = False) -> None:
        self.stream, self.name, self.as_picture = stream, name, as_picture
        self.read_header()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.stream.close()

    def read_header(self) -> None:
        pass

    def frame_count(self) -> int:
        return 1

    def shape(self, frame: int) -> Shape:
        raise NotImplementedError

    def form(self, frame: int, shape: Shape) -> Form:
        """The kind of channels, and exactly how many. It is asked once `shape` is within limits."""
        return Form(shape, PICTURE)

    def decode(self, frame: int) -> Picture:
        raise NotImplementedError

    def calibration(self, frame: int) -> Calibration:
        return Calibration()

    def stacks(self) -> list[Stack]:
        """Every frame, in the runs that belong together."""
        return [plain_stack(list(run)) for _, run in groupby(range(self.frame_count()), self.shape)]

    def volume(self, frame: int) -> tuple[int, ...]:
        """Give the frames of the Z volume that this one is a slice of, or else only this one."""
        return (frame,)

    def is_measurement(self, frame: int) -> bool:
        return False

    def files_beside(self) -> list[str]:
        """Other files that bear on how this one is read."""
        return []


@cache
def full_scale_of(dtype: np.dtype) -> float:
    return float(np.iinfo(dtype).max) if dtype.kind in "iu" else 1.0


def require_real(dtype: np.dtype) -> None:
    if dtype.kind not in "biuf":
        raise ConvtoolError(f"it holds values of type {dtype}, not real numbers")


def from_pixels(
    pixels: np.ndarray, full_scale: float | None = None, orientation: int = 1, premultiplied: bool = False
) -> Picture:
    """From an (H, W) or (H, W, S) array of grey or RGB, either with alpha after it."""
    planes = upright(pixels[None, None] if pixels.ndim == 2 else pixels.transpose(2, 0, 1)[None], orientation)
    full_scale = full_scale or full_scale_of(pixels.dtype)
    colours = 1 if planes.shape[1] < 3 else 3
    alpha = planes[:, colours:] if planes.shape[1] > colours else None
    channels = Channels(
        "grey" if colours == 1 else "colour", pixels.dtype.char in "B?", equal_planes=colours == 1
    )
    return Picture(planes[:, :colours], full_scale, channels, alpha, premultiplied)


def bare_channels(count: int) -> Channels:
    return Channels("array" if count == 3 else "maps")


def from_bare_array(array: np.ndarray) -> Picture:
    """From (N, C, H, W)."""
    return Picture(array, channels=bare_channels(array.shape[1]))
