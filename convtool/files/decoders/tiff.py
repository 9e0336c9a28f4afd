"""TIFF of any depth and layout, through tifffile."""

import logging
from functools import cached_property, reduce
from itertools import groupby
from typing import Any

import numpy as np
import tifffile
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from convtool.calibration import Calibration
from convtool.channels import Form
from convtool.errors import ConvtoolError
from convtool.files import maps_record
from convtool.files.decoders import tiff_bands
from convtool.files.decoders.colours import from_cmyk
from convtool.files.decoders.gdal_sidecars import GdalSidecars
from convtool.files.decoders.pillow import PillowDecoder, pixels_of
from convtool.files.decoders.tiff_bands import GREYS, Extras
from convtool.files.decoders.tiff_calibration import calibration_of
from convtool.files.decoders.tiff_colours import colour_model
from convtool.files.decoders.tiff_damage import check_chain, check_pixels, check_tags
from convtool.files.decoders.tiff_frames import Frames, read_pixels
from convtool.files.decoders.tiff_meaning import Meaning, meaning_of, orientation_of
from convtool.files.decoders.tiff_stacks import described_stacks, without_maps
from convtool.files.exif import upright, upright_shape
from convtool.files.maps_record import MapsRecord, read_record
from convtool.files.nodata import as_sample
from convtool.files.picture import Picture, from_pixels, require_real
from convtool.files.sidecars import Sidecars, sidecars_of
from convtool.files.stack import Stack, plain_stack
from convtool.terms import Shape

DNG_VERSION_TAG = 50706

# tifffile logs what is checked here, and Python prints what no handler takes.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


class Tiff(PillowDecoder):
    """Pillow reads only the subsampled YCbCr that tifffile cannot."""

    kind, plugin, is_stack = "TIFF", ("TiffImagePlugin", "TiffImageFile"), True

    def read_header(self) -> None:
        self.file: Any = tifffile.TiffFile(self.stream, is_lsm=False, is_ndpi=False, is_scanimage=False)
        self.meanings: dict[int, Meaning] = {}
        first = self.file.pages.first
        if DNG_VERSION_TAG in first.tags or (first.is_reduced and first.subifds):
            raise ConvtoolError("unsupported camera raw file; develop it to TIFF or JPEG first")
        check_chain(self.file)

    @cached_property
    def frames(self) -> Frames:
        return Frames(self.file)

    def frame_count(self) -> int:
        return self.frames.count if self.map_pages is None else len(self.map_pages)

    @cached_property
    def record(self) -> MapsRecord | None:
        return None if self.as_picture else read_record(self.file.pages.first.tags.valueof(maps_record.TAG))

    @cached_property
    def map_pages(self) -> np.ndarray | None:
        """(frames, planes), in a stack of convtool's own whose maps are its channels."""
        if self.record is None or self.record.planes == 1 or self.file.pages.first.samplesperpixel > 1:
            return None
        planes = self.record.planes
        return np.concatenate([stack.frames[0] * planes + stack.pages(planes) for stack in self.stacks()])

    def stacks(self) -> list[Stack]:
        described = described_stacks(self.file, self.frames.count)
        if self.record and self.record.planes > 1 and self.file.pages.first.samplesperpixel == 1:
            return without_maps(described, self.record.planes)
        alike = groupby(range(self.frames.count), self._likeness)
        return described or [plain_stack(list(run)) for _, run in alike]

    def volume(self, frame: int) -> tuple[int, ...]:
        return self._volumes.get(frame, (frame,))

    @cached_property
    def _volumes(self) -> dict[int, tuple[int, ...]]:
        return {frame: volume for stack in self.stacks() for volume in stack.volumes() for frame in volume}

    @cached_property
    def sidecars(self) -> Sidecars:
        return sidecars_of(self.name)

    def files_beside(self) -> list[str]:
        return self.sidecars.paths()

    def is_measurement(self, frame: int) -> bool:
        return self._meaning(self._page(frame)).measurement is not None

    def _likeness(self, frame: int) -> object:
        """A page with a place or a mask of its own stands alone."""
        page = self._page(frame)
        is_placed = page.is_geotiff or (not page.index and self._meaning(page).georeferencing)
        return frame if is_placed or self.frames[frame].mask is not None else page.hash

    def calibration(self, frame: int) -> Calibration:
        page = self._page(frame)
        meaning = self._meaning(page)
        own = calibration_of(page, meaning.orientation)
        return own._replace(
            # Some writers give a stack's profile only once.
            profile=own.profile or (self.calibration(0).profile if frame else b""),
            georeferencing=meaning.georeferencing,
            bands=meaning.bands,
            starts_with_rgb=meaning.channel_count - len(meaning.extras.bands) == 3,
            opaque=meaning.extras.opaque,
            private=own.private._replace(gdal_items=meaning.gdal_items),
        )

    def _page(self, frame: int) -> Any:
        plane = frame if self.map_pages is None else int(self.map_pages[frame, 0])
        page = self.file.pages[self.frames[plane].page].aspage()  # reading the axes leaves bare frames
        check_tags(page)
        return page

    def _meaning(self, page: Any) -> Meaning:
        if page.index not in self.meanings:
            is_format_1 = self.arrays is not None and self.arrays.is_format_1
            first_is_placed = page.index > 0 and bool(self._meaning(self.file.pages.first).georeferencing)
            self.meanings[page.index] = meaning_of(
                page, self._beside(page), first_is_placed, self.as_picture, is_format_1
            )
        return self.meanings[page.index]

    def _beside(self, page: Any) -> GdalSidecars:
        """GDAL's sidecars are about the first page only."""
        return GdalSidecars(Sidecars() if page.index else self.sidecars)

    def shape(self, frame: int) -> Shape:
        page = self._page(frame)
        beyond_us = page.bitspersample == 24 and (
            page.predictor != 1 or page.is_tiled or page.sampleformat == 2
        )
        if page.dtype is None or page.imagedepth != 1 or beyond_us:
            raise ConvtoolError("unsupported kind of TIFF sample; save it as plain pages of 8, 16 or 32 bits")
        require_real(page.dtype)
        orientation = orientation_of(page, self._beside(page))
        _, height, width = upright_shape(page.imagelength, page.imagewidth, orientation)
        return self.record.map_count if self.record else max(3, page.samplesperpixel), height, width

    def form(self, frame: int, shape: Shape) -> Form:
        if self.record:
            return Form(shape, self.record.channels)
        meaning = self._meaning(self._page(frame))
        return Form((meaning.channel_count if meaning.extras.bands else 3, *shape[1:]), meaning.channels)

    def decode(self, frame: int) -> Picture:
        page = self._page(frame)
        meaning = self._meaning(page)
        if self.record:
            picture = self._own_maps(frame, self.record)
        elif page.photometric == PHOTOMETRIC.YCBCR and _needs_libtiff(page):
            check_pixels(page)
            self.image.seek(page.index)
            self.image.load()  # which turns it upright
            picture = from_pixels(pixels_of(self.image, "RGB"))
        else:
            # This is what tifffile puts in tiles that were left out.
            page.nodata = as_sample(meaning.nodata, page.dtype) or 0
            pixels = read_pixels(page, self.frames[frame].place)
            picture = _picture(page, pixels, meaning, by_profile=self.as_picture)
            if (missing := self._missing(frame, page, pixels, meaning.extras)) is not None:
                picture = picture._replace(missing=_planes(missing, meaning.orientation))
        channels = picture.channels._replace(
            nodata=meaning.nodata, names=picture.channels.names or (() if self.record else meaning.band_names)
        )
        return picture._replace(channels=channels, measurement=None if self.record else meaning.measurement)

    def _own_maps(self, frame: int, record: MapsRecord) -> Picture:
        planes = [
            self.frames[at] for at in ([frame] if self.map_pages is None else self.map_pages[frame].tolist())
        ]
        maps = np.concatenate(
            [read_pixels(self.file.pages[at.page].aspage(), at.place).transpose(2, 0, 1) for at in planes]
        )
        if len(maps) != record.planes:
            raise ValueError("its record of maps does not add up")
        if record.kind == "grey" and len(maps) == 1:
            return Picture(maps[None], channels=record.channels._replace(equal_planes=True))
        return Picture(
            maps.repeat(3, 0)[None] if record.kind == "grey" else maps[None], channels=record.channels
        )

    def _missing(self, frame: int, page: Any, pixels: np.ndarray, extras: Extras) -> np.ndarray | None:
        own = self.frames[frame].mask
        masks = []
        if own is not None:
            masks.append(tiff_bands.masked_by(self.file.pages[own], page))
        elif self.sidecars.mask and not page.index:
            masks.append(tiff_bands.masked_beside(page, self.sidecars.mask))
        if extras.mask is not None:
            masks = [each if each.shape[2] == 1 else np.delete(each, extras.mask, 2) for each in masks]
            masks.append(pixels[..., extras.mask, None] == 0)
        missing = reduce(np.logical_or, masks) if masks else None
        return missing if missing is not None and missing.any() else None


