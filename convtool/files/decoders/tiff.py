"""Decode TIFF of any depth and layout, through tifffile."""

import logging
from functools import cached_property
from itertools import groupby
from typing import Any

import numpy as np
import tifffile
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from convtool.calibration import Calibration
from convtool.channels import Form
from convtool.errors import ConvtoolError
from convtool.files import maps_record
from convtool.files.decoders.gdal_sidecars import GdalSidecars
from convtool.files.decoders.pillow import PillowDecoder, to_array
from convtool.files.decoders.tiff_calibration import read_calibration
from convtool.files.decoders.tiff_colours import GREY_MODELS, colour_sample_count, to_grey_or_rgb
from convtool.files.decoders.tiff_damage import check_page_chain, check_pixels, check_tags
from convtool.files.decoders.tiff_frames import Frames
from convtool.files.decoders.tiff_meaning import Meaning, read_meaning, read_orientation
from convtool.files.decoders.tiff_missing import read_mask_file, read_mask_page, with_alpha_mask
from convtool.files.decoders.tiff_pixels import full_scale_of_page, read_pixels, require_readable
from convtool.files.decoders.tiff_stacks import described_stacks, source_stacks
from convtool.files.exif import upright, upright_shape
from convtool.files.maps_record import MapsRecord, read_record
from convtool.files.nodata import as_sample
from convtool.files.picture import Picture, from_pixels
from convtool.files.sidecars import Sidecars, sidecars_of
from convtool.files.stack import Stack, plain_stack
from convtool.terms import Shape

DNG_VERSION_TAG = 50706
DEFAULT_SUBSAMPLING = (2, 2)
NO_SUBSAMPLING = (1, 1)
PALETTE_FULL_SCALE = 255

# tifffile logs what is checked here, and Python prints what no handler takes.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


