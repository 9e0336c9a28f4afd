"""What `--keep-metadata` writes: the input's EXIF and XMP, made true of the picture that comes out."""

import re

from convtool.calibration import Private
from convtool.files import exif
from convtool.terms import Pair

IMAGE_WIDTH, IMAGE_HEIGHT, PIXEL_WIDTH, PIXEL_HEIGHT = 256, 257, 40962, 40963
FOCAL_PLANE_RESOLUTIONS = (41486, 41487)
XMP_RESOLUTIONS = [
    (b"tiff:XResolution", b"tiff:YResolution"),
    (b"exif:FocalPlaneXResolution", b"exif:FocalPlaneYResolution"),
]
XMP_THUMBNAILS = re.compile(rb"<(xmp|xap):Thumbnails>.*</\1:Thumbnails>", re.DOTALL)
# Phones keep the unedited picture, or its depth map, in these.
XMP_PICTURES = re.compile(rb"""(GImage|GDepth):(Data|Confidence)=(["']).*?\3""", re.DOTALL)
# A maker's note may hold a preview of the picture, and its offsets break when it is moved. The other tags
# point to pictures that are not copied.
LEFT_OUT = (37500, 273, 279, 330, 513, 514)


def for_output(private: Private, size: Pair) -> Private:
    """Describe an upright picture of this size. Thumbnails are dropped, since they show the picture as it
    was."""
    is_turned = exif.orientation_in(private.exif) in exif.TRANSPOSING
    return private._replace(
        exif=_upright_exif(private.exif, size, is_turned) if private.exif else b"",
        xmp=_upright_xmp(private.xmp, size, is_turned),
    )


def _upright_exif(block: bytes, size: Pair, is_turned: bool) -> bytes:
    main = exif.parsed(block)
    main.pop(exif.ORIENTATION, None)
    shooting = main.get_ifd(exif.SHOOTING) if exif.SHOOTING in main else {}
    for directory, sides, resolutions in [
        (main, (IMAGE_HEIGHT, IMAGE_WIDTH), (exif.X_RESOLUTION, exif.Y_RESOLUTION)),
        (shooting, (PIXEL_HEIGHT, PIXEL_WIDTH), FOCAL_PLANE_RESOLUTIONS),
    ]:
        directory.update({tag: side for tag, side in zip(sides, size, strict=True) if tag in directory})
        for tag in LEFT_OUT:
            directory.pop(tag, None)
        across, down = resolutions
        if is_turned and across in directory and down in directory:
            directory[across], directory[down] = directory[down], directory[across]
    return main.tobytes().removeprefix(exif.EXIF_HEADER)


def _upright_xmp(xmp: bytes, size: Pair, is_turned: bool) -> bytes:
    height, width = (b"%d" % side for side in size)
    changes = {b"tiff:Orientation": b"1", b"tiff:ImageWidth": width, b"tiff:ImageLength": height}
    changes |= {b"exif:PixelXDimension": width, b"exif:PixelYDimension": height}
    for names in XMP_RESOLUTIONS if is_turned else ():
        across, down = (_xmp_property(name).search(xmp) for name in names)
        if across and down:
            changes |= {names[0]: down[2], names[1]: across[2]}
    for name, value in changes.items():
        xmp = _xmp_property(name).sub(rb"\g<1>" + value, xmp)
    return XMP_PICTURES.sub(b"", XMP_THUMBNAILS.sub(b"", xmp))


def _xmp_property(name: bytes) -> re.Pattern[bytes]:
    """Match a number or a fraction, whether it is written as an attribute or as an element."""
    return re.compile(rb"""((?<!/)%s(?:=["']|>))([\d./]+)""" % name)
