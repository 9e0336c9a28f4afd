"""Convert (H, W, S) samples from other colour models to grey or RGB, at their own depth."""

from collections.abc import Callable

import numpy as np

from convtool.terms import LUMA

STRIP_PIXELS = 1 << 16
UINT16_MAX = 65535
PROFILE_COLOUR_SPACE = slice(16, 20)  # These bytes of an ICC profile name the colour space that it is for.
D50_WHITE = np.array([0.9642, 1, 0.8249], np.float32)
SRGB_FROM_XYZ_D50 = np.array(
    [
        [3.1338561, -1.6168667, -0.4906146],
        [-0.9787684, 1.9161415, 0.0334540],
        [0.0719453, -0.2289914, 1.4052427],
    ],
    np.float32,
)


def inverted(samples: np.ndarray, full_scale: float) -> np.ndarray:
    """Swap black and white, in an array of any shape."""
    if samples.dtype.kind == "u":
        white = min(int(full_scale), np.iinfo(samples.dtype).max)
        return np.asarray(samples ^ samples.dtype.type(white))
    if samples.dtype.kind == "f":
        return np.asarray(1 - samples)
    return ~samples


def palette_colours(colormap: np.ndarray) -> np.ndarray:
    """Turn TIFF's uint16 table of shape (3, levels) into uint8 of shape (levels, 3)."""
    # As libtiff does, take the high byte, unless the writer put 8-bit colours in the 16-bit table.
    shift = 8 if colormap.max() > 255 else 0
    return np.asarray(colormap.T >> shift, np.uint8)


def from_cmyk(inks: np.ndarray, full_scale: float, profile: bytes = b"") -> np.ndarray:
    """Convert (H, W, 4) inks to (H, W, 3) sRGB by their ICC profile, or without one as if they were ideal."""
    if profile[PROFILE_COLOUR_SPACE] == b"CMYK":
        return _from_cmyk_by_profile(inks, full_scale, profile)

    def convert(strip: np.ndarray) -> np.ndarray:
        unprinted = 1 - strip / np.float32(full_scale)
        return np.asarray(unprinted[..., :3] * unprinted[..., 3:])

    return _convert_in_strips(convert, inks, full_scale)


def _from_cmyk_by_profile(inks: np.ndarray, full_scale: float, profile: bytes) -> np.ndarray:
    import imagecodecs

    def transform(values: np.ndarray) -> np.ndarray:
        srgb = imagecodecs.cms_profile("srgb")
        try:
            return imagecodecs.cms_transform(values, profile, srgb, colorspace="cmyk", outcolorspace="rgb")
        except imagecodecs.CmsError as error:
            raise ValueError("its CMYK profile cannot be read") from error

    is_uint8_or_uint16 = inks.dtype.char in "BH"
    if is_uint8_or_uint16 and full_scale == np.iinfo(inks.dtype).max:
        return transform(np.ascontiguousarray(inks))
    # Inks of any other depth go through 16 bits.
    to_16_bits = np.float32(UINT16_MAX / full_scale)
    rgb_16 = transform(np.rint(inks * to_16_bits).clip(0, UINT16_MAX).astype(np.uint16))
    rgb = rgb_16 * np.float32(full_scale / UINT16_MAX)
    return np.asarray(rgb if inks.dtype.kind == "f" else np.rint(rgb), inks.dtype)


def from_lab(samples: np.ndarray, full_scale: float) -> np.ndarray:
    """Convert (H, W, 3) CIELAB, as TIFF stores it, to (H, W, 3) sRGB."""

    def convert(strip: np.ndarray) -> np.ndarray:
        lightness = strip[..., :1] * np.float32(100 / full_scale)
        # The samples of a* and b* are signed, and any bytes after the first are a fraction.
        a_and_b = strip[..., 1:].astype(f"i{strip.itemsize}") / np.float32(256 ** (strip.itemsize - 1))
        return _xyz_to_srgb(_lab_to_xyz(lightness, a_and_b))

    return _convert_in_strips(convert, samples, full_scale)


def _lab_to_xyz(lightness: np.ndarray, a_and_b: np.ndarray) -> np.ndarray:
    """Invert CIELAB. The numbers are those of its definition."""
    cube_roots = (lightness + 16) / 116 + a_and_b @ np.array([[1 / 500, 0, 0], [0, 0, -1 / 200]], np.float32)
    knee = 6 / 29  # Below this, the curve is a straight line.
    relative = np.where(cube_roots > knee, cube_roots**3, 3 * knee**2 * (cube_roots - 4 / 29))
    return np.asarray(relative * D50_WHITE)


def _xyz_to_srgb(xyz: np.ndarray) -> np.ndarray:
    """Apply sRGB's primaries and transfer curve. The numbers are those of its definition."""
    linear = (xyz @ SRGB_FROM_XYZ_D50.T).clip(0, 1)
    return np.asarray(np.where(linear > 0.0031308, 1.055 * linear ** (1 / 2.4) - 0.055, 12.92 * linear))


def from_ycbcr(
    samples: np.ndarray, full_scale: float, levels: np.ndarray | None, luma_weights: np.ndarray | None
) -> np.ndarray:
    """Convert (H, W, 3) YCbCr to (H, W, 3) RGB.

    `levels` are six numbers: the zero and the top of Y, of Cb and of Cr. `luma_weights` are the weights of R,
    G and B in Y. None gives the usual values.
    """
    middle = (full_scale + 1) / 2
    full_range = [0, full_scale, middle, full_scale, middle, full_scale]
    zero, top = np.reshape(full_range if levels is None else levels, (3, 2)).T
    gain = np.array([full_scale, middle - 1, middle - 1]) / full_scale / (top - zero)

    y_from_rgb = np.array(LUMA if luma_weights is None else luma_weights)
    cb_from_rgb = ([0, 0, 1] - y_from_rgb) / (2 - 2 * y_from_rgb[2])
    cr_from_rgb = ([1, 0, 0] - y_from_rgb) / (2 - 2 * y_from_rgb[0])
    to_rgb = np.linalg.inv([y_from_rgb, cb_from_rgb, cr_from_rgb]).T

    def convert(strip: np.ndarray) -> np.ndarray:
        return np.asarray(((strip - zero) * gain @ to_rgb).clip(0, 1))

    return _convert_in_strips(convert, samples, full_scale)


def _convert_in_strips(
    convert: Callable[[np.ndarray], np.ndarray], samples: np.ndarray, full_scale: float
) -> np.ndarray:
    """Apply `convert`, which gives RGB from 0 to 1, and put its result on the scale of the samples.

    It gets a few rows at a time, since its floats take many times the memory of the samples.
    """
    height, width = samples.shape[:2]
    keeps_type = samples.dtype in (np.uint8, np.uint16)
    rgb = np.empty((height, width, 3), samples.dtype if keeps_type else np.float32)
    rows = max(1, STRIP_PIXELS // width)
    for top in range(0, height, rows):
        strip = convert(samples[top : top + rows]) * full_scale
        rgb[top : top + rows] = np.rint(strip) if keeps_type else strip
    return rgb
