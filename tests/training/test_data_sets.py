"""Data sets that would give a wrong result if they were taken at face value."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from conftest import DATA, pixels
from safetensors.numpy import load_file
from toy_data import NET, folders, save, stripes

import convtool

CASES = DATA / "cases" / "training"
OUT = ("-o", "m.safetensors")


def sample_counts(said):
    return [
        int(count)
        for count in re.search(r"training on (\d+) samples, and validating on (\d+)", said).groups()
    ]


def test_copies_stay_on_one_side_of_the_split(cli, rng):
    for at in range(100):
        noise = rng.integers(0, 256, (12, 12), np.uint8)
        for name in (f"{at}.png", f"copy of {at}.bmp", f"again/{at}.tif"):
            save(f"data/{at % 2}/{name}", noise)
    said = cli.text("train", "data", "--net", "flatten dense:64 relu dense:2", "--validation", 0.3, *OUT)
    assert sample_counts(said) == [210, 90]
    trained, validated = map(float, re.findall(r"accuracy ([\d.]+)%", said)[-2:])
    assert trained == 100
    assert validated < 75  # Noise can only be remembered, so the 30 new pictures are guessed.


def test_numbered_folders_need_labels_where_the_two_orders_differ(cli):
    model = ("--model", CASES / "text_order.onnx")
    assert "give --labels" in cli.error("evaluate", CASES / "numbered", *model)
    Path("labels.txt").write_text("\n".join(sorted(map(str, range(12)))))
    said = cli.text("evaluate", CASES / "numbered", *model, "--labels", "labels.txt")
    assert said.startswith("accuracy 100.00%")
    for folder in range(3):
        shutil.copytree(CASES / "numbered" / str(folder), f"some/{folder}")
    assert "give --labels" in cli.error("evaluate", "some", *model)


def test_numbers_with_one_order_need_no_labels(cli):
    order, model = sorted(map(str, range(12))), ("--model", CASES / "text_order.onnx")
    for output, name in enumerate(order):
        shutil.copytree(CASES / "numbered" / name, f"padded/{output:02}")
    assert cli.text("evaluate", "padded", *model).startswith("accuracy 100.00%")
    np.savez("d.npz", x_test=[pixels(f"padded/{at:02}/0.png") for at in range(12)], y_test=range(12))
    assert cli.text("evaluate", "d.npz", *model).startswith("accuracy 100.00%")


def test_masks_beside_photos_are_named_and_left_out(cli):
    done = cli("train", CASES / "layouts" / "with_masks", "--net", NET, *OUT)
    assert re.fullmatch(r".*masks among the photos .*a/0\.png.* and 5 more.*\n", done.stderr.decode())
    assert sum(sample_counts(done.stdout.decode())) == 8


@pytest.mark.parametrize("name", ["{}_mask.png", "{}_mask_1.png", "masks/{}.png"])
def test_masks_that_say_so_are_left_out(cli, rng, name):
    folders("data", rng, (4, 4))
    for at in range(4):
        save(f"data/lying/{name.format(at)}", np.eye(12, dtype=np.uint8))
    save("data/lying/0.jpg", stripes(rng, False))
    done = cli("train", "data", "--net", NET, *OUT, "--epochs", 1)
    assert f"data/lying/{name.format(0)}" in done.stderr.decode()
    assert sum(sample_counts(done.stdout.decode())) == 9


def test_a_folder_of_masks_is_not_a_class(cli, rng):
    save("data/images/0.png", stripes(rng, False))
    save("data/masks/0.png", np.eye(12, dtype=np.uint8))
    assert "give data/images --masks data/masks" in cli.error("train", "data", "--net", NET, *OUT)


@pytest.mark.parametrize(
    "names", [("seg_train", "seg_test", "seg_pred"), ("Training", "Testing"), ("train2017", "val2017")]
)
def test_splits_are_not_classes(cli, rng, names):
    for name in names:
        folders(f"data/{name}", rng, (1, 1))
    said = cli.error("train", "data", "--net", NET, *OUT)
    assert "splits of the data" in said
    assert said.endswith(f"such as data/{names[0]}")


def test_classes_may_sound_like_splits_and_masks(cli, rng):
    for name in ("train", "test_tube", "mask", "no_mask"):
        save(f"data/{name}/0.png", stripes(rng, False))
    said = cli.text("train", "data", "--net", "flatten dense:4", *OUT, "--epochs", 1)
    assert said.startswith("4 classes: mask, no_mask, test_tube, train\n")


@pytest.mark.parametrize(
    ("name", "said"), [("flat", "no subfolder with images"), ("idx", "no subfolder"), ("rows.csv", "neither")]
)
def test_other_layouts_are_refused(cli, name, said):
    assert said in cli.error("train", CASES / "layouts" / name, "--net", NET, *OUT)


@pytest.mark.parametrize("first", ["conv:2,3,bias=false", "conv:2,3,mode=same,bias=false"])
def test_a_layer_without_a_bias_learns_none(cli, rng, first):
    net = f"{first} relu conv:4,3,bias=false relu flatten dense:2"
    said = cli.text(
        "train", folders("data", rng), "--validation", "data", "--net", net, *OUT, "--json", "--epochs", 2
    )
    assert sorted(load_file("m.safetensors")) == [
        "conv1.weight",
        "conv2.weight",
        "dense1.bias",
        "dense1.weight",
    ]
    assert not convtool.run(np.zeros((12, 12)), model="m.safetensors", layer="conv2").any()
    probabilities = cli.maps("run", "data", "-r", "--model", "m.safetensors")
    loss = -np.log(probabilities[np.arange(40), np.arange(40) // 20]).mean()
    assert loss == pytest.approx(json.loads(said.splitlines()[-1])["validation_loss"], rel=2e-3)


def test_a_huge_resize_is_refused_before_its_memory_is_taken(cli, rng):
    arguments = ("train", folders("data", rng, (60, 60)), "--net", NET, *OUT, "--resize", 4000)
    assert "is 7,680,000,000, over the limit" in cli.error(*arguments)
    # A small process starts it, since a child's peak memory begins at its parent's.
    script = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:]);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss >> 10 * (sys.platform == 'darwin'))"
    )
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with cli.start("python", "-c", script, "convtool", *arguments, **pipes) as process:
        assert int(process.stdout.read()) < 200_000


@pytest.mark.parametrize("source", ["d.npz", "data"])
@pytest.mark.parametrize(("encoding", "shown"), [("utf-8", "café"), ("latin-1", "caf\\xe9")])
def test_class_names_as_bytes(cli, rng, source, encoding, shown):
    names, labels = np.array(["café".encode(encoding), b"tea"]), np.arange(40) // 20
    np.savez("d.npz", x_train=[stripes(rng, label) for label in labels], y_train=names[labels])
    folders("data", rng)
    os.rename(b"data/lying", b"data/" + names[0])
    os.rename("data/standing", "data/tea")
    assert f"2 classes: {shown}, tea" in cli.text("train", source, "--net", NET, *OUT)
    model = ("--model", "m.safetensors")
    assert f",0,{shown}," in cli.text("run", save("new.png", stripes(rng, False)), *model, "--top", 1)
    for data in ("d.npz", "data"):
        found = json.loads(cli.text("evaluate", data, *model, "--json"))
        assert (found["classes"], found["accuracy"]) == ([shown, "tea"], 1)
