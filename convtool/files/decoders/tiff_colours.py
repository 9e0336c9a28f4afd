"""TIFF's colour models, as grey or RGB."""

from collections.abc import Callable
from typing import Any

import numpy as np
from tifffile import PHOTOMETRIC

D50_WHITE = np.array([0.9642, 1, 0.8249], np.float32)
SRGB_FROM_XYZ_D50 = np.array(
    [
        [3.1338561, -1.6168667, -0.4906146],
        [-0.9787684, 1.9161415, 0.0334540],
        [0.0719453, -0.2289914, 1.4052427],
    ],
    np.float32,
)

Converted = tuple[np.ndarray, float]  # (H, W, S) samples, and their full scale


def _unchanged(page: Any, samples: np.ndarray, full_scale: float) -> Converted:
    return samples, full_scale


def _inverted(page: Any, samples: np.ndarray, full_scale: float) -> Converted:
    if samples.dtype.kind == "u":
        return samples ^ samples.dtype.type(2**page.bitspersample - 1), full_scale
    return 1 - samples if samples.dtype.kind == "f" else ~samples, full_scale


def _from_palette(page: Any, samples: np.ndarray, full_scale: float) -> Converted:
    # As libtiff reads it: the high byte, unless the writer put 8-bit colours in the 16-bit table.
    table = page.colormap.T >> (8 if page.colormap.max() > 255 else 0)
    return table.astype(np.uint8)[samples[..., 0].astype(np.uint16)], 255


def _from_cmyk(page: Any, samples: np.ndarray, full_scale: float) -> Converted:
    unprinted = 1 - samples / np.float32(full_scale)
    return _at_depth_of(samples, unprinted[..., :3] * unprinted[..., 3:])


def _from_lab(page: Any, samples: np.ndarray, full_scale: float) -> Converted:
    lightness = (samples[..., :1] * np.float32(100 / full_scale) + 16) / 116
    opponents = samples[..., 1:].astype(f"i{samples.itemsize}") / np.float32(256 ** (samples.itemsize - 1))
    roots = lightness + opponents @ np.array([[1 / 500, 0, 0], [0, 0, -1 / 200]], np.float32)
    xyz = np.where(roots > 6 / 29, roots**3, 3 * (6 / 29) ** 2 * (roots - 4 / 29)) * D50_WHITE
    linear = (xyz @ SRGB_FROM_XYZ_D50.T).clip(0, 1)
    return _at_depth_of(
        samples, np.where(linear > 0.0031308, 1.055 * linear ** (1 / 2.4) - 0.055, 12.92 * linear)
    )


def _at_depth_of(samples: np.ndarray, rgb: np.ndarray) -> Converted:
    if samples.dtype not in (np.uint8, np.uint16):
        return rgb, 1
    top = np.iinfo(samples.dtype).max
    return np.rint(rgb * top).astype(samples.dtype), top


COLOUR_MODELS: dict[int, tuple[int, Callable[[Any, np.ndarray, float], Converted]]] = {
    PHOTOMETRIC.MINISBLACK: (1, _unchanged),
    PHOTOMETRIC.MINISWHITE: (1, _inverted),
    PHOTOMETRIC.PALETTE: (1, _from_palette),
    PHOTOMETRIC.RGB: (3, _unchanged),
    PHOTOMETRIC.YCBCR: (3, _unchanged),  # inside JPEG, whose decoder gives RGB
    PHOTOMETRIC.CIELAB: (3, _from_lab),
    PHOTOMETRIC.SEPARATED: (4, _from_cmyk),
}
"""The number of samples that each model takes, and its conversion."""
