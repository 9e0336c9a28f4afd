"""Decode a JPEG once, and learn whether libjpeg found anything wrong with it.

libjpeg only warns of damage. imagecodecs' JPEG decoder discards those warnings, but libtiff logs them, so the
JPEG is handed to libtiff as the one strip of a TIFF. That takes more memory than `ends_with_its_pixels`
does, but only one pass, and it covers every scan of a progressive file.
"""

import logging
import struct
import threading

import numpy as np
from imagecodecs import TiffError, tiff_decode

from convtool.files.decoders.jpeg_segments import JpegFrame

# These are TIFF's numbers for the colour models, the compression and the types of tags.
GREY, YCBCR = 1, 6
JPEG_COMPRESSION = 7
SHORT, LONG = 3, 4
TIFF_SIGNATURE = b"II*\0"
DIRECTORY_OFFSET = 8
STRIP_OFFSET = 256
# libtiff says this of every progressive file, and then decodes it rightly.
HARMLESS_REMARK = "progressive mode"

_logger = logging.getLogger("imagecodecs")
_this_thread = threading.local()


def _collect_warning(record: logging.LogRecord) -> bool:
    """Keep the warnings of this thread's decode out of the log, and let all others through."""
    warnings = getattr(_this_thread, "warnings", None)
    if warnings is None:
        return True
    if HARMLESS_REMARK not in record.getMessage():
        warnings.append(record)
    return False


_logger.addFilter(_collect_warning)


def decode_if_flawless(frame: JpegFrame) -> np.ndarray | None:
    """Return an 8-bit grey or YCbCr JPEG as (H, W) or (H, W, 3), or None if it is not shown flawless."""
    if not _logger.isEnabledFor(logging.WARNING):
        return None  # The program has turned logging off, so a warning would go unheard.
    warnings: list[logging.LogRecord] = []
    _this_thread.warnings = warnings
    try:
        pixels = tiff_decode(_tiff_header(frame) + frame.content, verbose=True)
    except TiffError:
        return None
    finally:
        _this_thread.warnings = None
    return None if warnings else np.asarray(pixels)


def _tiff_header(frame: JpegFrame) -> bytes:
    across, down = divmod(frame.luma_sampling, 16)
    # Each tag has a code, a type, a count and a value.
    tags = [
        (256, LONG, 1, frame.width),  # ImageWidth
        (257, LONG, 1, frame.height),  # ImageLength
        (258, SHORT, 1, 8),  # BitsPerSample
        (259, SHORT, 1, JPEG_COMPRESSION),  # Compression
        (262, SHORT, 1, GREY if frame.component_count == 1 else YCBCR),  # PhotometricInterpretation
        (273, LONG, 1, STRIP_OFFSET),  # StripOffsets
        (277, SHORT, 1, frame.component_count),  # SamplesPerPixel
        (278, LONG, 1, frame.height),  # RowsPerStrip
        (279, LONG, 1, len(frame.content)),  # StripByteCounts
        (530, SHORT, 2, across | down << 16),  # YCbCrSubSampling
    ]
    entries = b"".join(struct.pack("<HHII", *tag) for tag in tags)
    header = TIFF_SIGNATURE + struct.pack("<IH", DIRECTORY_OFFSET, len(tags)) + entries
    return header.ljust(STRIP_OFFSET, b"\0")
