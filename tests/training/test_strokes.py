"""`train --masks`."""

import json

import numpy as np
import pytest
import tifffile
from scipy import ndimage
from toy_data import built, halves, save

import convtool
from convtool.engine.maps import from_array
from convtool.engine.workers import SERIAL
from convtool.network import backpropagation
from convtool.network.running import output_of
from convtool.network.saved import read_saved
from convtool.training.mask_placing import targets_on_maps
from convtool.training.patches import cut_patches, patch_geometry

NET = "conv:sobel,mode=same abs conv:gaussian,2,mode=same conv:8,1 relu conv:2,1"
OUT = ("-o", "m.safetensors")


def share_right(image):
    probabilities = convtool.run(image / 255, model="m.safetensors")[0]
    np.testing.assert_allclose(probabilities.sum(0), 1, atol=1e-5)
    return (
        probabilities.argmax(0) == (np.arange(probabilities.shape[2]) >= probabilities.shape[2] / 2)
    ).mean()


@pytest.mark.parametrize(
    "net", [NET, "conv:6,5,mode=same abs pool:2 conv:2,3", "conv:sobel abs conv:2,5,padding=2"]
)
def test_strokes_on_one_image_label_another_of_any_size(cli, rng, net):
    image, mask = halves(rng)
    cli.text("train", save("a.png", image), "--masks", save("mask.png", mask), "--net", net, *OUT)
    assert share_right(halves(rng, (70, 150))[0]) > 0.93


def test_evaluate_counts_the_marked_pixels(cli, rng):
    for name in "ab":
        image, mask = halves(rng)
        save(f"images/{name}.png", image)
        save(f"masks/{name}.tif", mask * (mask == (1 if name == "a" else 2)))
    save("images/unmarked.png", image)
    done = cli("train", "images", "--masks", "masks", "--net", NET, *OUT)
    assert b"images/unmarked.png is left out: it has no mask" in done.stderr
    found = cli.text(
        "evaluate",
        "images/a.png",
        "images/b.png",
        "--masks",
        "masks/{stem}.tif",
        "--model",
        "m.safetensors",
        "--json",
    )
    assert json.loads(found) == {
        "accuracy": 1,
        "count": 214,
        "classes": ["1", "2"],
        "confusion": [[160, 0], [0, 54]],
        "iou": [1, 1],
        "mean_iou": 1,
    }


@pytest.mark.parametrize("kind", ["black", "clear", "soft"])
def test_strokes_of_colour(cli, rng, kind):
    image, mask = halves(rng)
    mask = ndimage.grey_dilation(mask, 4)
    colours = np.array([[0, 0, 0], [255, 0, 0], [0, 255, 0]], np.uint8)[mask]
    if kind == "clear":
        colours = np.dstack([np.where(mask[..., None], colours, 255), np.uint8(255) * (mask > 0)])
    if kind == "soft":
        colours = ndimage.gaussian_filter(colours, (0.7, 0.7, 0), radius=1)
    save("a_mask.png", colours)
    save("a.png", image)
    cli.text("train", ".", "--masks", "{stem}_mask.png", "--net", NET, *OUT, "--epochs", 20)
    assert read_saved("m.safetensors").labels == ("#ff0000", "#00ff00")
    assert share_right(image) > 0.93


def test_a_stack_of_bands_with_missing_pixels(cli, rng):
    image, mask = halves(rng)
    bands = np.stack([image * 1e-3, image + 5000.0]).astype(np.float32)
    bands[:, 8, 11] = np.nan
    np.save("stack.npy", np.stack([bands, bands]))
    tifffile.imwrite("mask.tif", np.stack([mask * (mask == 1), mask * (mask == 2)]))
    cli.text(
        "train", "stack.npy", "--masks", "mask.tif", "--net", NET.replace("same", "same,border=edge"), *OUT
    )
    probabilities = convtool.run(bands, model="m.safetensors")[0]
    assert np.isnan(probabilities[:, 8, 11]).all()
    assert probabilities[0, 24:, :26].min() > 0.5 > probabilities[0, 24:, 38:].max()


def test_masks_that_do_not_fit_are_refused(cli, rng):
    image, mask = halves(rng)
    start = ("train", save("a.png", image), "--net", NET, *OUT, "--masks")
    assert "m.png: it is 47x64, but a.png is 48x64" in cli.error(*start, save("m.png", mask[1:]))
    assert "marks no pixel" in cli.error(*start, save("m.png", 0 * mask))
    mask[0, 0] = 5
    assert "3 classes (1, 2, 5)" in cli.error(*start, save("m.png", mask))


@pytest.mark.parametrize(
    "net",
    [
        "conv:2,1",
        "conv:3,3 conv:2,4",
        "conv:3,5,mode=same pool:2 conv:2,3,mode=same",
        "conv:3,3,stride=2,mode=same conv:2,3,mode=full,dilation=2",
    ],
)
def test_patches_give_each_mark_once_as_the_whole_image_would(rng, net, small_strips):
    small_strips(2000)
    x = rng.normal(size=(1, 2, 61, 50)).astype(np.float32)
    network, maps = built(net, x.shape[1:]), from_array(x, SERIAL)
    classes = rng.choice(3, x.shape[2:], p=[0.9, 0.05, 0.05]) - 1
    patches = cut_patches(classes, maps, patch_geometry(network, x.shape[1:]), 1, rng)
    whole = output_of(network, maps)
    labels = targets_on_maps(classes, whole.channels.placement, whole.shape[1:])
    for label in (0, 1):
        found = backpropagation.forward(network, {"input": patches.values})[-1].y[:, 0][
            patches.targets == label
        ]
        np.testing.assert_allclose(
            np.sort(found), np.sort(whole.to_array()[0, 0][labels == label]), atol=1e-5
        )


@pytest.mark.parametrize(
    "layers", ["conv:2,2,mode=same", "conv:2,4", "conv:roberts,mode=same merge:concat conv:2,1"]
)
def test_even_kernels_keep_each_mark_on_its_pixel(cli, rng, layers):
    """Each pixel's class is its own value, so a shift of one pixel would leave only chance."""
    mask = rng.integers(0, 2, (40, 40), np.uint8) * 255
    data = save("a.png", mask), "--masks", save("mask.png", mask)
    cli("train", *data, "--net", layers, "--learning-rate", 0.1, "--epochs", 30, "-o", "m.safetensors")
    assert json.loads(cli.text("evaluate", *data, "--model", "m.safetensors", "--json"))["accuracy"] == 1
