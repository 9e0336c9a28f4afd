"""Decode a JPEG once, and learn whether libjpeg found anything wrong with it.

libjpeg only warns of damage. imagecodecs' JPEG decoder discards those warnings, but libtiff logs them, so the
JPEG is handed to libtiff as the one strip of a TIFF. That takes more memory than `jpeg_overrun` does, but
only one pass, and it covers every scan of a progressive file.
"""

import logging
import struct
import threading

import numpy as np
from imagecodecs import TiffError, tiff_decode

GREY, YCBCR = 1, 6  # These are TIFF's numbers for the colour models.
SHORT, LONG = 3, 4
HEADER_BYTES = 256
# libtiff says this of every progressive file, and then decodes it rightly.
HARMLESS_REMARK = "progressive mode"

_logger = logging.getLogger("imagecodecs")
_listening = threading.local()


def _collect(record: logging.LogRecord) -> bool:
    """Keep the warnings of this thread's decode out of the log, and let all others through."""
    warnings = getattr(_listening, "warnings", None)
    if warnings is None:
        return True
    if HARMLESS_REMARK not in record.getMessage():
        warnings.append(record)
    return False


_logger.addFilter(_collect)


def decode_if_flawless(
    content: bytes, height: int, width: int, samples: int, sampling: int
) -> np.ndarray | None:
    """Return the pixels of an 8-bit grey or YCbCr JPEG, or None if it cannot be shown to be flawless.

    `sampling` is the first component's byte of sampling factors, from the frame header.
    """
    if not _logger.isEnabledFor(logging.WARNING):
        return None  # The program has turned logging off, so a warning would go unheard.
    _listening.warnings = warnings = list[logging.LogRecord]()
    try:
        pixels = tiff_decode(
            _tiff_header(height, width, samples, sampling, len(content)) + content, verbose=True
        )
    except TiffError:
        return None
    finally:
        _listening.warnings = None
    return None if warnings else np.asarray(pixels)


def _tiff_header(height: int, width: int, samples: int, sampling: int, strip_bytes: int) -> bytes:
    across, down = divmod(sampling, 16)
    tags = [
        (256, LONG, 1, width),
        (257, LONG, 1, height),
        (258, SHORT, 1, 8),  # BitsPerSample
        (259, SHORT, 1, 7),  # Compression: JPEG
        (262, SHORT, 1, GREY if samples == 1 else YCBCR),
        (273, LONG, 1, HEADER_BYTES),  # StripOffsets
        (277, SHORT, 1, samples),
        (278, LONG, 1, height),  # RowsPerStrip
        (279, LONG, 1, strip_bytes),
        (530, SHORT, 2, across | down << 16),  # YCbCrSubSampling
    ]
    entries = b"".join(struct.pack("<HHII", *tag) for tag in tags)
    return (b"II*\0" + struct.pack("<IH", 8, len(tags)) + entries).ljust(HEADER_BYTES, b"\0")
