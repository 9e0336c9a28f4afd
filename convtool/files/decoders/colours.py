"""Other colour models as RGB, on (H, W, S) samples and at their own depth."""

from collections.abc import Callable

import numpy as np

from convtool.terms import LUMA

BAND_PIXELS = 1 << 16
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
    """Swap black and white."""
    if samples.dtype.kind == "u":
        return np.asarray(samples ^ samples.dtype.type(min(int(full_scale), np.iinfo(samples.dtype).max)))
    return 1 - samples if samples.dtype.kind == "f" else ~samples


def palette_colours(colormap: np.ndarray) -> np.ndarray:
    """Turn TIFF's uint16 table of (3, levels) into uint8 of (levels, 3)."""
    # As libtiff does, take the high byte, unless the writer put 8-bit colours in the 16-bit table.
    return np.asarray(colormap.T >> (8 if colormap.max() > 255 else 0), np.uint8)


def from_cmyk(samples: np.ndarray, full_scale: float, profile: bytes = b"") -> np.ndarray:
    """Convert inks to sRGB by their ICC profile, or without one as if they were ideal."""
    if profile[16:20] == b"CMYK":
        return _by_profile(samples, full_scale, profile)

    def convert(band: np.ndarray) -> np.ndarray:
        unprinted = 1 - band / np.float32(full_scale)
        return np.asarray(unprinted[..., :3] * unprinted[..., 3:])

    return _in_bands(convert, samples, full_scale)


def _by_profile(inks: np.ndarray, full_scale: float, profile: bytes) -> np.ndarray:
    import imagecodecs

    def transform(values: np.ndarray) -> np.ndarray:
        srgb = imagecodecs.cms_profile("srgb")
        try:
            return imagecodecs.cms_transform(values, profile, srgb, colorspace="cmyk", outcolorspace="rgb")
        except imagecodecs.CmsError as error:
            raise ValueError("its CMYK profile cannot be read") from error

    if inks.dtype.char in "BH" and full_scale == np.iinfo(inks.dtype).max:
        return transform(np.ascontiguousarray(inks))
    deep = transform(np.rint(inks * np.float32(65535 / full_scale)).clip(0, 65535).astype(np.uint16))
    rgb = deep * np.float32(full_scale / 65535)
    return np.asarray(rgb if inks.dtype.kind == "f" else np.rint(rgb), inks.dtype)


def from_lab(samples: np.ndarray, full_scale: float) -> np.ndarray:
    def convert(band: np.ndarray) -> np.ndarray:
        lightness = (band[..., :1] * np.float32(100 / full_scale) + 16) / 116
        opponents = band[..., 1:].astype(f"i{band.itemsize}") / np.float32(256 ** (band.itemsize - 1))
        roots = lightness + opponents @ np.array([[1 / 500, 0, 0], [0, 0, -1 / 200]], np.float32)
        xyz = np.where(roots > 6 / 29, roots**3, 3 * (6 / 29) ** 2 * (roots - 4 / 29)) * D50_WHITE
        linear = (xyz @ SRGB_FROM_XYZ_D50.T).clip(0, 1)
        return np.asarray(np.where(linear > 0.0031308, 1.055 * linear ** (1 / 2.4) - 0.055, 12.92 * linear))

    return _in_bands(convert, samples, full_scale)


def from_ycbcr(
    samples: np.ndarray, full_scale: float, levels: np.ndarray | None, weights: np.ndarray | None
) -> np.ndarray:
    """`levels` are the zero and the top of each sample; `weights` are those of R, G and B in Y."""
    middle = (full_scale + 1) / 2
    full_range = [0, full_scale, middle, full_scale, middle, full_scale]
    zero, top = np.reshape(full_range if levels is None else levels, (3, 2)).T
    gain = np.array([full_scale, middle - 1, middle - 1]) / full_scale / (top - zero)
    luma = np.array(LUMA if weights is None else weights)
    from_rgb = [luma, ([0, 0, 1] - luma) / (2 - 2 * luma[2]), ([1, 0, 0] - luma) / (2 - 2 * luma[0])]
    to_rgb = np.linalg.inv(from_rgb).T
    return _in_bands(lambda band: ((band - zero) * gain @ to_rgb).clip(0, 1), samples, full_scale)


def _in_bands(
    convert: Callable[[np.ndarray], np.ndarray], samples: np.ndarray, full_scale: float
) -> np.ndarray:
    """`convert` gives 0 to 1. A few rows at a time, since its floats take many times the memory."""
    rounds = samples.dtype in (np.uint8, np.uint16)
    rgb = np.empty((*samples.shape[:2], 3), samples.dtype if rounds else np.float32)
    rows = max(1, BAND_PIXELS // samples.shape[1])
    for top in range(0, len(samples), rows):
        band = convert(samples[top : top + rows]) * full_scale
        rgb[top : top + rows] = np.rint(band) if rounds else band
    return rgb
