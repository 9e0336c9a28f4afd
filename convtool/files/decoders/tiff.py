"""TIFF of any depth and layout, through tifffile."""

import logging
from functools import cached_property, reduce
from typing import Any

import numpy as np
import tifffile
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from convtool.channels import PICTURE, Channels, Form
from convtool.errors import ConvtoolError
from convtool.files.decoders import tiff_bands
from convtool.files.decoders.pillow import PillowDecoder, pixels_of
from convtool.files.decoders.tiff_bands import GREYS, Extras
from convtool.files.decoders.tiff_colours import colour_model
from convtool.files.decoders.tiff_damage import check_chain, check_pixels, check_tags
from convtool.files.decoders.tiff_frames import Frames, read_pixels
from convtool.files.nodata import as_sample
from convtool.files.orientation import upright, upright_shape
from convtool.files.picture import Picture, from_pixels, require_real
from convtool.terms import Shape

DNG_VERSION_TAG = 50706

# tifffile logs what is checked here, and Python prints what no handler takes.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


class Tiff(PillowDecoder):
    """Pillow reads only the subsampled YCbCr that tifffile cannot."""

    kind, plugin, is_stack = "TIFF", ("TiffImagePlugin", "TiffImageFile"), True

    def read_header(self) -> None:
        self.file: Any = tifffile.TiffFile(self.stream, is_lsm=False, is_ndpi=False, is_scanimage=False)
        self.known_extras: dict[int, Extras] = {}
        first = self.file.pages.first
        if DNG_VERSION_TAG in first.tags or (first.is_reduced and first.subifds):
            raise ConvtoolError("unsupported camera raw file; develop it to TIFF or JPEG first")
        check_chain(self.file)

    @cached_property
    def frames(self) -> Frames:
        return Frames(self.file)

    def frame_count(self) -> int:
        return self.frames.count

    def _page(self, frame: int) -> Any:
        page = self.file.pages[self.frames[frame].page]
        check_tags(page)
        return page

    def _extras(self, page: Any) -> Extras:
        if page.index not in self.known_extras:
            self.known_extras[page.index] = tiff_bands.extras_of(page)
        return self.known_extras[page.index]

    def shape(self, frame: int) -> Shape:
        page = self._page(frame)
        beyond_us = page.bitspersample == 24 and (
            page.predictor != 1 or page.is_tiled or page.sampleformat == 2
        )
        if page.dtype is None or page.imagedepth != 1 or beyond_us:
            raise ConvtoolError("unsupported kind of TIFF sample; save it as plain pages of 8, 16 or 32 bits")
        require_real(page.dtype)
        _, height, width = upright_shape(page.imagelength, page.imagewidth, _orientation(page))
        return max(3, page.samplesperpixel), height, width

    def form(self, frame: int, shape: Shape) -> Form:
        page = self._page(frame)
        bands = len(self._extras(page).bands)
        count = bands + (1 if bands and page.photometric in GREYS else 3)
        return Form((count, *shape[1:]), Channels() if bands else PICTURE)

    def decode(self, frame: int) -> Picture:
        page = self._page(frame)
        extras, nodata = self._extras(page), tiff_bands.nodata_of(page, self.name)
        if page.photometric == PHOTOMETRIC.YCBCR and _needs_libtiff(page):
            check_pixels(page)
            self.image.seek(page.index)
            self.image.load()  # which turns it upright
            return _with_nodata(from_pixels(pixels_of(self.image, "RGB")), nodata)
        page.nodata = as_sample(nodata, page.dtype) or 0  # what tifffile puts in tiles that were left out
        pixels = read_pixels(page, self.frames[frame].place)
        picture = _with_nodata(_picture(page, pixels, extras), nodata)
        missing = self._missing(frame, page, pixels, extras)
        return picture if missing is None else picture._replace(missing=_planes(page, missing))

    def _missing(self, frame: int, page: Any, pixels: np.ndarray, extras: Extras) -> np.ndarray | None:
        own = self.frames[frame].mask
        mask = (
            tiff_bands.masked_beside(page, self.name)
            if own is None
            else tiff_bands.masked_by(self.file.pages[own], page)
        )
        masks = [] if mask is None else [mask]
        if extras.mask is not None:
            masks = [each if each.shape[2] == 1 else np.delete(each, extras.mask, 2) for each in masks]
            masks.append(pixels[..., extras.mask, None] == 0)
        missing = reduce(np.logical_or, masks) if masks else None
        return missing if missing is not None and missing.any() else None


def _with_nodata(picture: Picture, nodata: float | None) -> Picture:
    return picture._replace(channels=picture.channels._replace(nodata=nodata))


def _picture(page: Any, pixels: np.ndarray, extras: Extras) -> Picture:
    count, convert = colour_model(page)
    stored, stored_scale = pixels[..., :count], tiff_bands.full_scale_of_page(page)
    colour = stored if extras.bands and page.photometric in GREYS else convert(page, stored, stored_scale)
    full_scale = 255 if page.photometric == PHOTOMETRIC.PALETTE else stored_scale

    def beside_colour(samples: np.ndarray) -> np.ndarray:
        return samples if full_scale == stored_scale else samples * np.float32(full_scale / stored_scale)

    if extras.bands:
        if colour is not stored or extras.mask is not None:
            pixels = np.dstack([colour, beside_colour(pixels[..., list(extras.bands)])])
        return Picture(_planes(page, pixels), full_scale)
    picture = from_pixels(colour, full_scale, _orientation(page))
    if count == 1 and colour is not stored:
        picture = picture._replace(codes=_planes(page, stored))
    if extras.alpha is None:
        return picture
    alpha = _planes(page, beside_colour(pixels[..., extras.alpha, None]))
    return picture._replace(alpha=alpha, premultiplied=EXTRASAMPLE.ASSOCALPHA in page.extrasamples)


def _needs_libtiff(page: Any) -> bool:
    subsampled = page.tags.valueof("YCbCrSubSampling", (2, 2)) != (1, 1)
    return bool(
        page.compression == COMPRESSION.OJPEG or (subsampled and page.compression != COMPRESSION.JPEG)
    )


def _orientation(page: Any) -> int:
    return int(page.tags.valueof("Orientation", 1))


def _planes(page: Any, pixels: np.ndarray) -> np.ndarray:
    """From (H, W, S) to an upright (1, S, H, W)."""
    return upright(pixels.transpose(2, 0, 1)[None], _orientation(page))
