"""Carry a picture's colour space into the output's format, which may have another way to state it."""

import struct
from typing import Any

import numpy as np

from convtool.calibration import Calibration, Items
from convtool.errors import ConvtoolError
from convtool.files import exif

D65 = (0.3127, 0.329)
SRGB = (*D65, 0.64, 0.33, 0.3, 0.6, 0.15, 0.06)
UNSPECIFIED, SRGB_PRIMARIES, SRGB_CURVE = 2, 1, 13
CHROMATICITIES = {
    SRGB_PRIMARIES: SRGB,
    5: (*D65, 0.64, 0.33, 0.29, 0.6, 0.15, 0.06),  # PAL
    6: (*D65, 0.63, 0.34, 0.31, 0.595, 0.155, 0.07),  # NTSC
    9: (*D65, 0.708, 0.292, 0.17, 0.797, 0.131, 0.046),  # BT.2020
    11: (0.314, 0.351, 0.68, 0.32, 0.265, 0.69, 0.15, 0.06),  # DCI-P3
    12: (*D65, 0.68, 0.32, 0.265, 0.69, 0.15, 0.06),  # Display P3
}
"""The x and y of white, red, green and blue, by the codes of ITU-T H.273 that PNG, HEIC and AVIF use."""
# None stands for the curve of sRGB, which viewers also use for still pictures that name a curve of video.
GAMMAS = {SRGB_CURVE: None, 1: None, 6: None, 14: None, 15: None, 4: 2.2, 5: 2.8, 8: 1.0}


def chunks_for_codes(primaries: int, curve: int) -> Items:
    """Give the PNG chunk for the colour space of a HEIC or an AVIF. sRGB needs none."""
    primaries = SRGB_PRIMARIES if primaries == UNSPECIFIED else primaries
    curve = SRGB_CURVE if curve == UNSPECIFIED else curve
    if primaries == SRGB_PRIMARIES and curve in GAMMAS and GAMMAS[curve] is None:
        return ()
    return ((b"cICP", bytes([primaries, curve, 0, 1])),)  # The last two say RGB, over the full range.


def profile_for(calibration: Calibration, kind: str, is_grey: bool) -> bytes:
    """Give the ICC profile to write in the format `kind`: the input's own, or one made from what it
    states."""
    # A CMYK or Lab profile no longer describes the pixels, which have been converted to sRGB.
    if calibration.profile[16:20] == (b"GRAY" if is_grey else b"RGB "):
        return calibration.profile
    if exif.says_adobe_rgb(calibration.private.exif) and not is_grey:
        return _built_profile("adobergb")
    if kind in ("png", "npy"):
        return b""  # A PNG keeps the chunks themselves.
    chromaticities, gamma = _stated_by(dict(calibration.colour_chunks))
    if gamma is None and (is_grey or np.allclose(chromaticities, SRGB, atol=1e-3)):
        return b""
    white, *primaries = ([x, y, 1] for x, y in np.reshape(chromaticities, (4, 2)).tolist())
    curve = {"gamma": gamma} if gamma else {"transferfunction": _srgb_curve()}
    if is_grey:
        return _built_profile("gray", whitepoint=white, **curve)
    return _built_profile("rgb", whitepoint=white, primaries=np.ravel(primaries).tolist(), **curve)


def _stated_by(chunks: dict[bytes, bytes]) -> tuple[tuple[float, ...], float | None]:
    """Read the chromaticities and the gamma from a PNG's chunks, in the order in which they prevail."""
    if b"cICP" in chunks:
        primaries, curve = chunks[b"cICP"][:2]
        if primaries not in CHROMATICITIES or curve not in GAMMAS:
            raise ConvtoolError("only PNG can hold its colour space, which is HDR or a rare one; write .png")
        return CHROMATICITIES[primaries], GAMMAS[curve]
    if b"sRGB" in chunks:
        return SRGB, None
    stated = chunks.get(b"cHRM", b"")
    chromaticities = tuple(each / 1e5 for each in struct.unpack(">8I", stated)) if len(stated) == 32 else SRGB
    exponent = int.from_bytes(chunks.get(b"gAMA", b"")) / 1e5
    # Writers give a gamma of 2.2 to mean sRGB.
    return chromaticities, 1 / exponent if exponent and abs(1 / exponent - 2.2) > 0.03 else None


def _srgb_curve() -> np.ndarray:
    levels = np.linspace(0, 1, 256)
    light = np.where(levels > 0.04045, ((levels + 0.055) / 1.055) ** 2.4, levels / 12.92)
    return np.asarray(np.rint(light * 65535), np.uint16)


def _built_profile(name: str, **settings: Any) -> bytes:
    from imagecodecs import cms_profile

    profile = cms_profile(name, **settings)
    # The header holds the time, which is set to a fixed one so that a rerun writes the same bytes.
    return profile[:24] + struct.pack(">6H", 2000, 1, 1, 0, 0, 0) + profile[36:]
