"""IPTC captions and credits, as JPEG and PNG wrap them. A TIFF holds them bare, in a tag."""

import struct

PHOTOSHOP_HEADER = b"Photoshop 3.0\0"
IPTC_RESOURCE = b"8BIM\x04\x04"
PNG_KEY = "Raw profile type iptc"


def from_photoshop(resources: bytes) -> bytes:
    """Take IPTC out of Photoshop's resources. The others are left, since they include a thumbnail."""
    at = 0
    while resources.startswith(b"8BIM", at) and at + 12 <= len(resources):
        length_at = (
            at + 6 + (resources[at + 6] // 2 + 1) * 2
        )  # The name before it is padded to an even length.
        length = int.from_bytes(resources[length_at : length_at + 4])
        if resources.startswith(IPTC_RESOURCE, at):
            return resources[length_at + 4 :][:length]
        at = length_at + 4 + length + length % 2
    return b""


def to_photoshop(iptc: bytes) -> bytes:
    return IPTC_RESOURCE + struct.pack(">xxI", len(iptc)) + iptc + bytes(len(iptc) % 2)


def to_png_text(iptc: bytes) -> str:
    """Write it as ImageMagick and ExifTool do: in hexadecimal, under three lines of heading."""
    resources = to_photoshop(iptc)
    return f"\niptc\n{len(resources):8}\n{resources.hex()}\n"
