"""`.npy` arrays and text matrices."""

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

SCANNED_VALUES = 1 << 20
NESTED = re.compile(rb"[\[{(](\s|#.*)*+[\[{(]")
_ranges: dict[object, ValueRange] = {}  # by file, since the frames of one stack go to many jobs


def read_npy_header(stream: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    """Shape, Fortran order and type. Nothing is unpickled."""
    read = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
    shape, fortran, dtype = read(stream)
    if dtype.hasobject:
        raise ConvtoolError(
            "it holds pickled objects, which convtool never loads; save a plain array of numbers"
        )
    return shape, fortran, dtype


class Npy(Decoder):
    kind, is_stack = ".npy", True

    def read_header(self) -> None:
        self.stored, self.fortran, self.dtype = read_npy_header(self.stream)
        require_real(self.dtype)
        self.start = self.stream.tell()
        if not 1 <= len(self.stored) <= 4 or min(self.stored) < 1:
            raise ConvtoolError(f"its shape is {self.stored}; save maps as (H,W), (C,H,W) or (N,C,H,W)")
        if self.stream.seek(0, io.SEEK_END) < self.start + math.prod(self.stored) * self.dtype.itemsize:
            raise ValueError(f"it is too short for its shape, {self.stored}")
        # convtool's own maps may be as narrow as an image's samples are few; their longer header tells.
        is_ours = self.start > NPY_BLANKS.stop and len(self.stored) == 4 and self.dtype == np.float32
        if self.arrays is None:
            self.is_image = not is_ours and holds_images(self.stored, self.dtype)
            has_channels_last = self.is_image and len(self.stored) > 2
            self.layout = ("NHWC" if has_channels_last else "NCHW")[-len(self.stored) :]
        else:
            self.layout = "NCHW" if is_ours else self.arrays.layout(self.stored, self.dtype)
            count = self._side("C")
            has_alpha = self.arrays.has_alpha(self.layout, count)
            self.is_image = count in PICTURE_CHANNELS or has_alpha
        self.frame_shape = self.stored[self.layout.startswith("N") :]

    def _side(self, axis: str) -> int:
        return self.stored[self.layout.index(axis)] if axis in self.layout else 1

    def frame_count(self) -> int:
        return self._side("N")

    def shape(self, frame: int) -> Shape:
        return 3 if self.is_image else self._side("C"), self._side("H"), self._side("W")

    def form(self, frame: int, shape: Shape) -> Form:
        return Form(shape, PICTURE if self.is_image else bare_channels(shape[0]))

    def decode(self, frame: int) -> Picture:
        if self.fortran:
            array = self.interleaved[frame]
        else:
            size = math.prod(self.frame_shape)
            array = self._read(frame * size, size).reshape(self.frame_shape)
        if self.arrays is not None:
            scale = self.arrays.scale(self.dtype, self._range)
            return self.arrays.picture(array, self.layout.removeprefix("N"), scale)
        if not self.is_image:
            return from_bare_array(array[(None,) * (4 - array.ndim)])
        if self.dtype.kind not in "iu" or self.dtype.char in IMAGE_TYPES:
            return from_pixels(array)
        # NumPy's default integers, and the like: the type says nothing of the picture's depth.
        low, high = self._range()
        picture = from_pixels(array, integer_depth(self.dtype, (low, high)))
        return picture._replace(channels=picture.channels._replace(brightness=low >= 0 and high <= 255))

    def calibration(self, frame: int) -> Calibration:
        return Calibration(array_shape=self.stored if self.frame_count() == 1 else self.frame_shape)

    def _read(self, first: int, count: int) -> np.ndarray:
        """Not mapped, since a file that is then rewritten would end the process."""
        values = np.empty(count, self.dtype)
        self.stream.seek(self.start + first * self.dtype.itemsize)
        if self.stream.readinto(values.view(np.uint8)) < values.nbytes:  # type: ignore[attr-defined]
            raise ValueError("it became shorter while it was read")
        return values

    @cached_property
    def interleaved(self) -> np.ndarray:
        """Every frame, since Fortran order spreads each over the whole file."""
        whole = self._read(0, math.prod(self.stored)).reshape(self.stored, order="F")
        return whole if self.layout.startswith("N") else whole[None]

    def _range(self) -> ValueRange:
        """Of the whole file, so that a dark frame is on the scale of the others."""
        key: object = self
        if not isinstance(self.stream, io.BytesIO):
            status = os.fstat(self.stream.fileno())
            key = (self.name, status.st_ino, status.st_size, status.st_ctime_ns, status.st_mtime_ns)
        if (known := _ranges.get(key)) is None:
            low, high, size = 0.0, 0.0, math.prod(self.stored)
            for first in range(0, size, SCANNED_VALUES):
                least, greatest = range_of(self._read(first, min(SCANNED_VALUES, size - first)))
                low, high = min(low, least), max(high, greatest)
            known = low, high
            if self.frame_count() > 1:
                _ranges.clear()
                _ranges[key] = known
        return known


class Text(Decoder):
    kind = "text"

    def read_header(self) -> None:
        from convtool.files.matrix_text import read_matrices

        matrices = read_matrices(self.stream, self.name, limits.MATRIX_TEXT_BYTES).arrays
        self.stream.seek(0)
        # Without brackets, an empty line may be a gap in one matrix as well as the start of another.
        is_nested = NESTED.search(self.stream.read()) is not None
        if len(matrices) > 1 and (not is_nested or matrices[0].ndim > 2):
            raise ConvtoolError(
                "it holds several matrices; nest the channels of one input as [[[1,2],[3,4]], [[5,6],[7,8]]]"
            )
        if len(shapes := dict.fromkeys(dimensions(matrix.shape) for matrix in matrices)) > 1:
            raise ConvtoolError(f"its channels differ in size: {listing(list(shapes))}")
        self.channels: np.ndarray = np.reshape(matrices, (-1, *matrices[0].shape[-2:]))

    def shape(self, frame: int) -> Shape:
        return self.channels.shape

    def form(self, frame: int, shape: Shape) -> Form:
        return Form(shape, bare_channels(shape[0]))

    def decode(self, frame: int) -> Picture:
        picture = from_bare_array(self.channels[None])
        if self.arrays is None:
            return picture
        scale = self.arrays.scale(self.channels.dtype, lambda: range_of(self.channels))
        return picture._replace(full_scale=scale / self.arrays.white)
