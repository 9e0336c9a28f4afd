"""Check that a sequential JPEG's data ends exactly where its pixels do, by decoding past the end.

libjpeg only warns of damage, and imagecodecs discards the warnings. But once libjpeg has run out of data, it
leaves every further block mid-grey. So a copy of the file is decoded whose header claims a few more units
(groups of blocks) than there are. In a whole file the data runs out in the first of those: earlier means that
bytes were lost, and later that the decoder lost its place. With restart markers, the same holds for each run
of units between them.
"""

import math
from collections.abc import Sequence

import numpy as np
from imagecodecs import Jpeg8Error, jpeg8_decode

from convtool.files.decoders.jpeg_segments import Segment

RESTART_INTERVAL = 0xDD
EXTRA_UNITS = 2
MID_GREY, BLOCK_SIDE, LONGEST_SIDE, LONGEST_INTERVAL = 128, 8, 65_500, 65_535


def ends_with_its_pixels(content: bytes, header: Segment, before_scan: Sequence[Segment]) -> bool:
    """Tell whether an 8-bit JPEG of one scan, in grey or three colours, is shown to be whole.

    False is no proof of damage, since an extra unit may be mid-grey by chance.
    """
    height, width = (int.from_bytes(content[header.start + at : header.start + at + 2]) for at in (1, 3))
    factors = [divmod(each, 16) for each in content[header.start + 7 : header.stop : 3]]
    # In a grey picture a unit is one block, whatever its sampling factors say.
    unit_width, unit_height = (
        BLOCK_SIDE * max(each) for each in zip(*(factors if len(factors) > 1 else [(1, 1)]), strict=True)
    )
    across = math.ceil(width / unit_width)
    units = across * math.ceil(height / unit_height)

    changed, run = bytearray(content), units
    for part in before_scan:
        if part.marker == RESTART_INTERVAL and (interval := int.from_bytes(content[part.start : part.stop])):
            if interval + EXTRA_UNITS > LONGEST_INTERVAL:
                return False
            run = min(interval, units)
            changed[part.start : part.stop] = (interval + EXTRA_UNITS).to_bytes(2)
    runs = np.arange(math.ceil(units / run))
    first_extras = np.minimum((runs + 1) * run, units) + EXTRA_UNITS * runs
    # One unit more shows whether any run follows the last.
    must_be_grey = np.r_[first_extras + 1, first_extras[-1] + EXTRA_UNITS]
    rows = int(must_be_grey[-1]) // across + 1
    if rows * unit_height > LONGEST_SIDE or across * unit_width > LONGEST_SIDE:
        return False
    changed[header.start + 1 : header.start + 5] = (rows * unit_height).to_bytes(2) + (
        across * unit_width
    ).to_bytes(2)
    try:
        luma = jpeg8_decode(changed, outcolorspace="GRAYSCALE").reshape(rows, unit_height, across, unit_width)
    except Jpeg8Error:
        return False

    def are_grey(numbers: np.ndarray) -> np.ndarray:
        return np.asarray((luma[numbers // across, :, numbers % across] == MID_GREY).all((1, 2)))

    return bool(are_grey(must_be_grey).all() and not are_grey(first_extras).any())
