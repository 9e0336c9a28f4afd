"""`train` and `evaluate` on classes, through the command."""

import json
import os
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
from conftest import DATA, ROOT, pixels
from PIL import Image
from safetensors.numpy import load_file
from toy_data import NET, folders, save, stripes

import convtool

OUT = ("-o", "m.safetensors")


def epochs(cli, *arguments):
    return [json.loads(line) for line in cli.text("train", *arguments, "--json").splitlines()]


def evaluation(cli, *arguments):
    return json.loads(cli.text("evaluate", *arguments, "--json"))


def test_a_folder_is_learned_and_the_model_needs_nothing_else(cli, rng):
    lines = epochs(cli, folders("data", rng), "--net", NET, *OUT, "--figure", "course.png")
    assert [line["epoch"] for line in lines] == list(range(1, 61))
    assert lines[-1]["loss"] < lines[0]["loss"] / 10
    assert lines[-1]["validation_accuracy"] == 1
    assert evaluation(cli, folders("new", rng, (3, 5)), "--model", "m.safetensors") == {
        "accuracy": 1,
        "count": 8,
        "classes": ["lying", "standing"],
        "confusion": [[3, 0], [0, 5]],
    }
    large = save("large.png", np.dstack([stripes(rng, True).repeat(3, 0).repeat(3, 1)] * 3))
    probabilities = cli.maps("run", large, "--model", "m.safetensors").ravel()
    assert probabilities[1] > 0.9
    assert probabilities.sum() == pytest.approx(1)
    np.testing.assert_array_equal(convtool.run(convtool.load(large), model="m.safetensors")[0], probabilities)
    described = "conv:key=conv1 relu pool:2 flatten dense:key=dense1 softmax"
    again = convtool.run(convtool.load(large, gray=True, resize=12), described, weights="m.safetensors")
    np.testing.assert_array_equal(again[0], probabilities)
    first = convtool.run(convtool.load("new/lying/0.png"), model="m.safetensors", layer="conv1")
    np.testing.assert_array_equal(
        cli.maps("filter", "new/lying/0.png", "--gray", "-k", "m.safetensors"), first
    )
    assert cli.text("run", large, "--model", "m.safetensors", "--top", 1).count(",1,standing,") == 1
    assert cli.maps("heatmap", large, "--model", "m.safetensors", "--class", "standing").max() == 1
    assert "4x10x10" in cli.text("summary", "--model", "m.safetensors")
    assert pixels("course.png").shape[1] > 1000


@pytest.mark.parametrize(
    "net",
    [
        "conv:4,4,mode=same leaky-relu dropout:0.2 pool:global,method=mean flatten dense:2 softmax",
        "conv:sobel abs conv:4,3,mode=same relu pool:global flatten dense:1 sigmoid",
        "conv:sobel abs pool:2 flatten dropout:0.2 dense:2",
        "conv:2,3,per-channel relu pool:2 flatten dense:2",
    ],
)
def test_the_saved_model_has_the_loss_that_training_reported(cli, rng, net):
    last = epochs(
        cli,
        folders("data", rng, colour=True),
        "--validation",
        folders("held", rng, (4, 4), colour=True),
        "--net",
        net,
        "--epochs",
        4,
        *OUT,
    )[-1]
    x = np.concatenate([convtool.load(path) for path in sorted(Path("held").glob("*/*"))])
    second = convtool.run(x, model="m.safetensors")[:, -1]
    assert -np.log(np.r_[1 - second[:4], second[4:]]).mean() == pytest.approx(
        last["validation_loss"], rel=2e-3, abs=1e-6
    )


def test_a_seed_gives_one_model_for_any_number_of_workers(cli, rng):
    np.savez("d.npz", x_train=rng.integers(0, 256, (70, 24, 24, 3), np.uint8), y_train=np.arange(70) % 2)
    net = "conv:32,3 relu conv:32,3 relu dropout:0.3 pool:2 flatten dense:2"
    for name, more in {"a": ("-j", 1), "b": ("-j", 3), "c": ("--seed", 1)}.items():
        cli.text(
            "train",
            "d.npz",
            "--net",
            net,
            "--epochs",
            1,
            "--batch-size",
            40,
            "-o",
            f"{name}.safetensors",
            *more,
        )
    a, b, c = (Path(f"{name}.safetensors").read_bytes() for name in "abc")
    assert a == b != c


def test_a_folder_as_people_keep_it(cli, rng):
    folders("data", rng, (40, 6))
    save("data/standing/deeper/big.jpg", np.dstack([stripes(rng, True).repeat(2, 0).repeat(2, 1)] * 3))
    save("data/standing/deep.tif", stripes(rng, True).astype(np.uint16) * 257)
    for stray in ("notes.txt", "lying/Thumbs.db", "lying/._0.png", ".ipynb_checkpoints/a.png", "empty/a.doc"):
        Path("data", stray).parent.mkdir(exist_ok=True)
        Path("data", stray).write_text("stray")
    Path("data/lying/cut.png").write_bytes(Path("data/lying/0.png").read_bytes()[:90])
    assert "pass --resize" in cli("train", "data", "--net", NET, *OUT, status=2).stderr.decode()
    empty, cut = cli("train", "data", "--net", NET, *OUT, "--resize", 12).stderr.decode().splitlines()
    assert "data/empty is left out" in empty
    assert "data/lying/cut.png is left out" in cut
    assert load_file("m.safetensors")["conv1.weight"].shape == (4, 1, 3, 3)
    assert evaluation(cli, folders("new", rng, (9, 9)), "--model", "m.safetensors")["accuracy"] == 1