class Tiff(PillowDecoder):
    """A TIFF file. Pillow is used only for the subsampled YCbCr that tifffile cannot read.

    A frame of the decoder is usually one of `stored_frames`. But where convtool wrote each feature map as a
    page, the stored frames that hold one input's maps make up one frame.
    """

    kind = "TIFF"
    plugin = ("TiffImagePlugin", "TiffImageFile")
    is_stack = True

    def read_header(self) -> None:
        self.file: Any = tifffile.TiffFile(self.stream, is_lsm=False, is_ndpi=False, is_scanimage=False)
        self.meanings: dict[int, Meaning] = {}  # The key is the page's index.
        first_page = self.file.pages.first
        if DNG_VERSION_TAG in first_page.tags or (first_page.is_reduced and first_page.subifds):
            raise ConvtoolError("unsupported camera raw file; develop it to TIFF or JPEG first")
        check_page_chain(self.file)

    @cached_property
    def stored_frames(self) -> Frames:
        return Frames(self.file)

    @cached_property
    def sidecars(self) -> Sidecars:
        return sidecars_of(self.name)

    @cached_property
    def record(self) -> MapsRecord | None:
        """Return convtool's record of the feature maps in the file, if the file is to be read as those."""
        if self.as_picture:
            return None
        return read_record(self.file.pages.first.tags.valueof(maps_record.TAG))

    @property
    def _pages_per_frame(self) -> int:
        if self.record is None or self.file.pages.first.samplesperpixel > 1:
            return 1
        return self.record.planes

    @cached_property
    def _map_indices(self) -> np.ndarray | None:
        """Return the stored frame of each feature map as (frames, maps), or None if a frame is one page."""
        map_count = self._pages_per_frame
        if map_count == 1:
            return None
        indices = [stack.frames[0] * map_count + stack.pages(map_count) for stack in self.stacks()]
        return np.concatenate(indices)

    def frame_count(self) -> int:
        return self.stored_frames.count if self._map_indices is None else len(self._map_indices)

    def stacks(self) -> list[Stack]:
        described = described_stacks(self.file, self.stored_frames.count)
        if self._pages_per_frame > 1:
            return source_stacks(described, self._pages_per_frame)
        if described:
            return described
        runs = groupby(range(self.stored_frames.count), self._stacking_key)
        return [plain_stack(list(run)) for _, run in runs]

    def _stacking_key(self, frame: int) -> object:
        """Return a key that is equal for frames of one kind. A georeferenced or masked one stands alone."""
        page = self._page(frame)
        # Sidecars may georeference the first page.
        is_georeferenced = page.is_geotiff or (page.index == 0 and self._meaning(page).georeferencing)
        if is_georeferenced or self.stored_frames[frame].mask_page_index is not None:
            return frame
        return page.hash

    def volume(self, frame: int) -> tuple[int, ...]:
        return self._volume_of_frame.get(frame, (frame,))

    @cached_property
    def _volume_of_frame(self) -> dict[int, tuple[int, ...]]:
        return {frame: volume for stack in self.stacks() for volume in stack.volumes() for frame in volume}

    def sidecar_paths(self) -> list[str]:
        return self.sidecars.paths()

    def is_measurement(self, frame: int) -> bool:
        return self._meaning(self._page(frame)).measurement is not None

    def shape(self, frame: int) -> Shape:
        page = self._page(frame)
        require_readable(page)
        orientation = read_orientation(page, self._read_sidecars(page))
        _, height, width = upright_shape(page.imagelength, page.imagewidth, orientation)
        channel_count = self.record.map_count if self.record else max(3, page.samplesperpixel)
        return channel_count, height, width

    def form(self, frame: int, shape: Shape) -> Form:
        if self.record:
            return Form(shape, self.record.channels)
        meaning = self._meaning(self._page(frame))
        channel_count = meaning.channel_count if meaning.extras.bands else 3
        return Form((channel_count, *shape[1:]), meaning.channels)

    def calibration(self, frame: int) -> Calibration:
        page = self._page(frame)
        meaning = self._meaning(page)
        calibration = read_calibration(page, meaning.orientation)
        profile = calibration.profile
        if not profile and frame > 0:
            profile = self.calibration(0).profile  # Some writers give a stack's profile only once.
        return calibration._replace(
            profile=profile,
            georeferencing=meaning.georeferencing,
            bands=meaning.bands,
            starts_with_rgb=meaning.channel_count - len(meaning.extras.bands) == 3,
            opaque=meaning.extras.opaque,
            private=calibration.private._replace(gdal_items=meaning.gdal_items),
        )

    def decode(self, frame: int) -> Picture:
        page = self._page(frame)
        meaning = self._meaning(page)
        if self.record:
            picture = self._decode_feature_maps(frame, self.record)
            return picture._replace(channels=picture.channels._replace(nodata=meaning.nodata))
        if _needs_pillow(page):
            picture = self._decode_with_pillow(page)
        else:
            picture = self._decode_with_tifffile(frame, page, meaning)
        channels = picture.channels._replace(nodata=meaning.nodata, names=meaning.band_names)
        return picture._replace(channels=channels, measurement=meaning.measurement)

    def _decode_feature_maps(self, frame: int, record: MapsRecord) -> Picture:
        indices = [frame] if self._map_indices is None else self._map_indices[frame].tolist()
        maps = np.concatenate([self._read_stored_planes(index) for index in indices])
        if len(maps) != record.planes:
            raise ValueError("its record of maps does not add up")
        channels = record.channels
        if record.kind == "grey":
            # Each stored plane stands for three equal ones.
            if len(maps) == 1:
                channels = channels._replace(equal_planes=True)
            else:
                maps = maps.repeat(3, axis=0)
        return Picture(maps[np.newaxis], channels=channels)

    def _read_stored_planes(self, index: int) -> np.ndarray:
        """Return one stored frame as (S, H, W)."""
        stored = self.stored_frames[index]
        page = self.file.pages[stored.page_index].aspage()
        return read_pixels(page, stored.index_in_page).transpose(2, 0, 1)

    def _decode_with_pillow(self, page: Any) -> Picture:
        check_pixels(page)
        self.image.seek(page.index)
        self.image.load()  # This also turns it upright.
        return from_pixels(to_array(self.image, "RGB"))

    def _decode_with_tifffile(self, frame: int, page: Any, meaning: Meaning) -> Picture:
        # tifffile puts this in the tiles that were left out.
        page.nodata = as_sample(meaning.nodata, page.dtype) or 0
        pixels = read_pixels(page, self.stored_frames[frame].index_in_page)
        picture = _to_picture(page, pixels, meaning, use_profile=self.as_picture)
        missing = self._read_mask(frame, page)
        if meaning.extras.mask is not None:
            missing = with_alpha_mask(missing, pixels, meaning.extras.mask)
        if missing is None or not missing.any():
            return picture
        return picture._replace(missing=_upright_planes(missing, meaning.orientation))

    def _read_mask(self, frame: int, page: Any) -> np.ndarray | None:
        """Return the pixels that a mask page, or else a `.msk` file, marks as missing."""
        mask_page_index = self.stored_frames[frame].mask_page_index
        if mask_page_index is not None:
            return read_mask_page(self.file.pages[mask_page_index], page)
        if self.sidecars.mask and page.index == 0:
            return read_mask_file(self.sidecars.mask, page)
        return None

    def _page(self, frame: int) -> Any:
        """Return the page whose tags describe a frame."""
        index = frame if self._map_indices is None else int(self._map_indices[frame, 0])
        # Once it has read the axes, tifffile keeps pages without their tags. `aspage` reads them again.
        page = self.file.pages[self.stored_frames[index].page_index].aspage()
        check_tags(page)
        return page

    def _meaning(self, page: Any) -> Meaning:
        if page.index not in self.meanings:
            is_format_1 = self.arrays is not None and self.arrays.is_format_1
            first_page = self.file.pages.first
            first_is_georeferenced = page.index > 0 and bool(self._meaning(first_page).georeferencing)
            self.meanings[page.index] = read_meaning(
                page, self._read_sidecars(page), first_is_georeferenced, self.as_picture, is_format_1
            )
        return self.meanings[page.index]

    def _read_sidecars(self, page: Any) -> GdalSidecars:
        # GDAL's sidecars are about the first page only.
        return GdalSidecars(self.sidecars if page.index == 0 else Sidecars())


