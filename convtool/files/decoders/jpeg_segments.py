"""A JPEG's segments, and a check of its scans that works with a decoder that reports no damage."""

import re
from collections.abc import Callable, Iterator
from itertools import count, pairwise, product
from typing import NamedTuple

import numpy as np

from convtool.files.decoders.damage import NOISE

SCAN, END, FIRST_RESTART = 0xDA, 0xD9, 0xD0
FRAME_HEADERS = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
PROGRESSIVE = (0xC2, 0xCA)
ARITHMETIC = frozenset(marker for marker in FRAME_HEADERS if marker > 0xC8)
MARKER = re.compile(rb"\xff([^\x00\x01\xd0-\xd8\xff])")
RESTART = re.compile(rb"(?<!\xff)\xff++([\xd0-\xd7])")
MOST_STRAY_BYTES, MOST_SCANS = 64, 16


class Segment(NamedTuple):
    marker: int
    at: int
    start: int  # of its content
    stop: int


def segments(content: bytes) -> Iterator[Segment]:
    """Up to the end marker. Coded pixels and stray bytes lie between them."""
    at = 2
    while found := MARKER.search(content, at):
        marker, start = found[1][0], found.end()
        if marker == END:
            yield Segment(END, found.start(), start, start)
            return
        at = start + max(2, int.from_bytes(content[start : start + 2]))
        yield Segment(marker, found.start(), start + 2, at)
    raise ValueError("it has no end marker")


def check_progression(content: bytes, samples: int) -> None:
    """A progressive file that lost its last scans is still valid JPEG, but of a coarser picture."""
    bits_to_come: dict[tuple[int, int], int] = {}  # by component and coefficient
    for part in segments(content):
        if part.marker == SCAN:
            *components, first, last, bits = content[part.start + 1 : part.stop]
            bits_to_come |= dict.fromkeys(product(components[:8:2], range(first, last + 1)), bits & 15)
    detailed = {component for component, coefficient in bits_to_come if coefficient}
    if len(detailed) < samples or any(bits_to_come.values()):
        raise ValueError("its last scans are missing")


def decode_whole(content: bytes, decode: Callable[[bytes], np.ndarray]) -> np.ndarray:
    """The pixels, if each scan holds what they need, and little else.

    A decoder that runs out of data would read on into noise put after it, and give another picture.
    One that lost its place and finished early would not miss a scan's last bytes.
    """
    parts = list(segments(content))
    scans = [(part.stop, after.at) for part, after in pairwise(parts) if part.marker == SCAN]
    pixels = decode(content)
    if any(part.marker in ARITHMETIC for part in parts):
        return pixels  # that coding reads past its data by design
    pieces, done = [], 0
    for start, stop in scans:
        pieces += [content[done:start], _with_noise(content[start:stop].rstrip(b"\xff"))]
        done = stop
    if not np.array_equal(decode(b"".join([*pieces, content[done:]])), pixels):
        raise ValueError("its data ends before its pixels do")
    for start, stop in scans[:MOST_SCANS]:
        unpadded = content[start:stop].rstrip(b"\xff").rstrip(content[stop - 1 : stop])
        if len(unpadded) > MOST_STRAY_BYTES:
            shortened = (
                content[:start] + unpadded[:-MOST_STRAY_BYTES].rstrip(b"\xff") + NOISE + content[stop:]
            )
            if np.array_equal(decode(shortened), pixels):
                raise ValueError("its pixels end well before its data does")
    return pixels


def _with_noise(scan: bytes) -> bytes:
    """After each restart interval, and as one interval more."""
    numbers = count()

    def next_marker(found: re.Match[bytes] | None = None) -> bytes:
        marker = FIRST_RESTART + next(numbers) % 8
        if found and found[1][0] != marker:
            raise ValueError("a run of its blocks is lost")
        return NOISE + bytes([0xFF, marker])

    return RESTART.sub(next_marker, scan) + next_marker() + NOISE
