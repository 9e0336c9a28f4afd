"""Find damage in a JPEG by decoding altered copies of it.

libjpeg only warns of damage, and imagecodecs discards the warnings. `ends_with_its_pixels` is a quick check
for the usual sequential file. `decode_whole` is a slow one for a file of any kind.

An MCU (minimum coded unit) is the group of 8x8 blocks, from all components, that covers one patch of pixels.
"""

import math
import re
from collections.abc import Callable
from itertools import count, pairwise, product

import numpy as np
from imagecodecs import Jpeg8Error, jpeg8_decode

from convtool.files.decoders.damage import NOISE
from convtool.files.decoders.jpeg_segments import (
    ARITHMETIC,
    FIRST_RESTART,
    FRAME_HEIGHT_OFFSET,
    RESTART_INTERVAL,
    START_OF_SCAN,
    JpegFrame,
    segments,
)

BLOCK_SIDE = 8
MID_GREY = 128
EXTRA_MCUS = 2
MAX_SIDE = 65_500  # libjpeg refuses a larger picture.
MAX_RESTART_INTERVAL = 65_535
MAX_SCAN_COMPONENTS = 4
MAX_STRAY_BYTES = 64
MAX_SCANS_SHORTENED = 16  # Each one costs a decode.
FILL_BYTE = b"\xff"  # Any number of these may come before a marker.
RESTART_MARKER = re.compile(rb"(?<!\xff)\xff++([\xd0-\xd7])")
RESTART_MARKER_COUNT = 8  # They are used in rotation.


