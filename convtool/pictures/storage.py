"""Choose how a filtered picture is stored: its sample type, its scale, and what marks missing pixels."""

import math
from typing import NamedTuple

import numpy as np

from convtool.channels import Values
from convtool.errors import ConvtoolError
from convtool.files.encoders.photos import JPEG_12_BIT_FULL_SCALE, check_samples
from convtool.files.nodata import as_sample
from convtool.files.picture import Picture, full_scale_of

FLOAT = np.dtype(np.float32)
BYTE = np.dtype(np.uint8)
BYTE_WHITE = 255
MAX_TIFF_BITS = 16  # TIFF holds samples of any number of bits up to this.
LARGEST_EXACT = 2**24  # Layers work in float32, which holds every whole number up to this one.
BINARY_NODATA = 1  # It is neither 0 nor 255, and a viewer that knows no nodata shows it as background.


class Target(NamedTuple):
    """What is asked of the output."""

    format: str
    keep_metadata: bool = False
    holds_scale: bool = True
    """Whether a TIFF has a place for a band's scale and offset, which an OME-TIFF has not."""
    loses_digits: bool = False
    """Whether any frame that goes into the file has integers that are too large for float32."""


class Storage(NamedTuple):
    """How the samples of a picture go into the layers, and how the results become samples."""

    dtype: np.dtype
    full_scale: float
    divide_by: float | None
    """The layers see the stored samples divided by this. With None they see a measurement in its units."""
    gains: tuple[float, ...]
    """For each channel, what the result is multiplied by to give its samples."""
    nodata: float | None = None
    keeps_scale: bool = True
    """Whether the samples are on the input's stored scale, so that its calibration and display range hold."""


def has_wide_integers(picture: Picture) -> bool:
    """Tell whether the picture's type can hold integers that float32 would round."""
    return picture.samples.dtype.kind in "iu" and picture.samples.itemsize >= FLOAT.itemsize


def loses_digits(picture: Picture) -> bool:
    """Tell whether the picture has valid integers that float32 would round."""
    if not has_wide_integers(picture):
        return False
    samples = picture.samples
    nodata = as_sample(picture.channels.nodata, samples.dtype)
    is_valid = True if nodata is None else samples != nodata
    lowest = int(samples.min(initial=0, where=is_valid))
    highest = int(samples.max(initial=0, where=is_valid))
    return max(-lowest, highest) > LARGEST_EXACT


def storage_for(picture: Picture, values: Values, divide_by: float | None, target: Target) -> Storage:
    """Choose the storage for a result with these `values`, or refuse a format that has none.

    `divide_by` is what the user or the network's weights ask for, in place of the usual scale.
    """
    choose = _for_measurement if picture.measurement else _for_picture
    storage = choose(picture, values, divide_by, target)
    check_samples(target.format, picture, storage.dtype, storage.full_scale)
    return storage


def _for_measurement(picture: Picture, values: Values, divide_by: float | None, target: Target) -> Storage:
    assert picture.measurement is not None
    bands = picture.measurement.bands
    is_tiff = target.format == "tif"
    dtype = picture.samples.dtype.newbyteorder("=")
    nodata: float | None
    if values == Values.BINARY and not (target.format == "npy" and picture.may_have_missing_pixels()):
        # A later frame of floats may have NaN where this one has none.
        needs_nodata = is_tiff and (picture.channels.nodata is not None or dtype.kind == "f")
        nodata = BINARY_NODATA if needs_nodata else None
        return Storage(BYTE, BYTE_WHITE, divide_by, (BYTE_WHITE,) * len(bands), nodata, keeps_scale=False)

    if not _keeps_type(picture, values, divide_by, target):
        if target.format not in ("tif", "npy"):
            raise ConvtoolError("its result needs float32 to hold its values in their units; write .tif")
        gain = BYTE_WHITE if values == Values.BINARY else (divide_by or 1)
        nodata = math.nan if is_tiff and picture.may_have_missing_pixels() else None
        return Storage(FLOAT, 1, divide_by, (gain,) * len(bands), nodata, keeps_scale=False)

    if dtype.kind == "b":
        dtype = BYTE
    nodata = as_sample(picture.channels.nodata, dtype) if is_tiff else None
    if divide_by:
        return Storage(dtype, full_scale_of(dtype), divide_by, (divide_by,) * len(bands), nodata)
    if values == Values.SAME_RANGE:
        # Such layers give the same result on any scale, and on the stored one nothing is rounded twice.
        return Storage(dtype, full_scale_of(dtype), 1, (1.0,) * len(bands), nodata)
    return Storage(dtype, full_scale_of(dtype), None, tuple(1 / band.scale for band in bands), nodata)


