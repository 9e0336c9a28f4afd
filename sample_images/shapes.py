"""Make data to train on: python sample_images/shapes.py FOLDER

It writes noisy crosses, rings and squares to train/ and test/, and a mosaic of two textures with its strokes.
"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image

SIDE = 24
rng = np.random.default_rng(0)
folder = Path(sys.argv[1])


def shape(name):
    """At a random place, size and angle."""
    row, column = np.indices((SIDE, SIDE)) - rng.uniform(9, 14, (2, 1, 1))
    turned, radius = (row + 1j * column) * np.exp(1j * rng.uniform(0, np.pi)), rng.uniform(4, 7)
    near, far = np.sort(np.abs([turned.real, turned.imag]), 0)
    from_line = {
        "cross": np.maximum(near, far - radius),
        "ring": abs(turned) - radius,
        "square": far - radius,
    }
    ink = np.exp(-(from_line[name] ** 2))
    return Image.fromarray(np.uint8((50 + 160 * ink + rng.normal(0, 20, ink.shape)).clip(0, 255)))


for part, count in {"train": 400, "test": 100}.items():
    for name in ("cross", "ring", "square"):
        (folder / part / name).mkdir(parents=True, exist_ok=True)
        for number in range(count):
            shape(name).save(folder / part / name / f"{number:03}.png")

brick, fur = (
    np.asarray(Image.open(Path(__file__).with_name(name)).convert("L"))[:256, :256]
    for name in ("brick.png", "chelsea.png")
)
strokes = np.zeros((256, 512, 3), np.uint8)
strokes[126:130, 20:236], strokes[126:130, 276:492] = (255, 0, 0), (0, 255, 0)
Image.fromarray(np.hstack([brick, fur])).save(folder / "mosaic.png")
Image.fromarray(strokes).save(folder / "strokes.png")
