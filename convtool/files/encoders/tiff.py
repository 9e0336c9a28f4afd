"""TIFF of pictures or of maps, with the stack's axes and the place on the map. Pages come one at a time."""

import math
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, BinaryIO
from xml.etree import ElementTree

import numpy as np
import tifffile

from convtool.channels import Channels, Placement
from convtool.files import exif, maps_record
from convtool.files.decoders.tiff_calibration import XMP_TAG
from convtool.files.georeferencing import BAND_NOTES_TAG, NODATA_TAG, TAG_TYPES, moved
from convtool.files.maps_record import MapsRecord
from convtool.files.picture import Picture, full_scale_of
from convtool.files.stack import Stack
from convtool.terms import Shape

CLASSIC_BYTES = 2**32 - 2**26
PIECE = 1 << 17
NIL_UUID = "00000000-0000-0000-0000-000000000000"
Tag = tuple[int, str, int, Any, bool]


class TiffOutput:
    """A file of one stack or of several. `size` is about how many bytes of pixels there will be."""

    def __init__(self, out: BinaryIO, dialect: str, size: int) -> None:
        is_huge, self.dialect = size > CLASSIC_BYTES, dialect
        # Past 4 GB, ImageJ wants only the first page listed.
        self.truncate = is_huge and dialect == "imagej"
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
        if channels.calibration.georeferencing and len(stack.frames) == 1:
            tags.append((BAND_NOTES_TAG, "s", 0, _band_notes(labels), True))
            options |= {"planarconfig": "separate" if shape[0] > 1 else None, "rowsperstrip": 16}
            self._write(values, shape, None, channels, tags, options)
            return
        inputs = stack.channel_names or [""] * dict(zip(stack.axes, stack.sizes, strict=True)).get("C", 1)
        names = [
            name if name and len(labels) == 1 else f"{name or f'c{at}' * (len(inputs) > 1)} {label}".strip()
            for at, name in enumerate(inputs)
            for label in labels
        ]
        stack = stack.with_maps(shape[0])._replace(channel_names=names, display={})
        if self.dialect == "imagej":
            stack = stack._replace(
                axes=re.sub("[QI]", "Z", stack.axes),
                display={"Labels": names * (math.prod(stack.sizes) // len(names))},
            )
        metadata = self._metadata(stack, "YX", channels.placement)
        self._write(values, (*stack.sizes, *shape[1:]), metadata, channels, tags, options)

    def write_pictures(self, stack: Stack, first: Picture, others: Iterable[Picture]) -> None:
        channels, calibration = first.channels, first.channels.calibration
        page, colours = self._page(first), 3 if channels.kind == "colour" else 1
        extras = ["unspecified"] * (first.samples.shape[1] - colours)
        extras += ["assocalpha" if first.premultiplied else "unassalpha"] * (
            page.shape[2] - first.samples.shape[1]
        )
        options: dict[str, Any] = {
            "dtype": page.dtype,
            "photometric": "rgb" if colours == 3 else "minisblack",
            "planarconfig": "contig" if page.shape[2] > 1 else None,
            "extrasamples": extras or None,
            "iccprofile": calibration.profile or None,
        }
        if first.full_scale != full_scale_of(page.dtype):
            options["bitspersample"] = int(first.full_scale).bit_length()
        elif calibration.coding == "compressed" and not self.truncate:
            options |= {
                "compression": "zlib",
                "compressionargs": {"level": 1},
                "predictor": page.dtype.char in "BH",
            }
        texts = {**exif.texts_in(calibration.exif), BAND_NOTES_TAG: calibration.band_notes}
        texts[NODATA_TAG] = "" if channels.nodata is None else repr(channels.nodata)
        tags: list[Tag] = [(code, "s", 0, text.encode(), True) for code, text in texts.items() if text]
        tags += [(XMP_TAG, "B", len(calibration.xmp), calibration.xmp, True)] * bool(calibration.xmp)
        shape, axes = (page.shape, "YXS") if page.shape[2] > 1 else (page.shape[:2], "YX")
        is_described = self.dialect or (stack.sizes and not calibration.georeferencing)
        metadata = self._metadata(stack, axes, channels.placement) if is_described else None

        def pages() -> Iterator[np.ndarray]:
            yield page.reshape(shape)
            yield from (self._page(picture).reshape(shape) for picture in others)

        self._write(pages(), (*stack.sizes, *shape), metadata, channels, tags, options)
        if first.missing is not None and not calibration.mask_is_alpha:
            valid = ~first.missing[0, 0]
            self.writer.write(
                valid, photometric="mask", subfiletype=4, compression="zlib", metadata=None, software=""
            )

    @staticmethod
    def _page(picture: Picture) -> np.ndarray:
        if picture.missing is not None and picture.channels.calibration.mask_is_alpha:
            picture = picture.with_mask_as_alpha()
        return picture.pixels()

    def _metadata(self, stack: Stack, page_axes: str, placement: Placement) -> dict[str, Any]:
        scale, ((top, left), (down, across)) = dict(stack.scale), placement
        for key, corner, step in [("X", left, across), ("Y", top, down)]:
            if (size := f"PhysicalSize{key}") in scale:
                scale[size] = float(scale[size]) * step
            if (origin := f"{key.lower()}origin") in scale:
                scale[origin] = (scale[origin] - corner) / step
        metadata = {"axes": stack.axes + page_axes, **scale}
        if self.dialect != "ome":
            return metadata | dict(stack.display)
        names = {"Name": list(stack.channel_names)} if stack.channel_names else {}
        # The usual UUID holds the time and the network address of this machine.
        return metadata | {"Channel": names | dict(stack.display), "UUID": NIL_UUID}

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


def dialect_for_maps(stacks: Sequence[Stack], channels: Channels) -> str:
    """The input's own. Otherwise ImageJ's, wherever that can hold them."""
    if stacks[0].dialect == "ome" and not channels.calibration.georeferencing:
        return "ome"
    suits_imagej = len(stacks) == 1 and re.fullmatch("T?[ZQI]?C?", stacks[0].axes)
    return "imagej" if suits_imagej and not channels.calibration.georeferencing else ""


@contextmanager
def tiff_output(out: BinaryIO, dialect: str, size: int) -> Iterator[TiffOutput]:
    """A pipe gets the file once it is whole, since a TIFF's offsets are filled in afterwards."""
    if out.seekable() and not out.tell() and "a" not in getattr(out, "mode", ""):
        output = TiffOutput(out, dialect, size)
        yield output
        output.writer.close()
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


def _band_notes(names: list[str]) -> bytes:
    notes = ElementTree.Element("GDALMetadata")
    for band, name in enumerate(names):
        ElementTree.SubElement(
            notes, "Item", name="DESCRIPTION", sample=str(band), role="description"
        ).text = name
    return bytes(ElementTree.tostring(notes, "utf-8"))
