"""TIFF of any depth and layout, through tifffile."""

import struct
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import tifffile
from tifffile import EXTRASAMPLE, PHOTOMETRIC

from convtool.errors import ConvtoolError
from convtool.files.decoders.pillow import PillowDecoder
from convtool.files.decoders.tiff_colours import COLOUR_MODELS
from convtool.files.orientation import upright, upright_shape
from convtool.files.picture import Picture, from_pixels, full_scale_of, require_real
from convtool.terms import Shape

GREYS = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE)
ALPHAS = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)
NEW_JPEG = 7
DNG_VERSION_TAG = 50706


class Tiff(PillowDecoder):
    kind, plugin, is_stack = "TIFF", ("TiffImagePlugin", "TiffImageFile"), True

    def read_header(self) -> None:
        self.file: Any = tifffile.TiffFile(self.stream, is_lsm=False, is_ndpi=False, is_scanimage=False)
        pages, layout, handle = self.file.pages, self.file.tiff, self.file.filehandle
        if DNG_VERSION_TAG in pages.first.tags or pages.first.is_reduced and pages.first.subifds:  # noqa: RUF021
            raise ConvtoolError("unsupported camera raw file; develop it to TIFF or JPEG first")
        # tifffile only logs a broken chain of pages, and would hand over part of the stack.
        handle.seek(pages.next_page_offset or 0)
        if struct.unpack(layout.offsetformat, handle.read(layout.offsetsize))[0] >= handle.size:
            raise ValueError(f"it ends after page {len(pages)}")

    @cached_property
    def page_numbers(self) -> Sequence[int]:
        """Every page but the thumbnails. Where the first 16 hold none, the rest are not parsed to see."""
        pages = self.file.pages
        if not any(pages[number].is_reduced for number in range(min(16, len(pages)))):
            return range(len(pages))
        return [number for number in range(len(pages)) if not pages[number].is_reduced] or [0]

    @cached_property
    def unlisted_frames(self) -> int:
        """ImageJ lists only the first page of a large stack; the others follow its pixels."""
        unlisted = self.file.is_imagej and len(self.file.pages) == 1 and self.file.pages.first.is_final
        return int(self.file.imagej_metadata.get("images", 1)) - 1 if unlisted else 0

    def frame_count(self) -> int:
        if self.unlisted_frames * self.file.pages.first.nbytes > self.file.filehandle.size:
            raise ValueError("it ends before its last frame")
        return len(self.page_numbers) + self.unlisted_frames

    def _page(self, frame: int) -> Any:
        return self.file.pages[0 if self.unlisted_frames else self.page_numbers[frame]]

    def shape(self, frame: int) -> Shape:
        page = self._page(frame)
        beyond_us = page.bitspersample == 24 and (
            page.predictor != 1 or page.is_tiled or page.sampleformat == 2
        )
        if page.dtype is None or page.imagedepth != 1 or beyond_us:
            raise ConvtoolError("unsupported kind of TIFF sample; save it as plain pages of 8, 16 or 32 bits")
        require_real(page.dtype)
        _, height, width = upright_shape(page.imagelength, page.imagewidth, _orientation(page))
        return page.samplesperpixel if _is_multichannel(page) else 3, height, width

    def decode(self, frame: int) -> Picture:
        page = self._page(frame)
        ends = np.add(page.dataoffsets, page.databytecounts, dtype=np.float64)
        if ends.max() > self.file.filehandle.size and page.compression != 1:
            raise ValueError("it ends before its pixels do")
        if page.photometric == PHOTOMETRIC.YCBCR and page.compression != NEW_JPEG:
            self.image.seek(self.page_numbers[frame])
            self.image.load()  # which turns it upright, and so may change its size
            return super().decode(self.page_numbers[frame])
        pixels = self._pixels(page, frame)
        bits = page.bitspersample
        packed = pixels.dtype.kind == "u" and isinstance(bits, int)
        full_scale = 2.0**bits - 1 if packed else full_scale_of(pixels.dtype)
        if _is_multichannel(page):
            return Picture(upright(pixels.transpose(2, 0, 1)[None], _orientation(page)), full_scale)
        if page.photometric not in COLOUR_MODELS:
            name = getattr(page.photometric, "name", page.photometric)
            raise ConvtoolError(f"unsupported TIFF colour model {name}; save it as grey or RGB")
        colours, convert = COLOUR_MODELS[page.photometric]
        extras = page.extrasamples or (EXTRASAMPLE.UNASSALPHA,) * (pixels.shape[2] - colours)
        alphas = [index for index, extra in enumerate(extras) if extra in ALPHAS][:1]
        colour, colour_scale = convert(page, pixels[..., :colours], full_scale)
        picture = from_pixels(colour, colour_scale, _orientation(page))
        if not alphas:
            return picture
        alpha = upright(pixels[None, None, ..., colours + alphas[0]], _orientation(page))
        alpha = alpha if colour_scale == full_scale else alpha * np.float32(colour_scale / full_scale)
        return picture._replace(alpha=alpha, premultiplied=extras[alphas[0]] == EXTRASAMPLE.ASSOCALPHA)

    def orientation(self) -> int:
        return 1  # on Pillow's path, which turns a TIFF by itself

    def _pixels(self, page: Any, frame: int) -> np.ndarray:
        """(H, W, S), whether the planes are stored together or apart."""
        if self.unlisted_frames:
            self.file.filehandle.seek(page.dataoffsets[0] + frame * page.nbytes)
            stored = self.file.filehandle.read_array(page.dtype.newbyteorder(self.file.byteorder), page.size)
        elif page.bitspersample == 24 and page.dtype.kind == "u":
            stored = self._three_byte_integers(page)
        else:
            stored = page.asarray()
        planes = stored.reshape(page.shaped)[:, 0]
        return np.asarray(planes[0] if len(planes) == 1 else planes[..., 0].transpose(1, 2, 0))

    def _three_byte_integers(self, page: Any) -> np.ndarray:
        """tifffile unpacks these in the wrong byte order."""
        strips = self.file.filehandle.read_segments(page.dataoffsets, page.databytecounts, sort=False)
        content = b"".join(tifffile.TIFF.DECOMPRESSORS[page.compression](strip) for strip, _ in strips)
        places = np.array([1, 1 << 8, 1 << 16], np.uint32)[:: 1 if self.file.byteorder == "<" else -1]
        return np.asarray(np.frombuffer(content, np.uint8, 3 * page.size).reshape(-1, 3) @ places)


def _orientation(page: Any) -> int:
    return int(page.tags.valueof("Orientation", 1))


def _is_multichannel(page: Any) -> bool:
    with_alpha = page.samplesperpixel == 2 and any(extra in ALPHAS for extra in page.extrasamples)
    return page.photometric in GREYS and page.samplesperpixel > 1 and not with_alpha