def ends_with_its_pixels(frame: JpegFrame) -> bool:
    """Tell whether an 8-bit sequential JPEG of one scan, in grey or three colours, is shown to be whole.

    Once libjpeg has run out of data, it leaves every further block mid-grey. So a copy of the file is decoded
    whose header claims a few more MCUs than there are. In a whole file the data runs out in the first of
    those: earlier means that bytes were lost, and later that the decoder lost its place. With restart
    markers, the same holds for each interval between them.

    False is no proof of damage, since an extra MCU may be mid-grey by chance.
    """
    mcu_height, mcu_width = _mcu_size(frame)
    columns = math.ceil(frame.width / mcu_width)
    mcu_count = columns * math.ceil(frame.height / mcu_height)

    altered = bytearray(frame.content)
    mcus_per_interval = mcu_count
    for segment in frame.before_scan:
        if segment.marker != RESTART_INTERVAL:
            continue
        interval = int.from_bytes(frame.content[segment.start : segment.stop])
        if interval + EXTRA_MCUS > MAX_RESTART_INTERVAL:
            return False
        if interval:
            mcus_per_interval = min(interval, mcu_count)
            altered[segment.start : segment.stop] = (interval + EXTRA_MCUS).to_bytes(2)

    first_extras, must_be_grey = _extra_mcu_indices(mcu_count, mcus_per_interval)
    rows = int(must_be_grey[-1]) // columns + 1
    height, width = rows * mcu_height, columns * mcu_width
    if max(height, width) > MAX_SIDE:
        return False
    size_offset = frame.header.start + FRAME_HEIGHT_OFFSET
    altered[size_offset : size_offset + 4] = height.to_bytes(2) + width.to_bytes(2)
    try:
        luma = jpeg8_decode(altered, outcolorspace="GRAYSCALE").reshape(rows, mcu_height, columns, mcu_width)
    except Jpeg8Error:
        return False

    def are_grey(indices: np.ndarray) -> np.ndarray:
        mcus = luma[indices // columns, :, indices % columns]
        return np.asarray((mcus == MID_GREY).all(axis=(1, 2)))

    return bool(are_grey(must_be_grey).all() and not are_grey(first_extras).any())


def _mcu_size(frame: JpegFrame) -> tuple[int, int]:
    """Return an MCU's height and width in pixels."""
    factors = frame.sampling_factors()
    if len(factors) <= 1:
        return BLOCK_SIDE, BLOCK_SIDE  # A grey MCU is one block, whatever its sampling factors say.
    across, down = zip(*factors, strict=True)
    return BLOCK_SIDE * max(down), BLOCK_SIDE * max(across)


def _extra_mcu_indices(mcu_count: int, mcus_per_interval: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices, in the altered copy, of each interval's first extra MCU and of those after."""
    intervals = np.arange(math.ceil(mcu_count / mcus_per_interval))
    interval_ends = np.minimum((intervals + 1) * mcus_per_interval, mcu_count)
    first_extras = interval_ends + EXTRA_MCUS * intervals
    # One MCU more shows whether any interval follows the last.
    after_last = first_extras[-1] + EXTRA_MCUS
    return first_extras, np.append(first_extras + 1, after_last)


def check_progression(frame: JpegFrame) -> None:
    """Raise ValueError if a progressive file lost its last scans. It is still valid JPEG, but coarser."""
    bits_to_come: dict[tuple[int, int], int] = {}  # The key is a component's ID and a coefficient's index.
    for segment in segments(frame.content):
        if segment.marker != START_OF_SCAN:
            continue
        # After their count, a scan's header gives the ID and the tables of each of its components.
        fields = frame.content[segment.start + 1 : segment.stop]
        *ids_and_tables, first_coefficient, last_coefficient, bit_positions = fields
        component_ids = ids_and_tables[::2][:MAX_SCAN_COMPONENTS]
        coefficients = range(first_coefficient, last_coefficient + 1)
        lowest_bit = bit_positions & 0x0F
        bits_to_come |= dict.fromkeys(product(component_ids, coefficients), lowest_bit)
    # Coefficient 0 is only a block's mean.
    components_with_detail = {component for component, coefficient in bits_to_come if coefficient > 0}
    if len(components_with_detail) < frame.component_count or any(bits_to_come.values()):
        raise ValueError("its last scans are missing")


def decode_whole(content: bytes, decode: Callable[[bytes], np.ndarray]) -> np.ndarray:
    """Return the (H, W) or (H, W, S) pixels, if each scan holds the data that they need and little else."""
    all_segments = list(segments(content))
    pixels = decode(content)
    if any(segment.marker in ARITHMETIC for segment in all_segments):
        return pixels  # Arithmetic coding reads past its data by design.
    scan_spans = [
        (segment.stop, following.marker_offset)
        for segment, following in pairwise(all_segments)
        if segment.marker == START_OF_SCAN
    ]
    # A decoder that runs out of data reads on into noise that is put after it, and gives another picture.
    if not np.array_equal(decode(_with_noise_after_scans(content, scan_spans)), pixels):
        raise ValueError("its data ends before its pixels do")
    # A decoder that lost its place and finished early does not miss a scan's last bytes.
    for start, stop in scan_spans[:MAX_SCANS_SHORTENED]:
        shortened = _with_scan_shortened(content, start, stop)
        if shortened is not None and np.array_equal(decode(shortened), pixels):
            raise ValueError("its pixels end well before its data does")
    return pixels


def _with_noise_after_scans(content: bytes, scan_spans: list[tuple[int, int]]) -> bytes:
    pieces = []
    offset = 0
    for start, stop in scan_spans:
        pieces.append(content[offset:start])
        pieces.append(_with_noise_after_intervals(content[start:stop].rstrip(FILL_BYTE)))
        offset = stop
    pieces.append(content[offset:])
    return b"".join(pieces)


def _with_noise_after_intervals(scan: bytes) -> bytes:
    """Put noise after each restart interval of a scan's data, and add one more interval of noise."""
    restart_numbers = count()

    def noise_and_marker(match: re.Match[bytes] | None = None) -> bytes:
        expected = FIRST_RESTART + next(restart_numbers) % RESTART_MARKER_COUNT
        if match and match[1][0] != expected:
            raise ValueError("a run of its blocks is lost")
        return NOISE + bytes([0xFF, expected])

    return RESTART_MARKER.sub(noise_and_marker, scan) + noise_and_marker() + NOISE


def _with_scan_shortened(content: bytes, start: int, stop: int) -> bytes | None:
    """Return the file with noise in place of one scan's last bytes, or None if the scan has too few."""
    # Padding is harmless however long it is, so repeats of the last byte are not counted.
    padding_byte = content[stop - 1 : stop]
    scan = content[start:stop].rstrip(FILL_BYTE).rstrip(padding_byte)
    if len(scan) <= MAX_STRAY_BYTES:
        return None
    return content[:start] + scan[:-MAX_STRAY_BYTES].rstrip(FILL_BYTE) + NOISE + content[stop:]
