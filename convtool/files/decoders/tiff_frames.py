"""Which of a TIFF's pages are frames, and where each frame's pixels lie."""

import json
import math
from typing import Any, NamedTuple

import numpy as np
import tifffile
from tifffile import COMPRESSION, FILETYPE

from convtool.errors import ConvtoolError
from convtool.files.decoders.tiff_damage import check_pixels, check_tags

PAGES_SAMPLED = 16


class Frame(NamedTuple):
    page: int
    place: int = 0  # among frames that share one header
    mask: int | None = None  # the page that says which pixels are valid


class Frames:
    """Every page but thumbnails, overviews and masks."""

    def __init__(self, file: Any) -> None:
        pages = file.pages
        sample = (pages[number] for number in range(min(PAGES_SAMPLED, len(pages))))
        # Where the first pages are all plain frames, the rest are not parsed to see.
        plain = all(not _is_companion(page) and _frames_under(page) == 1 for page in sample)
        self.listed = [] if plain else _list_frames(pages)
        self.count = len(self.listed or pages)

    def __getitem__(self, frame: int) -> Frame:
        return self.listed[frame] if self.listed else Frame(frame)


def _is_companion(page: Any) -> bool:
    return bool(page.subfiletype & (FILETYPE.REDUCEDIMAGE | FILETYPE.MASK))


def _list_frames(pages: Any) -> list[Frame]:
    frames: list[Frame] = []
    for number in range(len(pages)):
        page = pages[number]
        check_tags(page)
        if not _is_companion(page):
            frames += [Frame(number, place) for place in range(_frames_under(page))]
        elif frames and not page.is_reduced:
            frames[-1] = frames[-1]._replace(mask=number)
    return frames or [Frame(0)]


def _frames_under(page: Any) -> int:
    """ImageJ, MetaMorph and tifffile may list only a stack's first page; the others follow its pixels."""
    file, count = page.parent, 1
    if page.is_stk:
        count = int(file.stk_metadata["NumberPlanes"])
    elif page.is_imagej and len(file.pages) == 1 and page.is_final:
        count = int(file.imagej_metadata.get("images", 1))
    elif page.is_shaped and '"truncated": true' in page.shaped_description:
        count = math.prod(json.loads(page.shaped_description)["shape"]) // page.size
    if count > 1 and not page.is_final:
        raise ConvtoolError("unsupported compressed stack under one header; save it as plain pages")
    if count > 1 and page.dataoffsets[0] + count * page.nbytes > file.filehandle.size:
        raise ValueError("it ends before its last frame")
    return max(count, 1)


def read_pixels(page: Any, place: int = 0) -> np.ndarray:
    """(H, W, S), whether the planes are stored together or apart."""
    check_pixels(page)
    file = page.parent
    if place:
        file.filehandle.seek(page.dataoffsets[0] + place * page.nbytes)
        stored = file.filehandle.read_array(page.dtype.newbyteorder(file.byteorder), page.size)
    elif page.bitspersample == 24 and page.dtype.kind == "u":
        stored = _three_byte_integers(page)
    else:
        stored = page.asarray()
    planes = stored.reshape(page.shaped)[:, 0]
    if page.compression == COMPRESSION.LERC and page.dtype.kind == "f":
        _restore_nan(page, planes)
    return np.asarray(planes[0] if len(planes) == 1 else planes[..., 0].transpose(1, 2, 0))


def _restore_nan(page: Any, planes: np.ndarray) -> None:
    """LERC stores NaN as a mask beside the values. tifffile leaves the mask out, and gives 0 in its place."""
    from imagecodecs import lerc_decode

    for coded, number in page.parent.filehandle.read_segments(page.dataoffsets, page.databytecounts):
        values, valid = lerc_decode(coded, masks=True) if coded else (None, None)
        if values is None or valid is None:
            continue
        if valid.ndim == 3:  # Samples that each have their own mask are stored one after another.
            values, valid = np.moveaxis(values, 0, -1), np.moveaxis(valid, 0, -1)
        _, (plane, _, top, left, _), _ = page.decode(None, number)
        block = planes[plane, top : top + len(valid), left : left + valid.shape[1]]
        restored = np.where(np.atleast_3d(valid), np.atleast_3d(values), np.nan)
        block[:] = restored[: block.shape[0], : block.shape[1]]


def _three_byte_integers(page: Any) -> np.ndarray:
    """tifffile unpacks these in the wrong byte order."""
    strips = page.parent.filehandle.read_segments(page.dataoffsets, page.databytecounts, sort=False)
    content = b"".join(tifffile.TIFF.DECOMPRESSORS[page.compression](strip) for strip, _ in strips)
    places = np.array([1, 1 << 8, 1 << 16], np.uint32)[:: 1 if page.parent.byteorder == "<" else -1]
    return np.asarray(np.frombuffer(content, np.uint8, 3 * page.size).reshape(-1, 3) @ places)
