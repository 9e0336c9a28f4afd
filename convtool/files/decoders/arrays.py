"""Decode inputs that are bare arrays of numbers: `.npy` files and text matrices."""

import io
import math
import os
import re
from functools import cached_property
from typing import IO

import numpy as np
from numpy.lib import format as npy

from convtool import limits
from convtool.calibration import Calibration
from convtool.channels import PICTURE, Form
from convtool.errors import ConvtoolError, listing
from convtool.files.array_reading import (
    IMAGE_TYPES,
    PICTURE_CHANNELS,
    ValueRange,
    holds_images,
    integer_depth,
    range_of,
)
from convtool.files.encoders.npy import NPY_BLANKS
from convtool.files.picture import (
    Decoder,
    Picture,
    bare_channels,
    from_bare_array,
    from_pixels,
    require_real,
)
from convtool.terms import Shape, dimensions

VALUES_PER_SCAN = 1 << 20
# This matches one opening bracket inside another, with only blanks and comments between them.
NESTED_BRACKETS = re.compile(rb"[\[{(](\s|#.*)*+[\[{(]")
# This holds the range of the latest file of several frames, since those frames go to many jobs.
_range_cache: dict[object, ValueRange] = {}


def read_npy_header(stream: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    """Return an array's shape, whether it is in Fortran order, and its type. Nothing is unpickled."""
    version = npy.read_magic(stream)
    read_header = npy.read_array_header_1_0 if version == (1, 0) else npy.read_array_header_2_0
    shape, is_fortran_order, dtype = read_header(stream)
    if dtype.hasobject:
        raise ConvtoolError(
            "it holds pickled objects, which convtool never loads; save a plain array of numbers"
        )
    return shape, is_fortran_order, dtype


class Npy(Decoder):
    """A `.npy` file of images or feature maps. `layout` names its axes, as in "NHWC"."""

    kind = ".npy"
    is_stack = True

    def read_header(self) -> None:
        shape, self.is_fortran_order, self.dtype = read_npy_header(self.stream)
        require_real(self.dtype)
        self.stored_shape = shape
        self.data_offset = self.stream.tell()
        if not 1 <= len(shape) <= 4 or min(shape) < 1:
            raise ConvtoolError(f"its shape is {shape}; save maps as (H,W), (C,H,W) or (N,C,H,W)")
        file_size = self.stream.seek(0, io.SEEK_END)
        if file_size < self.data_offset + math.prod(shape) * self.dtype.itemsize:
            raise ValueError(f"it is too short for its shape, {shape}")
        self._choose_layout()
        self.frame_shape = shape[1:] if self.layout.startswith("N") else shape

    def _choose_layout(self) -> None:
        """Set `layout` and `is_image`, by what a model expects or else by the array's shape and type."""
        shape = self.stored_shape
        # convtool's own maps may be 1, 3 or 4 wide, and so look like images. Their longer header tells.
        is_ours = self.data_offset > NPY_BLANKS.stop and len(shape) == 4 and self.dtype == np.float32
        if self.arrays is None:
            self.is_image = not is_ours and holds_images(shape, self.dtype)
            axes = "NHWC" if self.is_image and len(shape) > 2 else "NCHW"
            self.layout = axes[-len(shape) :]
        else:
            self.layout = "NCHW" if is_ours else self.arrays.layout(shape, self.dtype)
            channel_count = self._axis_size("C")
            has_alpha = self.arrays.has_alpha(self.layout, channel_count)
            self.is_image = channel_count in PICTURE_CHANNELS or has_alpha

    def _axis_size(self, axis: str) -> int:
        return self.stored_shape[self.layout.index(axis)] if axis in self.layout else 1

    def frame_count(self) -> int:
        return self._axis_size("N")

    def shape(self, frame: int) -> Shape:
        channel_count = 3 if self.is_image else self._axis_size("C")
        return channel_count, self._axis_size("H"), self._axis_size("W")

    def form(self, frame: int, shape: Shape) -> Form:
        return Form(shape, PICTURE if self.is_image else bare_channels(shape[0]))

    def decode(self, frame: int) -> Picture:
        array = self._read_frame(frame)
        if self.arrays is not None:
            scale = self.arrays.scale(self.dtype, self._value_range)
            return self.arrays.picture(array, self.layout.removeprefix("N"), scale)
        if not self.is_image:
            missing_axes = (np.newaxis,) * (4 - array.ndim)
            return from_bare_array(array[missing_axes])
        if self.dtype.kind not in "iu" or self.dtype.char in IMAGE_TYPES:
            return from_pixels(array)
        # Other integers, such as NumPy's default ones, say nothing of the picture's depth by their type.
        low, high = self._value_range()
        picture = from_pixels(array, integer_depth(self.dtype, (low, high)))
        fits_8_bits = low >= 0 and high <= 255
        return picture._replace(channels=picture.channels._replace(brightness=fits_8_bits))

    def calibration(self, frame: int) -> Calibration:
        return Calibration(array_shape=self.stored_shape if self.frame_count() == 1 else self.frame_shape)

    def _read_frame(self, frame: int) -> np.ndarray:
        if self.is_fortran_order:
            return np.asarray(self._fortran_frames[frame])
        size = math.prod(self.frame_shape)
        return self._read_values(frame * size, size).reshape(self.frame_shape)

    @cached_property
    def _fortran_frames(self) -> np.ndarray:
        """Read every frame, since Fortran order spreads each over the whole file."""
        array = self._read_values(0, math.prod(self.stored_shape)).reshape(self.stored_shape, order="F")
        return array if self.layout.startswith("N") else array[np.newaxis]

    def _read_values(self, start: int, count: int) -> np.ndarray:
        # The file is not mapped into memory, since rewriting it would then end the process.
        values = np.empty(count, self.dtype)
        self.stream.seek(self.data_offset + start * self.dtype.itemsize)
        if self.stream.readinto(values.view(np.uint8)) < values.nbytes:  # type: ignore[attr-defined]
            raise ValueError("it became shorter while it was read")
        return values

    def _value_range(self) -> ValueRange:
        """Return the range of the whole file, so that a dark frame is on the scale of the others."""
        key = self._cache_key()
        value_range = _range_cache.get(key)
        if value_range is None:
            value_range = self._scan_range()
            if self.frame_count() > 1:
                _range_cache.clear()
                _range_cache[key] = value_range
        return value_range

    def _cache_key(self) -> object:
        """Return a key that changes when the file does. Bytes in memory are known only to this decoder."""
        if isinstance(self.stream, io.BytesIO):
            return self
        status = os.fstat(self.stream.fileno())
        return self.name, status.st_ino, status.st_size, status.st_ctime_ns, status.st_mtime_ns

    def _scan_range(self) -> ValueRange:
        """Return the least range that holds 0 and every value."""
        low = high = 0.0
        size = math.prod(self.stored_shape)
        for start in range(0, size, VALUES_PER_SCAN):
            least, greatest = range_of(self._read_values(start, min(VALUES_PER_SCAN, size - start)))
            low = min(low, least)
            high = max(high, greatest)
        return low, high


class Text(Decoder):
    """A text file of one matrix, or of one for each channel. `planes` holds them as (C, H, W)."""

    kind = "text"

    def read_header(self) -> None:
        from convtool.files.matrices.text import read_matrices

        matrices = read_matrices(self.stream, self.name, limits.MATRIX_TEXT_BYTES).arrays
        self.stream.seek(0)
        # Without brackets, an empty line may be a gap in one matrix as well as the start of another.
        is_nested = NESTED_BRACKETS.search(self.stream.read()) is not None
        if len(matrices) > 1 and (not is_nested or matrices[0].ndim > 2):
            raise ConvtoolError(
                "it holds several matrices; nest the channels of one input as [[[1,2],[3,4]], [[5,6],[7,8]]]"
            )
        distinct_sizes = list(dict.fromkeys(dimensions(matrix.shape) for matrix in matrices))
        if len(distinct_sizes) > 1:
            raise ConvtoolError(f"its channels differ in size: {listing(distinct_sizes)}")
        self.planes: np.ndarray = np.reshape(matrices, (-1, *matrices[0].shape[-2:]))

    def shape(self, frame: int) -> Shape:
        return self.planes.shape

    def form(self, frame: int, shape: Shape) -> Form:
        return Form(shape, bare_channels(shape[0]))

    def decode(self, frame: int) -> Picture:
        picture = from_bare_array(self.planes[np.newaxis])
        if self.arrays is None:
            return picture
        scale = self.arrays.scale(self.planes.dtype, lambda: range_of(self.planes))
        return picture._replace(full_scale=scale / self.arrays.white)