def _needs_pillow(page: Any) -> bool:
    if page.photometric != PHOTOMETRIC.YCBCR:
        return False
    if page.compression == COMPRESSION.OJPEG:
        return True
    is_subsampled = page.tags.valueof("YCbCrSubSampling", DEFAULT_SUBSAMPLING) != NO_SUBSAMPLING
    return bool(is_subsampled and page.compression != COMPRESSION.JPEG)


def _to_picture(page: Any, pixels: np.ndarray, meaning: Meaning, use_profile: bool) -> Picture:
    """Turn a page's (H, W, S) samples into a picture. `use_profile` converts CMYK by its ICC profile."""
    extras = meaning.extras
    stored_colour = pixels[..., : colour_sample_count(page)]
    stored_scale = full_scale_of_page(page)
    is_data = meaning.measurement or (extras.bands and page.photometric in GREY_MODELS)
    colour = stored_colour if is_data else to_grey_or_rgb(page, stored_colour, stored_scale, use_profile)
    is_converted = colour is not stored_colour
    is_from_palette = is_converted and page.photometric == PHOTOMETRIC.PALETTE
    full_scale = PALETTE_FULL_SCALE if is_from_palette else stored_scale

    def on_colour_scale(samples: np.ndarray) -> np.ndarray:
        return samples if full_scale == stored_scale else samples * np.float32(full_scale / stored_scale)

    if extras.bands:
        # With no conversion and no mask, the stored samples are the channels already, and need no copy.
        if is_converted or extras.mask is not None:
            pixels = np.dstack([colour, on_colour_scale(pixels[..., list(extras.bands)])])
        return Picture(_upright_planes(pixels, meaning.orientation), full_scale)

    picture = from_pixels(colour, full_scale, meaning.orientation)
    if is_converted and colour_sample_count(page) == 1:
        # A nodata value refers to the stored index or level, and not to the colour that it is shown in.
        picture = picture._replace(codes=_upright_planes(stored_colour, meaning.orientation))
    if extras.alpha is None:
        return picture
    alpha = on_colour_scale(pixels[..., extras.alpha, np.newaxis])
    return picture._replace(
        alpha=_upright_planes(alpha, meaning.orientation),
        premultiplied=EXTRASAMPLE.ASSOCALPHA in page.extrasamples,
    )


def _upright_planes(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """Turn (H, W, S) into an upright (1, S, H, W)."""
    return upright(pixels.transpose(2, 0, 1)[np.newaxis], orientation)