@pytest.mark.parametrize(
    "stored",
    [
        lambda x, y: (x.astype(np.int64), y[:, None]),
        lambda x, y: (x[..., None] / 255, np.eye(2)[y]),
        lambda x, y: (x[:, None].astype(np.float32), np.array(["a", "b"])[y]),
    ],
)
def test_arrays_are_on_the_scale_of_pictures_however_they_were_stored(cli, rng, stored):
    labels = np.arange(60) % 2
    images = np.stack([stripes(rng, label) for label in labels])
    x, y = stored(images, labels)
    np.savez("d.npz", x_train=x[:50], y_train=y[:50], x_test=x[50:], y_test=y[50:])
    last = epochs(cli, "d.npz", "--net", NET, "--epochs", 4, *OUT)[-1]
    pictures = np.concatenate([convtool.load(save("one.png", image)) for image in images[50:]])
    probabilities = convtool.run(pictures, model="m.safetensors")[np.arange(10), labels[50:]]
    assert -np.log(probabilities).mean() == pytest.approx(last["validation_loss"], rel=2e-3)
    found = evaluation(cli, "d.npz", "--model", "m.safetensors")
    assert (found["count"], found["accuracy"]) == (10, last["validation_accuracy"])


@pytest.mark.parametrize("bands", [1, 5])
def test_measurements_are_taken_as_they_are(cli, rng, bands):
    x, y = rng.uniform(1, 200, (24, bands, 8, 8)).astype(np.float32), np.arange(24) % 2
    x[-1, 0, 0, 0] = 300
    np.savez("d.npz", x_train=x[:20], y_train=y[:20], x_test=x[20:], y_test=y[20:])
    last = epochs(cli, "d.npz", "--net", NET, "--epochs", 4, *OUT)[-1]
    probabilities = convtool.run(x[20:], model="m.safetensors")[np.arange(4), y[20:]]
    assert -np.log(probabilities).mean() == pytest.approx(last["validation_loss"], rel=2e-3)


@pytest.mark.parametrize(
    ("net", "said"),
    [
        ("conv:4,3 threshold:0 flatten dense:2", "threshold1 (threshold:0.0) passes no gradient back"),
        ("conv:sobel flatten", "no layer can learn"),
        ("conv:4,3 flatten dense:10", "dense1 gives 10 outputs, but there are 2 classes (lying, standing)"),
        ("conv:2,3", "end it in `flatten dense:2`"),
    ],
)
def test_a_network_that_cannot_learn_the_classes_is_refused(cli, rng, net, said):
    assert said in cli.error("train", folders("data", rng, (2, 2)), "--net", net, *OUT)


def test_nothing_is_lost_or_written_by_a_run_that_fails(cli, rng):
    start = ("train", folders("data", rng, (3, 3)), "--net", NET, *OUT)
    assert "stopped being finite" in cli.error(*start, "-q", "--learning-rate", 1e30, status=1)
    assert "is an input" in cli.error(*start, "-f", "--figure", "data/lying/0.png")
    Path("m.safetensors").write_text("earlier")
    assert "already exists" in cli.error(*start)


def test_ctrl_c_keeps_the_best_model_so_far(cli, rng):
    arguments = (
        "train",
        folders("data", rng),
        "--validation",
        "data",
        "--net",
        NET,
        *OUT,
        "--epochs",
        10**5,
        "--json",
    )
    options = {
        "stdout": subprocess.PIPE,
        "stderr": subprocess.PIPE,
        "preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    }
    with cli.start("convtool", *arguments, **options) as process:
        first = process.stdout.readline()
        process.send_signal(signal.SIGINT)
        lines, said = [json.loads(line) for line in [first, *process.stdout]], process.stderr.read().decode()
    assert process.returncode == -signal.SIGINT
    best = max(lines, key=lambda line: (line["validation_accuracy"], -line["validation_loss"]))
    assert said.endswith(f"from epoch {best['epoch']}\n")
    assert evaluation(cli, "data", "--model", "m.safetensors")["accuracy"] == best["validation_accuracy"]


def test_a_gif_shows_the_filters_changing(cli, rng):
    cli.text("train", folders("data", rng), "--net", NET, *OUT, "--epochs", 3, "--figure", "forming.gif")
    with Image.open("forming.gif") as gif:
        first = np.asarray(gif.convert("L"), int)
        gif.seek(gif.n_frames - 1)
        assert gif.n_frames == 10
        assert (abs(np.asarray(gif.convert("L")) - first) > 4).mean() > 0.01


def test_evaluate_takes_any_model_and_folders_named_by_number(cli):
    for folder in ("7", "1"):
        os.makedirs(f"digits/{folder}")
        os.symlink(ROOT / "sample_images/seven.png", f"digits/{folder}/seven.png")
    found = evaluation(cli, "digits", "--model", DATA / "digits.onnx", "--figure", "mistakes.svg")
    assert (found["accuracy"], np.argwhere(found["confusion"]).tolist()) == (0.5, [[1, 7], [7, 7]])
    assert "said 7" in Path("mistakes.svg").read_text()
    os.rename("digits/1", "digits/cat")
    assert "the data has the classes 7, cat" in cli.error(
        "evaluate", "digits", "--model", DATA / "digits.onnx"
    )
