"""TIFF of pictures or of maps, with the stack's axes and the place on the map. Pages come one at a time."""

import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, BinaryIO

import numpy as np
import tifffile

from convtool.calibration import Band
from convtool.channels import Channels, Values
from convtool.files import exif, gdal_notes, maps_record
from convtool.files.encoders import tiff_exif
from convtool.files.encoders.tiff_stacks import stack_metadata
from convtool.files.georeferencing import NODATA_TAG, TAG_TYPES, moved
from convtool.files.maps_record import MapsRecord
from convtool.files.picture import Picture, full_scale_of
from convtool.files.stack import Stack
from convtool.terms import Shape

CLASSIC_BYTES = 2**32 - 2**26
PIECE = 1 << 17
Tag = tuple[int, str, int, Any, bool]


class TiffOutput:
    """A file of one stack or of several. `size` is about how many bytes of pixels there will be."""

    def __init__(self, out: BinaryIO, dialect: str, size: int) -> None:
        is_huge, self.dialect = size > CLASSIC_BYTES, dialect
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
        """`shape` is a frame's, with equal planes once. The blocks' values are in the pages' order."""
        record = MapsRecord(channels.kind, shape[0], channels.names)
        labels = channels.labels(record.map_count)[:: record.map_count // record.planes]
        tags: list[Tag] = [(maps_record.TAG, "s", 0, record.to_text(), True)]
        if channels.calibration.georeferencing or channels.nodata is not None:
            tags.append((NODATA_TAG, "s", 0, "nan", True))
        values = (np.ascontiguousarray(block, "<f4") for block in blocks)
        options: dict[str, Any] = {"dtype": "<f4", "photometric": "minisblack"}
        bands = channels.calibration.bands
        units = {band.unit for band in bands}
        unit = units.pop() if len(units) == 1 and channels.values >= Values.SAME_UNIT else ""
        inputs = stack.channel_names or [bands[0].name if len(bands) == 1 else ""] * stack.channel_count
        names = [
            name if name and len(labels) == 1 else f"{name or f'c{at}' * (len(inputs) > 1)} {label}".strip()
            for at, name in enumerate(inputs)
            for label in labels
        ]
        if channels.calibration.georeferencing and len(stack.frames) == 1 and not self.dialect:
            tags += _text_tags({gdal_notes.TAG: gdal_notes.notes_text([Band(name, unit) for name in names])})
            options |= {"planarconfig": "separate" if shape[0] > 1 else None, "rowsperstrip": 16}
            self._write(values, shape, None, channels, tags, options)
            return
        stack = stack.with_maps(shape[0])._replace(
            channel_names=names, display={}, value_scale={}, private={}
        )
        channels = channels._replace(calibration=channels.calibration._replace(bands=(Band(unit=unit),)))
        metadata = stack_metadata(stack, self.dialect, "YX", channels)
        self._write(values, (*stack.sizes, *shape[1:]), metadata, channels, tags, options)

    def write_pictures(self, stack: Stack, first: Picture, others: Iterable[Picture]) -> None:
        channels, calibration = first.channels, first.channels.calibration
        page = self._page(first)
        options = self._colour_options(first, page, stack)
        if first.full_scale != full_scale_of(page.dtype):
            options["bitspersample"] = int(first.full_scale).bit_length()
        elif calibration.coding == "compressed" and not self.truncate:
            # A predictor would make the file smaller, but ImageJ before 1.54 reads one only with LZW.
            options |= {"compression": "zlib", "compressionargs": {"level": 1}}
        shape, axes = (page.shape, "YXS") if page.shape[2] > 1 else (page.shape[:2], "YX")
        if channels.values != Values.SAME_RANGE:
            stack = stack._replace(value_scale={})
        metadata = None
        if self.dialect or (stack.sizes and not calibration.georeferencing):
            metadata = stack_metadata(stack, self.dialect, axes, channels)
        elif calibration.private.caption:
            options["description"] = calibration.private.caption.encode(errors="surrogateescape")

        def pages() -> Iterator[np.ndarray]:
            yield page.reshape(shape)
            yield from (self._page(picture).reshape(shape) for picture in others)

        self._write(pages(), (*stack.sizes, *shape), metadata, channels, self._tags_of(channels), options)
        if first.missing is not None and not calibration.opaque:
            valid = ~first.missing[0, 0]
            self.writer.write(
                valid, photometric="mask", subfiletype=4, compression="zlib", metadata=None, software=""
            )

    def _colour_options(self, picture: Picture, page: np.ndarray, stack: Stack) -> dict[str, Any]:
        """Say what the page's samples are, and how a viewer should show them."""
        count, calibration = picture.samples.shape[1], picture.channels.calibration
        colours = 3 if picture.channels.kind == "colour" or calibration.starts_with_rgb else 1
        extras = ["unspecified"] * (count - colours)
        extras += ["assocalpha" if picture.premultiplied else "unassalpha"] * (page.shape[2] - count)
        options: dict[str, Any] = {
            "dtype": page.dtype,
            "photometric": "rgb" if colours == 3 else "minisblack",
            "planarconfig": "contig" if page.shape[2] > 1 else None,
            "extrasamples": extras or None,
            "iccprofile": calibration.profile or None,
        }
        if (measurement := picture.measurement) is None or page.shape[2] > 1:
            return options
        if measurement.display == "miniswhite":
            options["photometric"] = "miniswhite"
        if "LUTs" in stack.display and stack.channel_count > 1:
            return options  # Each channel has its own table, and tifffile writes no composite with a palette.
        # ImageJ spreads its table over any range of values. Elsewhere a palette is for the values as stored.
        if measurement.palette and self.dialect == "imagej" and measurement.colormap.shape[1] == 256:
            options["colormap"] = measurement.colormap
        elif measurement.display == "palette" and picture.channels.values == Values.SAME_RANGE:
            unused = 256**page.itemsize - measurement.colormap.shape[1]
            options |= {
                "photometric": "palette",
                "colormap": np.pad(measurement.colormap, [(0, 0), (0, unused)]),
            }
        return options

    def _tags_of(self, channels: Channels) -> list[Tag]:
        private = channels.calibration.private
        # ImageJ has its own words for a band's calibration.
        bands = (
            ()
            if self.dialect == "imagej" and not channels.calibration.georeferencing
            else channels.calibration.bands
        )
        tags = _text_tags(
            exif.texts_in(private.exif)
            | {
                gdal_notes.TAG: gdal_notes.notes_text(bands, private.gdal_items),
                NODATA_TAG: "" if channels.nodata is None else repr(channels.nodata),
            }
        )
        blocks = {exif.XMP_TAG: private.xmp, exif.IPTC_TAG: private.iptc}
        tags += [(code, "B", len(block), block, True) for code, block in blocks.items() if block]
        if self.exif_directories is None:
            self.exif_directories = tiff_exif.directories_in(private.exif)
            tags += [(tiff_exif.STAND_INS[code], "I", 1, 0, True) for code in self.exif_directories]
        return tags

    @staticmethod
    def _page(picture: Picture) -> np.ndarray:
        opaque = picture.channels.calibration.opaque
        return (picture.with_mask_as_alpha(opaque) if opaque else picture).pixels()

    def _write(
        self,
        values: Iterator[np.ndarray],
        shape: Shape,
        metadata: dict[str, Any] | None,
        channels: Channels,
        tags: list[Tag],
        options: dict[str, Any],
    ) -> None:
        calibration, (down, across) = channels.calibration, channels.placement.step
        for code, value in moved(calibration.georeferencing, channels.placement):
            is_text = isinstance(value, str)
            tags.append(
                (
                    code,
                    TAG_TYPES[code],
                    0 if is_text else len(value),
                    value.encode() if is_text else value,
                    True,
                )
            )
        if calibration.resolution:
            options["resolution"] = calibration.resolution[1] / across, calibration.resolution[0] / down
            options["resolutionunit"] = {"inch": 2, "cm": 3}.get(calibration.unit, 1)
        is_raw = options.keys().isdisjoint({"compression", "bitspersample"})
        self.writer.write(
            _as_bytes(values) if is_raw else values,
            shape=shape,
            metadata=metadata,
            extratags=tags,
            truncate=self.truncate,
            software="convtool",
            **options,
        )


def dialect_for_pictures(stacks: Sequence[Stack], picture: Picture) -> str:
    """Keep the input's dialect, unless it is ImageJ's and the result is of a kind that only OME can
    describe."""
    if stacks[0].dialect != "imagej":
        return stacks[0].dialect
    dtype, count = picture.samples.dtype, picture.samples.shape[1]
    is_plain_grey = count == 1 and picture.alpha is None and dtype.char in "BHhf"
    return "imagej" if is_plain_grey or (count == 3 and dtype == np.uint8) else "ome"


def dialect_for_maps(stacks: Sequence[Stack], channels: Channels) -> str:
    """The input's own. Otherwise ImageJ's, wherever that can hold them."""
    if stacks[0].dialect == "ome" and not channels.calibration.georeferencing:
        return "ome"
    suits_imagej = len(stacks) == 1 and re.fullmatch("T?[ZQI]?C?", stacks[0].axes)
    return "imagej" if suits_imagej and not channels.calibration.georeferencing else ""


@contextmanager
def tiff_output(out: BinaryIO, dialect: str, size: int) -> Iterator[TiffOutput]:
    """A pipe gets the file once it is whole, since a TIFF's offsets are filled in afterwards."""
    if out.readable() and out.seekable() and not out.tell() and "a" not in getattr(out, "mode", ""):
        output = TiffOutput(out, dialect, size)
        yield output
        output.writer.close()
        if output.exif_directories:
            tiff_exif.append_directories(out, output.exif_directories)
        return
    with tempfile.TemporaryFile() as whole:
        with tiff_output(whole, dialect, size) as output:
            yield output
        whole.seek(0)
        shutil.copyfileobj(whole, out)


def _as_bytes(arrays: Iterable[np.ndarray]) -> Iterator[bytes]:
    """Given arrays, tifffile has NumPy write them, which does not say why a write failed."""
    for values in map(np.ravel, arrays):
        yield from (values[at : at + PIECE].tobytes() for at in range(0, len(values), PIECE))
        del values  # before the next are computed


def _text_tags(texts: dict[int, str]) -> list[Tag]:
    """GDAL reads each page alone, so its tags are written on every one, and the others only on the first."""
    return [
        (code, "s", 0, text.encode(), code not in (NODATA_TAG, gdal_notes.TAG))
        for code, text in texts.items()
        if text
    ]
