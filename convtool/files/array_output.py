"""Float32 maps as `.npy` or as a TIFF stack, from blocks of values in C, H, W order."""

import struct
from collections.abc import Iterable
from typing import BinaryIO

import numpy as np

from convtool.terms import Shape

CLASSIC_TIFF_BYTES = 2**32 - 2**26
NPY_BLANKS = slice(127, 255)  # the end of the header's padding, which has room for a stamp


def write_npy(out: BinaryIO, shape: Shape, blocks: Iterable[np.ndarray]) -> None:
    fields = f"{{'descr': '<f4', 'fortran_order': False, 'shape': {(1, *map(int, shape))}, }}"
    start = np.lib.format.magic(1, 0) + struct.pack("<H", NPY_BLANKS.stop - 9)
    out.write((start + fields.encode()).ljust(NPY_BLANKS.stop) + b"\n")
    _write_values(out, blocks)


def write_tiff(out: BinaryIO, shape: Shape, blocks: Iterable[np.ndarray]) -> None:
    import shutil
    import tempfile

    import tifffile

    if not out.seekable() or out.tell() or "a" in getattr(out, "mode", ""):
        with tempfile.TemporaryFile() as whole:
            write_tiff(whole, shape, blocks)
            whole.seek(0)
            shutil.copyfileobj(whole, out)
        return
    # tifffile lays out the pages around a gap for the values. Past 4 GB, ImageJ wants one page listed.
    place = tifffile.imwrite(
        tifffile.FileHandle(out, "wb", name="maps.tif"),
        shape=shape,
        dtype="<f4",
        imagej=True,
        metadata={"axes": "ZYX"},
        truncate=4 * int(np.prod(shape)) > CLASSIC_TIFF_BYTES,
        returnoffset=True,
    )
    assert place is not None
    out.seek(place[0])
    _write_values(out, blocks)


def _write_values(out: BinaryIO, blocks: Iterable[np.ndarray]) -> None:
    for block in blocks:
        out.write(np.ascontiguousarray(block, "<f4").data)
        del block  # before the next one is computed
