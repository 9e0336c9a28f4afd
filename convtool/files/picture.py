"""What every decoder hands over: samples in their stored type, and what they mean."""

from functools import cache
from typing import BinaryIO, NamedTuple, Self

import numpy as np

from convtool.channels import PICTURE, Channels, Form
from convtool.errors import ConvtoolError
from convtool.files.orientation import upright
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


class Decoder:
    """One open file. Only `form` and `decode` read pixels."""

    kind = "image"
    is_stack = False  # every frame is data, not just the first

    def __init__(self, stream: BinaryIO, name: str) -> None:
        self.stream, self.name = stream, name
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
