"""Update the input's EXIF and XMP to describe the output, for `--keep-metadata` to write."""

import re
from collections.abc import MutableMapping
from typing import Any

from convtool.calibration import Private
from convtool.files import exif
from convtool.terms import Pair

# Each pair of EXIF tags gives a height and a width, or a resolution across and down.
IMAGE_SIZE_TAGS = (257, 256)
PIXEL_SIZE_TAGS = (40963, 40962)
RESOLUTION_TAGS = (exif.X_RESOLUTION, exif.Y_RESOLUTION)
FOCAL_PLANE_RESOLUTION_TAGS = (41486, 41487)
# A maker's note may hold a preview of the picture, and its offsets break when it is moved.
MAKER_NOTE_TAG = 37500
# These tags point to strips, sub-images and thumbnails, which are not copied.
IMAGE_POINTER_TAGS = (273, 279, 330, 513, 514)

XMP_RESOLUTIONS = [
    (b"tiff:XResolution", b"tiff:YResolution"),
    (b"exif:FocalPlaneXResolution", b"exif:FocalPlaneYResolution"),
]
XMP_THUMBNAILS = re.compile(rb"<(xmp|xap):Thumbnails>.*</\1:Thumbnails>", re.DOTALL)
# Phones keep the unedited picture, or its depth map, in these.
XMP_PICTURES = re.compile(rb"""(GImage|GDepth):(Data|Confidence)=(["']).*?\3""", re.DOTALL)


def for_output(private: Private, size: Pair) -> Private:
    """Return the metadata for an upright picture of this height and width.

    Thumbnails are dropped, since they show the picture as it was.
    """
    is_transposed = exif.orientation_in(private.exif) in exif.TRANSPOSING
    return private._replace(
        exif=_upright_exif(private.exif, size, is_transposed) if private.exif else b"",
        xmp=_upright_xmp(private.xmp, size, is_transposed),
    )


def _upright_exif(block: bytes, size: Pair, is_transposed: bool) -> bytes:
    main = exif.parse_with_pillow(block)
    main.pop(exif.ORIENTATION, None)
    shooting = main.get_ifd(exif.EXIF_IFD) if exif.EXIF_IFD in main else {}
    for directory, size_tags, resolution_tags in [
        (main, IMAGE_SIZE_TAGS, RESOLUTION_TAGS),
        (shooting, PIXEL_SIZE_TAGS, FOCAL_PLANE_RESOLUTION_TAGS),
    ]:
        directory.update({tag: side for tag, side in zip(size_tags, size, strict=True) if tag in directory})
        for tag in (MAKER_NOTE_TAG, *IMAGE_POINTER_TAGS):
            directory.pop(tag, None)
        if is_transposed:
            _swap_values(directory, *resolution_tags)
    return main.tobytes().removeprefix(exif.EXIF_HEADER)


def _swap_values(directory: MutableMapping[int, Any], x_tag: int, y_tag: int) -> None:
    if x_tag in directory and y_tag in directory:
        directory[x_tag], directory[y_tag] = directory[y_tag], directory[x_tag]


def _upright_xmp(xmp: bytes, size: Pair, is_transposed: bool) -> bytes:
    height, width = (b"%d" % side for side in size)
    changes = {
        b"tiff:Orientation": b"1",
        b"tiff:ImageWidth": width,
        b"tiff:ImageLength": height,
        b"exif:PixelXDimension": width,
        b"exif:PixelYDimension": height,
    }
    if is_transposed:
        for x_name, y_name in XMP_RESOLUTIONS:
            x_match = _xmp_property(x_name).search(xmp)
            y_match = _xmp_property(y_name).search(xmp)
            if x_match and y_match:
                changes |= {x_name: y_match["value"], y_name: x_match["value"]}
    for name, value in changes.items():
        xmp = _xmp_property(name).sub(rb"\g<start>" + value, xmp)
    return XMP_PICTURES.sub(b"", XMP_THUMBNAILS.sub(b"", xmp))


def _xmp_property(name: bytes) -> re.Pattern[bytes]:
    """Match a number or a fraction, whether it is written as an attribute or as an element."""
    return re.compile(rb"""(?P<start>(?<!/)%s(?:=["']|>))(?P<value>[\d./]+)""" % name)
