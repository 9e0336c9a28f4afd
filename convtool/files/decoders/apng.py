"""Decode the frames of an animated PNG, at any depth. Pillow cuts them to 8 bits, and checks no CRC.

A frame stores a patch of pixels, and its control chunk (fcTL) says how to draw that on the canvas.
"""

import struct
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np

from convtool.files.decoders.png_chunks import decode_chunks, read_chunks

# These say what becomes of a patch's area before the next frame is drawn.
DISPOSE_TO_CLEAR = 1
DISPOSE_TO_PREVIOUS = 2
SEQUENCE_NUMBER_BYTES = 4  # fcTL and fdAT chunks start with one.
SIZE_BYTES = 8  # A width and a height start IHDR, and follow the sequence number in fcTL.
MIN_OPACITY = 1e-9  # This keeps a fully clear pixel from dividing by zero.


def shown_frames(stream: BinaryIO) -> Iterator[np.ndarray]:
    """Yield each frame as it is shown, as (H, W, S) with alpha.

    A still image that is outside the animation comes first.
    """
    canvas = None
    for canvas_size, control, stored_patch in _patches(stream):
        patch = _with_alpha(stored_patch)
        if not control:
            yield patch
            continue
        height, width, samples = patch.shape
        if canvas is None:
            canvas = np.zeros((*canvas_size, samples), patch.dtype)
        left, top, disposal, is_blended = struct.unpack(">12xII4xBB", control)
        area = canvas[top : top + height, left : left + width]
        previous = area.copy()
        area[:] = _composite(patch, area) if is_blended else patch
        yield canvas.copy()
        if disposal == DISPOSE_TO_CLEAR:
            area[:] = 0
        elif disposal == DISPOSE_TO_PREVIOUS:
            area[:] = previous


def _patches(stream: BinaryIO) -> Iterator[tuple[tuple[int, int], bytes, np.ndarray]]:
    """Yield, for each frame, the canvas's height and width, the control chunk, and the (H, W, S) patch."""
    header = b""
    control = b""
    colour_chunks = []
    pixel_chunks = []
    for kind, content in read_chunks(stream):
        if kind == b"IHDR":
            header = content
        elif kind in (b"PLTE", b"tRNS"):
            colour_chunks.append((kind, content))
        elif kind == b"IDAT":
            pixel_chunks.append((b"IDAT", content))
        elif kind == b"fdAT":
            pixel_chunks.append((b"IDAT", content[SEQUENCE_NUMBER_BYTES:]))
        elif kind in (b"fcTL", b"IEND"):
            # Either chunk ends the frame before it, which is decoded as a PNG of its own.
            if pixel_chunks:
                width, height = struct.unpack_from(">II", header)
                patch_header = _patch_header(header, control, width, height)
                patch = decode_chunks([(b"IHDR", patch_header), *colour_chunks, *pixel_chunks])
                yield (height, width), control, patch
            control = content
            pixel_chunks = []


def _patch_header(header: bytes, control: bytes, canvas_width: int, canvas_height: int) -> bytes:
    """Return the file's header with the patch's size in place of the canvas's."""
    if not control:
        return header
    width, height, left, top = np.frombuffer(control, ">u4", count=4, offset=SEQUENCE_NUMBER_BYTES).tolist()
    if left + width > canvas_width or top + height > canvas_height:
        raise ValueError("a frame lies outside the picture")
    return struct.pack(">II", width, height) + header[SIZE_BYTES:]


def _with_alpha(pixels: np.ndarray) -> np.ndarray:
    if pixels.shape[2] in (2, 4):
        return pixels
    opaque = np.full(pixels.shape[:2], np.iinfo(pixels.dtype).max, pixels.dtype)
    return np.dstack([pixels, opaque])


def _composite(upper: np.ndarray, lower: np.ndarray) -> np.ndarray:
    """Draw one (H, W, S) array over another. Both have alpha last."""
    opaque = np.float32(np.iinfo(upper.dtype).max)
    upper_weight = upper[..., -1:] / opaque
    lower_weight = lower[..., -1:] / opaque * (1 - upper_weight)
    opacity = upper_weight + lower_weight
    premultiplied = upper[..., :-1] * upper_weight + lower[..., :-1] * lower_weight
    colour = premultiplied / np.maximum(opacity, MIN_OPACITY)
    return np.asarray(np.rint(np.dstack([colour, opacity * opaque])))