def _keeps_type(picture: Picture, values: Values, divide_by: float | None, target: Target) -> bool:
    """Tell whether a measurement's own type, scale and nodata value can hold the result."""
    assert picture.measurement is not None
    bands = picture.measurement.bands
    if values < Values.SAME_RANGE_OR_ZERO or target.loses_digits:
        return False
    if target.format == "npy" and picture.may_have_missing_pixels():
        return False  # An array has only NaN to mark a missing pixel.
    if values == Values.SAME_RANGE_OR_ZERO and picture.channels.nodata == 0:
        return False
    if divide_by or not picture.measurement.is_scaled:
        return True
    holds_zero = values == Values.SAME_RANGE or not any(band.offset for band in bands)
    keeps_order = all(band.scale > 0 for band in bands)
    return target.format == "tif" and target.holds_scale and holds_zero and keeps_order


def _for_picture(picture: Picture, values: Values, divide_by: float | None, target: Target) -> Storage:
    count = picture.samples.shape[1]
    white = picture.full_scale
    divide_by = divide_by or white
    if target.loses_digits:
        nodata = math.nan if target.format == "tif" and picture.may_have_missing_pixels() else None
        return Storage(FLOAT, 1, divide_by, (divide_by,) * count, nodata, keeps_scale=False)
    dtype, full_scale = _picture_type(picture, target.format)
    if values == Values.SAME_RANGE and dtype.itemsize > 2:
        divide_by = 1  # Scaling such large integers down and up again would change their last digits.
    # An array keeps its numbers, even where its type has room for more than a picture's white.
    gain = divide_by if target.format == "npy" else divide_by * full_scale / white

    # A value marks missing pixels only where the reader will know it, and in the units that they came in.
    came_as_array = bool(picture.channels.calibration.array_shape)
    array_keeps_nodata = dtype.kind != "f" or came_as_array
    reader_knows_nodata = target.format == "tif" or (target.format == "npy" and array_keeps_nodata)
    keeps_nodata = reader_knows_nodata and picture.codes is None and gain == divide_by
    nodata = as_sample(picture.channels.nodata, dtype) if keeps_nodata else None
    if nodata is not None and dtype.kind == "f" and target.format == "tif" and nodata == 0:
        nodata = 0 if values == Values.SAME_RANGE else math.nan  # Many results are exactly 0.
    return Storage(dtype, full_scale, divide_by, (gain,) * count, nodata)


def _picture_type(picture: Picture, output_format: str) -> tuple[np.dtype, float]:
    """Return the type and the full scale in which a format holds a picture's samples."""
    dtype = picture.samples.dtype.newbyteorder("=")
    white = picture.full_scale
    if dtype.kind == "f":
        return dtype, full_scale_of(dtype)
    is_signed = dtype.kind == "i"
    if output_format == "npy" or (is_signed and white == full_scale_of(dtype)):
        return dtype, white if white < BYTE_WHITE else full_scale_of(dtype)
    if is_signed and picture.samples.min() < 0:
        return dtype, full_scale_of(dtype)
    if white <= BYTE_WHITE:
        return BYTE, BYTE_WHITE  # A blur needs the greys between two levels.
    dtype = np.min_scalar_type(min(int(white), np.iinfo(np.uint64).max))
    # A depth that the format cannot hold is stretched to fill its type.
    return dtype, white if _holds_depth(output_format, white) else full_scale_of(dtype)


def _holds_depth(output_format: str, white: float) -> bool:
    """Tell whether a format can say that this value, which is over 255, is white."""
    if output_format == "jpg":
        return white == JPEG_12_BIT_FULL_SCALE
    bits = int(white).bit_length()
    return output_format == "tif" and bits <= MAX_TIFF_BITS and int(white) == 2**bits - 1
