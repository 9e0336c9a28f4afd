"""Draw the sample stack and the sample terrain. Needs rasterio."""

from pathlib import Path

import numpy as np
import rasterio
import tifffile
from scipy import ndimage

SAMPLES = Path(__file__).parent.parent / "sample_images"
rng = np.random.default_rng(1)

z, y, x = np.mgrid[:3, :128, :128]
centres = rng.uniform([0, 8, 8], [2, 120, 120], (14, 3))
distance = np.min([np.hypot(np.hypot(y - cy, x - cx), 3 * (z - cz)) for cz, cy, cx in centres], 0)
nuclei, membranes = 1 / (1 + np.exp(distance - 7)), np.exp(-((distance - 11) ** 2) / 4)
counts = 40 * rng.poisson(6 + 24 * np.stack([nuclei, membranes], 1))
counts[rng.random(counts.shape) < 0.002] = 4095
metadata = {"axes": "ZCYX", "unit": "um", "spacing": 1.5, "Labels": ["nuclei", "membranes"] * 3}
tifffile.imwrite(
    SAMPLES / "cells.tif",
    counts.astype(np.uint16),
    imagej=True,
    resolution=(2, 2),
    metadata=metadata,
    compression="zlib",
)

height = sum(
    ndimage.gaussian_filter(rng.normal(size=(128, 128)), sigma) * sigma**2 for sigma in (1, 2, 4, 8, 16)
)
height = np.round(800 + 25 * height, 1).astype(np.float32)
height[height < np.percentile(height, 6)] = -9999
place = {
    "crs": "EPSG:32633",
    "transform": rasterio.Affine(30, 0, 500_000, 0, -30, 5_200_000),
    "nodata": -9999,
}
with rasterio.open(
    SAMPLES / "terrain.tif", "w", "GTiff", 128, 128, 1, dtype="float32", compress="deflate", **place
) as file:
    file.write(height, 1)

# Most published elevation models are whole metres in int16.
metres = np.where(height == -9999, -32768, np.rint(height)).astype(np.int16)
place["nodata"] = -32768
with rasterio.open(
    SAMPLES / "heights.tif", "w", "GTiff", 128, 128, 1, dtype="int16", compress="deflate", **place
) as file:
    file.write(metres, 1)
    file.units = ["m"]
