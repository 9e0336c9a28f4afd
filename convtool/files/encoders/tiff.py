"""Write pictures or feature maps as a TIFF, a page at a time, with their axes and georeferencing."""

import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import tifffile

from convtool.calibration import Band
from convtool.channels import Channels, Values
from convtool.files import exif, gdal_notes, maps_record
from convtool.files.encoders import tiff_exif
from convtool.files.encoders.tiff_stacks import common_unit, stack_metadata
from convtool.files.georeferencing import NODATA_TAG, TAG_TYPES, moved
from convtool.files.maps_record import MapsRecord
from convtool.files.picture import Picture, full_scale_of
from convtool.files.stack import Stack
from convtool.terms import Shape

CLASSIC_BYTES = 2**32 - 2**26  # A classic TIFF ends at 4 GB, of which some is left for the tags.
PIECE_VALUES = 1 << 17
GEOTIFF_ROWS_PER_STRIP = 16
MASK_SUBFILE_TYPE = 4
IMAGEJ_PALETTE_LEVELS = 256
IMAGEJ_GREY_TYPES = "BHhf"  # These are uint8, uint16, int16 and float32.
RESOLUTION_UNIT_CODES = {unit: code for code, unit in exif.UNITS.items()}


class Tag(NamedTuple):
    """A tag as tifffile's `extratags` takes it."""

    code: int
    dtype: str
    length: int
    """The number of values. tifffile works it out for text."""
    value: Any
    first_page_only: bool = True


