"""The pictures of docs/pictures.md and the README's first: the page's own commands, side by side."""

import os
import re
import subprocess
import tempfile
from contextlib import chdir
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

import convtool

DOCS = Path(__file__).resolve().parent
CUP, SLICE = np.s_[20:260, 170:410], 2


def photo(path, part=np.s_[:]):
    return np.asarray(Image.open(path))[part]


def plane(path, frame=0):
    return convtool.load(path, frame=frame)[0, 0]


def side_by_side(name, panels, cmap="gray", height=2.4):
    widths = [each.shape[1] / each.shape[0] for each in panels.values()]
    figure = Figure((height * sum(widths) + 0.3, height + 0.4), 100, layout="constrained")
    for axes, (title, pixels) in zip(
        figure.subplots(1, len(panels), width_ratios=widths), panels.items(), strict=True
    ):
        axes.imshow(pixels, cmap=cmap)
        axes.set_title(title, fontsize=11)
        axes.set_axis_off()
    figure.savefig(DOCS / "images" / name)


with tempfile.TemporaryDirectory() as folder, chdir(folder):
    os.symlink(DOCS.parent / "sample_images", "sample_images")
    blocks = re.findall(
        r"^```sh\n(.*?)^```", (DOCS / "pictures.md").read_text("utf-8"), re.MULTILINE | re.DOTALL
    )
    blocks.append("convtool filter sample_images/coffee.jpg -k sobel --mode same --border edge -o sobel.npy")
    subprocess.run(["bash", "-e", "-c", "".join(blocks)], check=True, stdout=subprocess.DEVNULL)
    names = {"photo": "sample_images/coffee.jpg", "gaussian:3": "soft.jpg", "unsharp:2": "sharp.jpg"}
    photos = {title: photo(path, CUP) for title, path in names.items()}
    others = {"median:5": photo("clean/coffee_apply.jpg", CUP), "magnitude": photo("edges.jpg", CUP)}
    side_by_side("apply.jpg", photos | others)
    across, down = (each[CUP].clip(-0.6, 0.6) for each in np.load("sobel.npy")[0])
    applied = {title if title == "photo" else f"apply -k {title}": each for title, each in photos.items()}
    side_by_side("front.jpg", applied | {"filter -k sobel-x": across, "filter -k sobel-y": down})
    names = {
        "slice": "sample_images/cells.tif",
        "median:3": "clean.tif",
        "Otsu mask": "mask.tif",
        "log:3": "blobs.tif",
    }
    side_by_side("stack.jpg", {title: plane(path, SLICE) for title, path in names.items()})
    names = {
        "height": "sample_images/heights.tif",
        "gaussian:2": "smooth.tif",
        "slope": "slope.tif",
        "roughness": "roughness.tif",
    }
    side_by_side("terrain.jpg", {title: plane(path) for title, path in names.items()}, "viridis")
    side_by_side("texture.jpg", {"Gabor energy": photo("energy.png"), "MR8": photo("mr8.png")}, height=4)
