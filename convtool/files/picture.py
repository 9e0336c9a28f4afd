"""Define `Decoder`, the base class of every decoder, and `Picture`, which each of them returns."""

from functools import cache
from itertools import groupby
from typing import TYPE_CHECKING, BinaryIO, NamedTuple, Self

import numpy as np

from convtool.calibration import Calibration
from convtool.channels import PICTURE, Channels, Form
from convtool.errors import ConvtoolError
from convtool.files.exif import upright
from convtool.files.measurement import Measurement
from convtool.files.stack import Stack, plain_stack
from convtool.terms import Shape

if TYPE_CHECKING:
    from convtool.files.array_reading import ArrayReading


class Picture(NamedTuple):
    """Decoded samples in their stored type, with what is needed to turn them into values."""

    samples: np.ndarray
    """They have the shape (N, C, H, W), are upright, and may lie in any memory order."""
    full_scale: float = 1
    """The sample that stands for white."""
    channels: Channels = Channels()
    alpha: np.ndarray | None = None
    """The opacity has the shape (N, 1, H, W), and the same scale as the samples."""
    premultiplied: bool = False
    ranges: np.ndarray | None = None
    """For each channel, these are the values that 0 and `full_scale` stand for. The shape is (C, 2)."""
    missing: np.ndarray | None = None
    """The file's mask is true at missing pixels. Its shape is (N, 1, H, W) or (N, C, H, W)."""
    codes: np.ndarray | None = None
    """These are compared with the nodata value in place of the samples. A palette's indices are such."""
    measurement: Measurement | None = None

    def channel(self, number: int) -> "Picture":
        """Return one stored plane as a picture of its own."""
        missing = self.missing
        if missing is not None:
            missing = missing[:, number % missing.shape[1], None]  # One mask may serve all the channels.
        measurement = self.measurement
        if measurement is not None:
            measurement = measurement._replace(bands=(measurement.bands[number],))
        return self._replace(
            samples=self.samples[:, number, None],
            channels=Channels(nodata=self.channels.nodata),
            missing=missing,
            ranges=None if self.ranges is None else self.ranges[number, None],
            measurement=measurement,
        )

    def may_have_missing_pixels(self) -> bool:
        """Tell whether the picture has a mask, a nodata value or any NaN."""
        if self.missing is not None or self.channels.nodata is not None:
            return True
        return self.samples.dtype.kind == "f" and bool(np.isnan(self.samples.max()))

    def is_transparent(self) -> bool:
        """Tell whether any pixel may be missing or less than opaque."""
        return self.may_have_missing_pixels() or (
            self.alpha is not None and self.alpha.min() < self.full_scale
        )

    def with_mask_as_alpha(self, opaque: float) -> "Picture":
        """Turn the mask, if there is one, into an alpha that is 0 at missing pixels and else `opaque`."""
        if self.missing is None:
            return self
        return self._replace(alpha=np.where(self.missing, 0, opaque).astype(self.samples.dtype))

    def pixels(self) -> np.ndarray:
        """Return the first image in the shape (H, W, S), with any alpha as the last sample."""
        colours: np.ndarray = self.samples[0].transpose(1, 2, 0)
        if self.alpha is None:
            return colours
        return np.dstack([colours, self.alpha[0].transpose(1, 2, 0)])


class Decoder:
    """One open file. Each format has a subclass, in which only `form` and `decode` read pixels."""

    kind = "image"
    """The format's name in error messages."""
    is_stack = False
    """Whether every frame is data, and not just the first."""

    def __init__(
        self, stream: BinaryIO, name: str, as_picture: bool = False, arrays: "ArrayReading | None" = None
    ) -> None:
        self.stream = stream
        self.name = name
        self.as_picture = as_picture
        self.arrays = arrays
        self.read_header()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.stream.close()

    def read_header(self) -> None:
        """Read what the other methods need from `self.stream`. It is called once, on opening."""

    def frame_count(self) -> int:
        """Return the number of frames."""
        return 1

    def shape(self, frame: int) -> Shape:
        """Return the frame's shape (C, H, W) as the header gives it, to be checked against the limits."""
        raise NotImplementedError

    def form(self, frame: int, shape: Shape) -> Form:
        """Return the kind of the channels and their exact number. It is asked once `shape` is checked."""
        return Form(shape, PICTURE)

    def decode(self, frame: int) -> Picture:
        """Read the frame's pixels."""
        raise NotImplementedError

    def calibration(self, frame: int) -> Calibration:
        """Read the frame's colour space, resolution and other metadata."""
        return Calibration()

    def stacks(self) -> list[Stack]:
        """Group every frame into stacks. By default, a stack is a run of frames of one shape."""
        return [plain_stack(list(run)) for _, run in groupby(range(self.frame_count()), self.shape)]

    def volume(self, frame: int) -> tuple[int, ...]:
        """Return the frames of the Z volume that this frame is a slice of, or else only this frame."""
        return (frame,)

    def is_measurement(self, frame: int) -> bool:
        """Tell whether the frame holds measured values, and not a picture."""
        return False

    def sidecar_paths(self) -> list[str]:
        """Return the paths of other files that bear on how this one is read."""
        return []


@cache
def full_scale_of(dtype: np.dtype) -> float:
    """Return the sample that stands for white in this type: the largest integer, or else 1."""
    return float(np.iinfo(dtype).max) if dtype.kind in "iu" else 1.0


def require_real(dtype: np.dtype) -> None:
    """Refuse any type but booleans, integers and floats."""
    if dtype.kind not in "biuf":
        raise ConvtoolError(f"it holds values of type {dtype}, not real numbers")


def from_pixels(
    pixels: np.ndarray, full_scale: float | None = None, orientation: int = 1, premultiplied: bool = False
) -> Picture:
    """Wrap an array of shape (H, W) or (H, W, S) as a picture. It is grey or RGB, and then perhaps alpha."""
    planes = pixels[None, None] if pixels.ndim == 2 else pixels.transpose(2, 0, 1)[None]
    planes = upright(planes, orientation)
    full_scale = full_scale or full_scale_of(pixels.dtype)
    colour_count = 1 if planes.shape[1] < 3 else 3
    alpha = planes[:, colour_count:] if planes.shape[1] > colour_count else None
    channels = picture_channels(colour_count, pixels.dtype)
    return Picture(planes[:, :colour_count], full_scale, channels, alpha, premultiplied)


def picture_channels(count: int, dtype: np.dtype) -> Channels:
    """Describe one grey plane or three colour planes. Only uint8 and bool are sure to span black to white."""
    brightness = dtype.char in "B?"
    if count == 1:
        return Channels("grey", brightness, equal_planes=True)
    return Channels("colour", brightness)


def bare_channels(count: int) -> Channels:
    """Describe the channels of an array that says nothing about them. Three of them may be colours."""
    return Channels("array" if count == 3 else "maps")


def from_bare_array(array: np.ndarray) -> Picture:
    """Wrap an array of shape (N, C, H, W) as a picture whose values are used as they are."""
    return Picture(array, channels=bare_channels(array.shape[1]))