class TiffOutput:
    """A TIFF that is being written, of one stack or of several. `tiff_output` opens one."""

    def __init__(self, out: BinaryIO, dialect: str, size: int) -> None:
        self.dialect = dialect
        is_huge = size > CLASSIC_BYTES
        # Past 4 GB, ImageJ wants only the first page listed.
        self.truncate = is_huge and dialect == "imagej"
        self.exif_directories: tiff_exif.Directories | None = None
        self.writer = tifffile.TiffWriter(
            tifffile.FileHandle(out, "wb", name="output.tif"),
            bigtiff=is_huge and not self.truncate,
            byteorder="<",
            imagej=dialect == "imagej",
            ome=dialect == "ome",
        )

    def write_maps(
        self, stack: Stack, shape: Shape, channels: Channels, blocks: Iterable[np.ndarray]
    ) -> None:
        """Write the feature maps of a stack's frames as float32.

        `shape` is the (C, H, W) of one frame, in which three equal planes count once. The blocks may have
        any shape, and hold the values in the order of the pages.
        """
        calibration = channels.calibration
        plane_count = shape[0]
        record = MapsRecord(channels.kind, plane_count, channels.names)
        tags = [Tag(maps_record.TAG, "s", 0, record.to_text())]
        if calibration.georeferencing or channels.nodata is not None:
            tags.append(Tag(NODATA_TAG, "s", 0, "nan"))
        values = (np.ascontiguousarray(block, "<f4") for block in blocks)
        options: dict[str, Any] = {"dtype": "<f4", "photometric": "minisblack"}
        unit = common_unit(calibration.bands) if channels.values >= Values.SAME_UNIT else ""
        names = _plane_names(stack, record, channels)
        if calibration.georeferencing and len(stack.frames) == 1 and not self.dialect:
            # Each map becomes a named band of a single page.
            tags += _text_tags({gdal_notes.TAG: gdal_notes.notes_text([Band(name, unit) for name in names])})
            options["planarconfig"] = "separate" if plane_count > 1 else None
            options["rowsperstrip"] = GEOTIFF_ROWS_PER_STRIP
            self._write(values, shape, None, channels, tags, options)
        else:
            # Each map becomes a page, along the stack's channel axis.
            stack = stack.with_maps(plane_count)
            stack = stack._replace(channel_names=names, display={}, value_scale={}, private={})
            channels = channels._replace(calibration=calibration._replace(bands=(Band(unit=unit),)))
            metadata = stack_metadata(stack, self.dialect, "YX", channels)
            self._write(values, (*stack.sizes, *shape[1:]), metadata, channels, tags, options)

    def write_pictures(self, stack: Stack, first: Picture, others: Iterable[Picture]) -> None:
        """Write a page for each frame of a stack. The first picture sets the type and the tags of all."""
        channels = first.channels
        calibration = channels.calibration
        page = _page_pixels(first)
        options = self._colour_options(first, page, stack)
        if first.full_scale != full_scale_of(page.dtype):
            options["bitspersample"] = int(first.full_scale).bit_length()
        elif calibration.coding == "compressed" and not self.truncate:
            # A predictor would make the file smaller, but ImageJ before 1.54 reads one only with LZW.
            options |= {"compression": "zlib", "compressionargs": {"level": 1}}
        page_axes = "YXS" if page.shape[2] > 1 else "YX"
        page_shape = page.shape[: len(page_axes)]
        if channels.values != Values.SAME_RANGE:
            stack = stack._replace(value_scale={})
        metadata = None
        if self.dialect or (stack.sizes and not calibration.georeferencing):
            metadata = stack_metadata(stack, self.dialect, page_axes, channels)
        elif calibration.private.caption:
            options["description"] = calibration.private.caption.encode(errors="surrogateescape")

        def pages() -> Iterator[np.ndarray]:
            yield page.reshape(page_shape)
            for picture in others:
                yield _page_pixels(picture).reshape(page_shape)

        tags = self._picture_tags(channels) + self._exif_placeholder_tags(calibration.private.exif)
        self._write(pages(), (*stack.sizes, *page_shape), metadata, channels, tags, options)
        if first.missing is not None and not calibration.opaque:
            self._write_mask(valid=~first.missing[0, 0])

    def _colour_options(self, picture: Picture, page: np.ndarray, stack: Stack) -> dict[str, Any]:
        """Return the options that say what the page's samples are, and how a viewer should show them."""
        calibration = picture.channels.calibration
        channel_count = picture.samples.shape[1]
        sample_count = page.shape[2]
        is_rgb = picture.channels.kind == "colour" or calibration.starts_with_rgb
        colour_count = 3 if is_rgb else 1
        extra_samples = ["unspecified"] * (channel_count - colour_count)
        alpha_kind = "assocalpha" if picture.premultiplied else "unassalpha"
        extra_samples += [alpha_kind] * (sample_count - channel_count)
        options: dict[str, Any] = {
            "dtype": page.dtype,
            "photometric": "rgb" if is_rgb else "minisblack",
            "planarconfig": "contig" if sample_count > 1 else None,
            "extrasamples": extra_samples or None,
            "iccprofile": calibration.profile or None,
        }
        measurement = picture.measurement
        if measurement is None or sample_count > 1:
            return options
        if measurement.display == "miniswhite":
            options["photometric"] = "miniswhite"
        if "LUTs" in stack.display and stack.channel_count > 1:
            return options  # Each channel has its own table, and tifffile writes no composite with a palette.
        # ImageJ spreads its table over any range of values. Elsewhere a palette is for the values as stored.
        levels = measurement.colormap.shape[1] if measurement.palette else 0
        if self.dialect == "imagej" and levels == IMAGEJ_PALETTE_LEVELS:
            options["colormap"] = measurement.colormap
        elif measurement.display == "palette" and picture.channels.values == Values.SAME_RANGE:
            unused_levels = 256**page.itemsize - levels
            options["photometric"] = "palette"
            options["colormap"] = np.pad(measurement.colormap, [(0, 0), (0, unused_levels)])
        return options

    def _picture_tags(self, channels: Channels) -> list[Tag]:
        calibration = channels.calibration
        private = calibration.private
        bands = calibration.bands
        if self.dialect == "imagej" and not calibration.georeferencing:
            bands = ()  # ImageJ has its own words for a band's calibration.
        texts = exif.texts_in(private.exif)
        texts[gdal_notes.TAG] = gdal_notes.notes_text(bands, private.gdal_items)
        if channels.nodata is not None:
            texts[NODATA_TAG] = repr(channels.nodata)
        blocks = {exif.XMP_TAG: private.xmp, exif.IPTC_TAG: private.iptc}
        block_tags = [Tag(code, "B", len(block), block) for code, block in blocks.items() if block]
        return _text_tags(texts) + block_tags

    def _exif_placeholder_tags(self, exif_block: bytes) -> list[Tag]:
        """Keep the first stack's EXIF directories to append later, and return the tags to point to them."""
        if self.exif_directories is not None:
            return []
        self.exif_directories = tiff_exif.directories_in(exif_block)
        return [Tag(tiff_exif.PLACEHOLDER_TAGS[code], "I", 1, 0) for code in self.exif_directories]

    def _write(
        self,
        values: Iterator[np.ndarray],
        shape: Shape,
        metadata: dict[str, Any] | None,
        channels: Channels,
        tags: list[Tag],
        options: dict[str, Any],
    ) -> None:
        """Write one stack, with the georeferencing and the resolution of where it lies on the input."""
        is_raw = "compression" not in options and "bitspersample" not in options
        self.writer.write(
            _as_bytes(values) if is_raw else values,
            shape=shape,
            metadata=metadata,
            extratags=tags + _georeferencing_tags(channels),
            truncate=self.truncate,
            software="convtool",
            **options,
            **_resolution_options(channels),
        )

    def _write_mask(self, valid: np.ndarray) -> None:
        self.writer.write(
            valid,
            photometric="mask",
            subfiletype=MASK_SUBFILE_TYPE,
            compression="zlib",
            metadata=None,
            software="",
        )


