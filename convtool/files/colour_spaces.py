"""Carry a picture's colour space into the output's format, which may have another way to state it."""

import struct
from typing import Any

import numpy as np

from convtool.calibration import Calibration, Items
from convtool.errors import ConvtoolError
from convtool.files import exif

D65 = (0.3127, 0.329)
SRGB = (*D65, 0.64, 0.33, 0.3, 0.6, 0.15, 0.06)

# PNG, HEIC and AVIF name primaries and transfer curves by the codes of ITU-T H.273.
UNSPECIFIED = 2
SRGB_PRIMARIES = 1
SRGB_CURVE = 13
RGB_MATRIX = 0
FULL_RANGE = 1
CHROMATICITIES = {
    SRGB_PRIMARIES: SRGB,
    5: (*D65, 0.64, 0.33, 0.29, 0.6, 0.15, 0.06),  # PAL
    6: (*D65, 0.63, 0.34, 0.31, 0.595, 0.155, 0.07),  # NTSC
    9: (*D65, 0.708, 0.292, 0.17, 0.797, 0.131, 0.046),  # BT.2020
    11: (0.314, 0.351, 0.68, 0.32, 0.265, 0.69, 0.15, 0.06),  # DCI-P3
    12: (*D65, 0.68, 0.32, 0.265, 0.69, 0.15, 0.06),  # Display P3
}
"""The x and y of white, red, green and blue, by the code of the primaries."""
# Viewers also use the curve of sRGB for still pictures that name a curve of video.
SRGB_LIKE_CURVES = (SRGB_CURVE, 1, 6, 14, 15)
GAMMA_OF_CURVE = {4: 2.2, 5: 2.8, 8: 1.0}

PNG_FIXED_POINT = 1e5  # PNG stores a fraction as an integer that is this many times as large.
PNG_CHROMATICITIES = struct.Struct(">8I")
# Writers give a gamma of about 2.2 to mean sRGB.
SRGB_GAMMA = 2.2
SRGB_GAMMA_TOLERANCE = 0.03

# These are fields of an ICC profile's header.
ICC_COLOUR_SPACE = slice(16, 20)
ICC_DATE = slice(24, 36)


def chunks_for_codes(primaries: int, curve: int) -> Items:
    """Return the PNG chunk for the colour space of a HEIC or an AVIF. sRGB needs none."""
    if primaries == UNSPECIFIED:
        primaries = SRGB_PRIMARIES
    if curve == UNSPECIFIED:
        curve = SRGB_CURVE
    if primaries == SRGB_PRIMARIES and curve in SRGB_LIKE_CURVES:
        return ()
    return ((b"cICP", bytes([primaries, curve, RGB_MATRIX, FULL_RANGE])),)


def profile_for(calibration: Calibration, kind: str, is_grey: bool) -> bytes:
    """Return the ICC profile to write in the format `kind`, which is empty if none is needed.

    It is the input's own profile, or else one that is built from the colour space that the input states.
    """
    # A CMYK or Lab profile does not describe the pixels, which have been converted to sRGB.
    if calibration.profile[ICC_COLOUR_SPACE] == (b"GRAY" if is_grey else b"RGB "):
        return calibration.profile
    if exif.says_adobe_rgb(calibration.private.exif) and not is_grey:
        return _build_profile("adobergb")
    if kind in ("png", "npy"):
        return b""  # A PNG keeps the chunks themselves.
    chromaticities, gamma = _read_colour_chunks(dict(calibration.colour_chunks))
    if gamma is None and (is_grey or np.allclose(chromaticities, SRGB, atol=1e-3)):
        return b""
    white, *primaries = ([x, y, 1] for x, y in np.reshape(chromaticities, (4, 2)).tolist())
    curve = {"gamma": gamma} if gamma else {"transferfunction": _srgb_curve()}
    if is_grey:
        return _build_profile("gray", whitepoint=white, **curve)
    return _build_profile("rgb", whitepoint=white, primaries=np.ravel(primaries).tolist(), **curve)


def _read_colour_chunks(chunks: dict[bytes, bytes]) -> tuple[tuple[float, ...], float | None]:
    """Return the chromaticities and the gamma, which is None for the curve of sRGB.

    A PNG's chunks are tried in the order in which they prevail.
    """
    if b"cICP" in chunks:
        primaries, curve = chunks[b"cICP"][:2]
        is_known_curve = curve in SRGB_LIKE_CURVES or curve in GAMMA_OF_CURVE
        if primaries not in CHROMATICITIES or not is_known_curve:
            raise ConvtoolError("only PNG can hold its colour space, which is HDR or a rare one; write .png")
        return CHROMATICITIES[primaries], GAMMA_OF_CURVE.get(curve)
    if b"sRGB" in chunks:
        return SRGB, None
    return _read_chromaticities(chunks.get(b"cHRM", b"")), _read_gamma(chunks.get(b"gAMA", b""))


def _read_chromaticities(chunk: bytes) -> tuple[float, ...]:
    if len(chunk) != PNG_CHROMATICITIES.size:
        return SRGB
    return tuple(number / PNG_FIXED_POINT for number in PNG_CHROMATICITIES.unpack(chunk))


def _read_gamma(chunk: bytes) -> float | None:
    exponent = int.from_bytes(chunk) / PNG_FIXED_POINT
    if not exponent:
        return None
    gamma = 1 / exponent
    return gamma if abs(gamma - SRGB_GAMMA) > SRGB_GAMMA_TOLERANCE else None


def _srgb_curve() -> np.ndarray:
    """Return the linear light of each 8-bit level of sRGB, as uint16 of shape (256,)."""
    levels = np.linspace(0, 1, 256)
    light = np.where(levels > 0.04045, ((levels + 0.055) / 1.055) ** 2.4, levels / 12.92)
    return np.asarray(np.rint(light * 65535), np.uint16)


def _build_profile(name: str, **settings: Any) -> bytes:
    from imagecodecs import cms_profile

    profile = cms_profile(name, **settings)
    # The header holds the time, which is set to a fixed one so that a rerun writes the same bytes.
    fixed_date = struct.pack(">6H", 2000, 1, 1, 0, 0, 0)
    return profile[: ICC_DATE.start] + fixed_date + profile[ICC_DATE.stop :]