def _picture(page: Any, pixels: np.ndarray, meaning: Meaning, by_profile: bool) -> Picture:
    """Turn a page's (H, W, S) samples into a picture. `by_profile` converts CMYK by its ICC profile."""
    (count, convert), extras, orientation = colour_model(page), meaning.extras, meaning.orientation
    stored, stored_scale = pixels[..., :count], tiff_bands.full_scale_of_page(page)
    if meaning.measurement or (extras.bands and page.photometric in GREYS):
        colour = stored
    elif by_profile and page.photometric == PHOTOMETRIC.SEPARATED:
        colour = from_cmyk(stored, stored_scale, page.iccprofile or b"")
    else:
        colour = convert(page, stored, stored_scale)
    full_scale = 255 if page.photometric == PHOTOMETRIC.PALETTE and colour is not stored else stored_scale

    def beside_colour(samples: np.ndarray) -> np.ndarray:
        return samples if full_scale == stored_scale else samples * np.float32(full_scale / stored_scale)

    if extras.bands:
        if colour is not stored or extras.mask is not None:
            pixels = np.dstack([colour, beside_colour(pixels[..., list(extras.bands)])])
        return Picture(_planes(pixels, orientation), full_scale)
    picture = from_pixels(colour, full_scale, orientation)
    if count == 1 and colour is not stored:
        picture = picture._replace(codes=_planes(stored, orientation))
    if extras.alpha is None:
        return picture
    alpha = _planes(beside_colour(pixels[..., extras.alpha, None]), orientation)
    return picture._replace(alpha=alpha, premultiplied=EXTRASAMPLE.ASSOCALPHA in page.extrasamples)


def _needs_libtiff(page: Any) -> bool:
    subsampled = page.tags.valueof("YCbCrSubSampling", (2, 2)) != (1, 1)
    return bool(
        page.compression == COMPRESSION.OJPEG or (subsampled and page.compression != COMPRESSION.JPEG)
    )


def _planes(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """From (H, W, S) to an upright (1, S, H, W)."""
    return upright(pixels.transpose(2, 0, 1)[None], orientation)
