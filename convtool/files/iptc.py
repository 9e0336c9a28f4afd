"""Wrap and unwrap IPTC captions and credits for JPEG and PNG. A TIFF holds them bare, in a tag."""

import struct

PHOTOSHOP_HEADER = b"Photoshop 3.0\0"
PNG_KEY = "Raw profile type iptc"

# A Photoshop resource is a signature, an id of 2 bytes, a name, a length of 4 bytes, and its content.
RESOURCE_SIGNATURE = b"8BIM"
IPTC_RESOURCE = RESOURCE_SIGNATURE + b"\x04\x04"
NAME_OFFSET = 6
SHORTEST_RESOURCE = 12


def from_photoshop(resources: bytes) -> bytes:
    """Take IPTC out of Photoshop's resources. The others are left, since they include a thumbnail."""
    offset = 0
    while resources.startswith(RESOURCE_SIGNATURE, offset) and offset + SHORTEST_RESOURCE <= len(resources):
        name_length = resources[offset + NAME_OFFSET]
        length_offset = offset + NAME_OFFSET + _padded_to_even(1 + name_length)
        content_offset = length_offset + 4
        length = int.from_bytes(resources[length_offset:content_offset])
        if resources.startswith(IPTC_RESOURCE, offset):
            return resources[content_offset : content_offset + length]
        offset = content_offset + _padded_to_even(length)
    return b""


def to_photoshop(iptc: bytes) -> bytes:
    """Wrap IPTC as a Photoshop resource with an empty name."""
    return IPTC_RESOURCE + struct.pack(">xxI", len(iptc)) + iptc.ljust(_padded_to_even(len(iptc)), b"\0")


def to_png_text(iptc: bytes) -> str:
    """Wrap IPTC as ImageMagick and ExifTool do: in hexadecimal, under three lines of heading."""
    resources = to_photoshop(iptc)
    return f"\niptc\n{len(resources):8}\n{resources.hex()}\n"


def _padded_to_even(length: int) -> int:
    return length + length % 2
