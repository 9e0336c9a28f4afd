"""The frames of an animated PNG, at any depth. Pillow cuts them to 8 bits, and checks no CRC."""

import struct
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np

from convtool.files.decoders.png_chunks import chunks, decode_chunks

CLEAR, RESTORE = 1, 2  # what becomes of a frame's area before the next


def frames(stream: BinaryIO) -> Iterator[np.ndarray]:
    """Each frame as it is shown: (H, W, S), with alpha. A still image outside the animation comes first."""
    canvas = None
    for size, control, patch in _patches(stream):
        if patch.shape[2] % 2:
            patch = np.dstack([patch, np.full(patch.shape[:2], np.iinfo(patch.dtype).max, patch.dtype)])
        if not control:
            yield patch
            continue
        if canvas is None:
            canvas = np.zeros((*size, patch.shape[2]), patch.dtype)
        left, top, disposal, blends = struct.unpack(">12xII4xBB", control)
        area = canvas[top : top + patch.shape[0], left : left + patch.shape[1]]
        before = area.copy()
        area[:] = _over(patch, area) if blends else patch
        yield canvas.copy()
        if disposal in (CLEAR, RESTORE):
            area[:] = before if disposal == RESTORE else 0


def _patches(stream: BinaryIO) -> Iterator[tuple[tuple[int, int], bytes, np.ndarray]]:
    """The canvas's size, and each frame's control chunk and own pixels."""
    header = control = b""
    colours, data = [], []
    for kind, content in chunks(stream):
        if kind == b"IHDR":
            header = content
        elif kind in (b"PLTE", b"tRNS"):
            colours.append((kind, content))
        elif kind in (b"IDAT", b"fdAT"):
            data.append((b"IDAT", content if kind == b"IDAT" else content[4:]))
        elif kind in (b"fcTL", b"IEND"):
            if data:
                width, height = struct.unpack_from(">II", header)
                own_size = control[4:12] or header[:8]
                if (
                    control
                    and (np.frombuffer(control, ">u4", 4, 4).reshape(2, 2).sum(0) > (width, height)).any()
                ):
                    raise ValueError("a frame lies outside the picture")
                yield (
                    (height, width),
                    control,
                    decode_chunks([(b"IHDR", own_size + header[8:]), *colours, *data]),
                )
            control, data = content, []


def _over(upper: np.ndarray, lower: np.ndarray) -> np.ndarray:
    opaque = np.float32(np.iinfo(upper.dtype).max)
    cover = upper[..., -1:] / opaque
    through = lower[..., -1:] / opaque * (1 - cover)
    colour = (upper[..., :-1] * cover + lower[..., :-1] * through) / np.maximum(cover + through, 1e-9)
    return np.asarray(np.rint(np.dstack([colour, (cover + through) * opaque])))
