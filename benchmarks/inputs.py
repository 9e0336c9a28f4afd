"""Benchmark inputs, made from the sample photos at their own resolution so that the detail is real."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

SAMPLES = Path(__file__).parent.parent / "sample_images"
PATCH = 256


def mosaic(size, seed=0):
    rng = np.random.default_rng(seed)
    photos = [np.asarray(Image.open(SAMPLES / name)) for name in ("chelsea.png", "coffee.jpg")]

    def patch():
        photo = photos[rng.integers(2)]
        top, left = (rng.integers(side - PATCH) for side in photo.shape[:2])
        return np.rot90(photo[top : top + PATCH, left : left + PATCH], rng.integers(4))

    rows, columns = (-(-side // PATCH) for side in size)
    return np.vstack([np.hstack([patch() for _ in range(columns)]) for _ in range(rows)])[
        : size[0], : size[1]
    ]


def photo(path, size, seed=0, orientation=1):
    """A JPEG with an EXIF block, as a camera writes one."""
    if not path.exists():
        exif = Image.Exif()
        exif[0x0112] = orientation
        Image.fromarray(mosaic(size, seed)).save(path, quality=90, exif=exif)
    return path


def photos(folder, count, size):
    folder.mkdir(exist_ok=True)
    for index in range(count):
        photo(folder / f"{index:05}.jpg", size, index)
    return folder


def digits(folder, count):
    """White on black, 28x28, each with its own slant, size and place."""
    if not folder.exists():
        folder.mkdir()
        rng = np.random.default_rng(0)
        for index in range(count):
            image = Image.new("L", (28, 28))
            font = ImageFont.load_default(int(rng.integers(20, 28)))
            ImageDraw.Draw(image).text(tuple(14 + rng.uniform(-2, 2, 2)), str(index % 10), 255, font, "mm")
            image.rotate(rng.uniform(-15, 15), Image.Resampling.BILINEAR).save(folder / f"{index:05}.png")
    return folder