def dialect_for_pictures(stacks: Sequence[Stack], picture: Picture) -> str:
    """Return the input's dialect, or OME's if that is ImageJ's and ImageJ cannot describe the result."""
    if stacks[0].dialect != "imagej":
        return stacks[0].dialect
    dtype = picture.samples.dtype
    channel_count = picture.samples.shape[1]
    is_plain_grey = channel_count == 1 and picture.alpha is None and dtype.char in IMAGEJ_GREY_TYPES
    is_8_bit_rgb = channel_count == 3 and dtype == np.uint8
    return "imagej" if is_plain_grey or is_8_bit_rgb else "ome"


def dialect_for_maps(stacks: Sequence[Stack], channels: Channels) -> str:
    """Return no dialect for a GeoTIFF, OME's for an OME input, or else ImageJ's if it can hold the axes."""
    if channels.calibration.georeferencing:
        return ""
    if stacks[0].dialect == "ome":
        return "ome"
    suits_imagej = len(stacks) == 1 and re.fullmatch("T?[ZQI]?C?", stacks[0].axes)
    return "imagej" if suits_imagej else ""


@contextmanager
def tiff_output(out: BinaryIO, dialect: str, size: int) -> Iterator[TiffOutput]:
    """Open a TIFF that will hold about `size` bytes of pixels, and finish it when the block ends.

    A pipe gets the file only once it is whole, since a TIFF's offsets are filled in afterwards.
    """
    if _can_rewrite(out):
        output = TiffOutput(out, dialect, size)
        yield output
        output.writer.close()
        if output.exif_directories:
            tiff_exif.append_directories(out, output.exif_directories)
        return
    with tempfile.TemporaryFile() as temporary:
        with tiff_output(temporary, dialect, size) as output:
            yield output
        temporary.seek(0)
        shutil.copyfileobj(temporary, out)


def _can_rewrite(out: BinaryIO) -> bool:
    """Tell whether the stream is at its start, and what is written to it can be read back and changed."""
    return out.readable() and out.seekable() and out.tell() == 0 and "a" not in getattr(out, "mode", "")


def _plane_names(stack: Stack, record: MapsRecord, channels: Channels) -> list[str]:
    """Name each plane after the input channel that it comes from, and after its map."""
    maps_per_plane = record.map_count // record.planes
    labels = channels.labels(record.map_count)[::maps_per_plane]
    bands = channels.calibration.bands
    band_name = bands[0].name if len(bands) == 1 else ""
    input_names = stack.channel_names or [band_name] * stack.channel_count
    names = []
    for index, input_name in enumerate(input_names):
        if input_name and len(labels) == 1:
            names.append(input_name)
            continue
        prefix = input_name
        if not prefix and len(input_names) > 1:
            prefix = f"c{index}"
        names += [f"{prefix} {label}".strip() for label in labels]
    return names


def _page_pixels(picture: Picture) -> np.ndarray:
    """Return the pixels in the shape (H, W, S). If an alpha band was the input's mask, it is so again."""
    opaque = picture.channels.calibration.opaque
    if opaque:
        picture = picture.with_mask_as_alpha(opaque)
    return picture.pixels()


def _resolution_options(channels: Channels) -> dict[str, Any]:
    calibration = channels.calibration
    if not calibration.resolution:
        return {}
    down, across = calibration.resolution
    row_step, column_step = channels.placement.step
    return {
        "resolution": (across / column_step, down / row_step),
        "resolutionunit": RESOLUTION_UNIT_CODES.get(calibration.unit, exif.NO_UNIT),
    }


def _georeferencing_tags(channels: Channels) -> list[Tag]:
    tags = []
    for code, value in moved(channels.calibration.georeferencing, channels.placement):
        if isinstance(value, str):
            tags.append(Tag(code, TAG_TYPES[code], 0, value.encode()))
        else:
            tags.append(Tag(code, TAG_TYPES[code], len(value), value))
    return tags


def _text_tags(texts: dict[int, str]) -> list[Tag]:
    """Return a tag for each text that is not empty. GDAL reads each page alone, so its tags go on all."""
    return [
        Tag(code, "s", 0, text.encode(), first_page_only=code not in (NODATA_TAG, gdal_notes.TAG))
        for code, text in texts.items()
        if text
    ]


def _as_bytes(arrays: Iterable[np.ndarray]) -> Iterator[bytes]:
    """Yield the values as bytes. tifffile has NumPy write arrays, which does not say why a write failed."""
    for values in map(np.ravel, arrays):
        for start in range(0, len(values), PIECE_VALUES):
            yield values[start : start + PIECE_VALUES].tobytes()
        del values  # This frees them before the next are computed.
