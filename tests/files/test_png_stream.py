import zlib

import numpy as np
import pytest
from isal import isal_zlib

from convtool.files.encoders.png_stream import deflate_band


@pytest.mark.parametrize("size", [(1, 1), (1, 2), (2, 3), (9, 700)])
@pytest.mark.parametrize("level", [0, 1])
def test_a_band_inflates_by_itself(size, level):
    """A row of 0, 1, 2... is filtered to the very byte that the band starts with."""
    rows = (level * np.arange(1, 1 + size[1]) + np.zeros((size[0], 1))).astype(int).astype(np.uint8)
    filtered = zlib.decompressobj(-15).decompress(deflate_band(rows, 1).deflated)
    assert filtered == b"\1" + bytes([level] * size[1]) + (b"\2" + bytes(size[1])) * (size[0] - 1)


def test_a_band_has_the_same_bytes_wherever_its_compressor_lies(rng):
    bands = rng.integers(0, 4, (50, 1, 600), np.uint8).cumsum(2).astype(np.uint8)
    held, found = [], set()
    for _ in range(1000):
        held.append(isal_zlib.compressobj(0))  # The next compressors then lie somewhere else.
        found.update(deflate_band(rows, 1).deflated for rows in bands)
    assert len(found) == len(bands)
