"""Find which of a TIFF's pages are frames, and where each frame's pixels lie."""

import json
import math
from typing import Any, NamedTuple

from tifffile import FILETYPE

from convtool.errors import ConvtoolError
from convtool.files.decoders.tiff_damage import check_tags

PAGES_SAMPLED = 16


class Frame(NamedTuple):
    """Where one frame is stored."""

    page_index: int
    index_in_page: int = 0
    """This counts the frames that share one page's header."""
    mask_page_index: int | None = None
    """That page says which of the frame's pixels are valid."""


class Frames:
    """A TIFF's frames, by their index. Thumbnails, overviews and masks are not frames."""

    def __init__(self, file: Any) -> None:
        pages = file.pages
        first_pages = (pages[index] for index in range(min(PAGES_SAMPLED, len(pages))))
        # If the first pages are one frame each, the rest are taken to be so too, and are not parsed.
        if all(not _is_overview_or_mask(page) and _count_frames_in(page) == 1 for page in first_pages):
            self._frames = None
            self.count = len(pages)
        else:
            self._frames = _list_frames(pages)
            self.count = len(self._frames)

    def __getitem__(self, index: int) -> Frame:
        return Frame(index) if self._frames is None else self._frames[index]


def _is_overview_or_mask(page: Any) -> bool:
    return bool(page.subfiletype & (FILETYPE.REDUCEDIMAGE | FILETYPE.MASK))


def _list_frames(pages: Any) -> list[Frame]:
    frames: list[Frame] = []
    for page_index in range(len(pages)):
        page = pages[page_index]
        check_tags(page)
        if not _is_overview_or_mask(page):
            frames += [Frame(page_index, index) for index in range(_count_frames_in(page))]
        elif frames and not page.is_reduced:
            # A mask of full size belongs to the frame before it.
            frames[-1] = frames[-1]._replace(mask_page_index=page_index)
    return frames or [Frame(0)]


def _count_frames_in(page: Any) -> int:
    """Count the frames under one page's header.

    ImageJ, MetaMorph and tifffile may list only a stack's first page, and let the others follow its pixels.
    """
    file = page.parent
    count = 1
    # tifffile calls a page final if its pixels are stored in one piece and need no decoding.
    if page.is_stk:
        count = int(file.stk_metadata["NumberPlanes"])
    elif page.is_imagej and len(file.pages) == 1 and page.is_final:
        count = int(file.imagej_metadata.get("images", 1))
    elif page.is_shaped and '"truncated": true' in page.shaped_description:
        count = math.prod(json.loads(page.shaped_description)["shape"]) // page.size
    if count <= 1:
        return 1
    if not page.is_final:
        raise ConvtoolError("unsupported compressed stack under one header; save it as plain pages")
    if page.dataoffsets[0] + count * page.nbytes > file.filehandle.size:
        raise ValueError("it ends before its last frame")
    return count
