"""Read the samples of a TIFF page as they are stored, and put right what tifffile reads wrongly.

As in tifffile, a segment is a strip or a tile, and `page.shaped` is (planes, depth, H, W, samples). A page
stores its samples either in separate planes or interleaved, so the first or the last of those sizes is 1.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import tifffile
from tifffile import COMPRESSION, SAMPLEFORMAT

from convtool.errors import ConvtoolError
from convtool.files.decoders.tiff_damage import check_pixels
from convtool.files.picture import full_scale_of, require_real

NO_PREDICTOR = 1
READ_BUFFER_BYTES = 1 << 22


def require_readable(page: Any) -> None:
    """Refuse a page whose samples `read_pixels` cannot give as real numbers."""
    is_unreadable_24_bit = page.bitspersample == 24 and (
        page.predictor != NO_PREDICTOR or page.is_tiled or page.sampleformat == SAMPLEFORMAT.INT
    )
    if page.dtype is None or page.imagedepth != 1 or is_unreadable_24_bit:
        raise ConvtoolError("unsupported kind of TIFF sample; save it as plain pages of 8, 16 or 32 bits")
    require_real(page.dtype)


def full_scale_of_page(page: Any) -> float:
    """Return the value that stands for white. Unsigned samples may have fewer bits than their type."""
    if page.dtype.kind == "u" and isinstance(page.bitspersample, int):
        return float(2**page.bitspersample - 1)
    return full_scale_of(page.dtype)


def read_pixels(page: Any, index_in_page: int = 0) -> np.ndarray:
    """Return one of a page's frames as (H, W, S), whether its samples are interleaved or in planes."""
    check_pixels(page)
    file = page.parent
    if index_in_page:
        file.filehandle.seek(page.dataoffsets[0] + index_in_page * page.nbytes)
        stored = file.filehandle.read_array(page.dtype.newbyteorder(file.byteorder), page.size)
    elif page.bitspersample == 24 and page.dtype.kind == "u":
        stored = _read_24_bit_integers(page)
    else:
        stored = page.asarray()
    planes = stored.reshape(page.shaped)[:, 0]
    if page.compression == COMPRESSION.LERC and page.dtype.kind == "f":
        _restore_lerc_nan(page, planes)
    if len(planes) == 1:
        return np.asarray(planes[0])
    return np.asarray(planes[..., 0].transpose(1, 2, 0))


def read_sample_in_segments(page: Any, sample: int) -> Iterator[np.ndarray]:
    """Yield one sample of every pixel, a segment at a time, as (rows, columns)."""
    check_pixels(page)
    if page.shaped[0] > 1:
        wanted_plane, index_in_plane = sample, 0
    else:
        wanted_plane, index_in_plane = 0, sample
    for segment, (plane, _, top, left, _), _ in page.segments(maxworkers=1, buffersize=READ_BUFFER_BYTES):
        if segment is not None and plane == wanted_plane:
            # A tile may reach past the edge of the page.
            yield segment[0, : page.imagelength - top, : page.imagewidth - left, index_in_plane]


def _restore_lerc_nan(page: Any, planes: np.ndarray) -> None:
    """Put NaN back into (planes, H, W, samples), in place.

    LERC stores NaN as a mask beside the values. tifffile leaves the mask out, and gives 0 in its place.
    """
    from imagecodecs import lerc_decode

    for coded, index in page.parent.filehandle.read_segments(page.dataoffsets, page.databytecounts):
        if not coded:
            continue
        values, is_valid = lerc_decode(coded, masks=True)
        if is_valid is None:
            continue
        if is_valid.ndim == 3:  # Samples that each have their own mask are stored one after another.
            values = np.moveaxis(values, 0, -1)
            is_valid = np.moveaxis(is_valid, 0, -1)
        # Given no data, `decode` finds only the segment's position.
        _, (plane, _, top, left, _), _ = page.decode(None, index)
        rows, columns = is_valid.shape[:2]
        area = planes[plane, top : top + rows, left : left + columns]
        restored = np.where(np.atleast_3d(is_valid), np.atleast_3d(values), np.nan)
        area[:] = restored[: area.shape[0], : area.shape[1]]


def _read_24_bit_integers(page: Any) -> np.ndarray:
    """Return the samples as flat uint32. tifffile would unpack them in the wrong byte order."""
    strips = page.parent.filehandle.read_segments(page.dataoffsets, page.databytecounts, sort=False)
    content = b"".join(tifffile.TIFF.DECOMPRESSORS[page.compression](strip) for strip, _ in strips)
    byte_weights = np.array([1, 1 << 8, 1 << 16], np.uint32)
    if page.parent.byteorder == ">":
        byte_weights = byte_weights[::-1]
    return np.asarray(np.frombuffer(content, np.uint8, 3 * page.size).reshape(-1, 3) @ byte_weights)
