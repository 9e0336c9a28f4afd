"""Time training beside PyTorch, and labelling from strokes beside scikit-image, as whole processes.

python benchmarks/training.py [--jobs fashion colour strided strokes] [--rounds 3] [--peer-python PATH]

It needs the `bench` extra, and Debian's dataset-fashion-mnist.
"""

import argparse
import gzip
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image
from skimage import data
from timing import CONVTOOL, summarise, time_once

PEERS = Path(__file__).parent / "peers"
FASHION = Path("/usr/share/datasets/fashion-mnist")
# With their epochs and batch sizes. peers/train_with_pytorch.py has the same networks.
NETWORKS = {
    "fashion": ("conv:25,3 relu pool:2 conv:50,3 relu pool:2 flatten dense:10", 3, 128),
    "colour": (
        "conv:32,3,padding=1 relu pool:2 conv:64,3,padding=1 relu pool:2 conv:128,3,padding=1 relu pool:2 "
        "flatten dense:10",
        3,
        64,
    ),
    "strided": (
        "conv:32,5,stride=2,padding=2 relu conv:64,3,stride=2,padding=1 relu conv:64,3,padding=1 relu "
        "pool:global,method=mean flatten dense:10",
        3,
        64,
    ),
}
STROKES_NET = "conv:laws,mode=same abs conv:gaussian,6,mode=same conv:16,1 relu conv:3,1"
# What holds PyTorch to AVX2, for a machine whose OpenBLAS is held to it.
AVX2 = {"ONEDNN_MAX_CPU_ISA": "AVX2", "ATEN_CPU_CAPABILITY": "avx2", "MKL_ENABLE_INSTRUCTIONS": "AVX2"}


def fashion():
    def read(name, header):
        return np.frombuffer(
            gzip.decompress((FASHION / f"{name}-ubyte.gz").read_bytes()), np.uint8, offset=header
        )

    arrays = {}
    for part, name in (("train", "train"), ("test", "t10k")):
        arrays[f"x_{part}"] = read(f"{name}-images-idx3", 16).reshape(-1, 28, 28)
        arrays[f"y_{part}"] = read(f"{name}-labels-idx1", 8)
    return arrays


def in_colour(count=4000):
    """The same clothes at 64x64, each in a random colour on a piece of a photo."""
    arrays, rng, photo = fashion(), np.random.default_rng(0), data.coffee()

    def dressed(image):
        ink = np.asarray(Image.fromarray(image).resize((64, 64)))[..., None] / 255
        top, left = rng.integers(0, np.subtract(photo.shape[:2], 64))
        return np.uint8(
            ink * rng.uniform(130, 255, 3) + (1 - ink) * photo[top : top + 64, left : left + 64] / 3
        )

    arrays = {key: values[: count if "train" in key else count // 4] for key, values in arrays.items()}
    return {
        key: np.stack(list(map(dressed, values))) if "x" in key else values for key, values in arrays.items()
    }


def mosaic(seed, side, cell=256):
    """Brick, grass and gravel of equal brightness and contrast, and which lies where. Odd seeds take the
    textures' right halves, and even ones their left."""
    rng, cells = np.random.default_rng(seed), side // cell
    textures = [each[:, seed % 2 * cell :][:, :cell] for each in (data.brick(), data.grass(), data.gravel())]
    textures = [(128 + 30 * (each - each.mean()) / each.std()).clip(0, 255) for each in textures]
    classes = rng.permutation(np.arange(cells**2) % 3).reshape(cells, cells)
    image = np.block([[textures[each][rng.integers(cell) :][:cell] for each in row] for row in classes])
    return np.uint8(image), classes.repeat(cell, 0).repeat(cell, 1)


def race(commands, out, rounds):
    """Each command comes with a function that gives the accuracy of what it wrote."""
    timings, accuracies = {name: [] for name in commands}, {}
    for _ in range(rounds):
        for name, (command, accuracy) in commands.items():
            timings[name].append(time_once(command, out) or sys.exit(f"{name} failed"))
            accuracies[name] = accuracy()
    ours = summarise(timings["convtool"]).seconds
    for name, runs in timings.items():
        seconds, megabytes, _ = summarise(runs)
        measures = f"{seconds:6.2f} s {megabytes:6.0f} MB {accuracies[name]:7.2%} {seconds / ours:5.2f}x"
        print(f"  {name:14} {measures}", flush=True)


def training_commands(job, work, out, python):
    arrays, path, model = (
        fashion() if job == "fashion" else in_colour(),
        work / "data.npz",
        out / "m.safetensors",
    )
    np.savez(path, **arrays)
    net, epochs, batch = map(str, NETWORKS[job])
    judge = [CONVTOOL, "evaluate", path, "--model", model, "--json"]
    peer = [python, PEERS / "train_with_pytorch.py", path, job, epochs, batch, out]

    def peers_accuracy():
        return (np.load(out / "guesses.npy") == arrays["y_test"]).mean()

    commands = {
        "convtool": (
            [CONVTOOL, "train", path, "--net", net, "--epochs", epochs, "--batch-size", batch, "-o", model],
            lambda: json.loads(subprocess.check_output(judge))["accuracy"],
        ),
        "PyTorch": (peer, peers_accuracy),
    }
    if os.environ.get("OPENBLAS_CORETYPE", "").lower() == "haswell":
        commands["PyTorch, AVX2"] = (["env", *map("=".join, AVX2.items()), *peer], peers_accuracy)
    return commands


def strokes_commands(work, out, python):
    """Only prediction is timed, on 4 megapixels. A sixteenth of the first mosaic's rows are marked."""
    (first, classes), (second, truth) = mosaic(0, 768), mosaic(1, 2048)
    mask = np.uint8(classes + 1) * (np.arange(len(classes))[:, None] % 64 // 4 == 8)
    marked, strokes, new = (work / name for name in ("marked.png", "strokes.png", "new.png"))
    for path, pixels in ((marked, first), (strokes, mask), (new, second)):
        Image.fromarray(pixels).save(path)
    model, forest, labels = work / "m.safetensors", work / "forest.pickle", out / "labels.npy"
    peer = [python, PEERS / "segment_with_skimage.py"]
    subprocess.check_call(
        [CONVTOOL, "train", marked, "--masks", strokes, "--net", STROKES_NET, "-o", model, "-qf"]
    )
    subprocess.check_call([*peer, "train", marked, strokes, forest])

    def accuracy():
        return (np.load(labels).reshape(truth.shape) == truth + 1).mean()

    return {
        "convtool": (
            [CONVTOOL, "run", new, "--model", model, "--then", "combine:argmax", "-o", labels],
            accuracy,
        ),
        "scikit-image": ([*peer, "predict", new, forest, labels], accuracy),
    }


def main():
    jobs = [*NETWORKS, "strokes"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--jobs", nargs="+", choices=jobs, default=jobs)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--peer-python", default=sys.executable, help="one that has the peers' libraries")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        places = Path(folder), Path(folder, "out"), options.peer_python
        for job in options.jobs:
            print(job, flush=True)
            commands = strokes_commands(*places) if job == "strokes" else training_commands(job, *places)
            race(commands, places[1], options.rounds)


if __name__ == "__main__":
    main()
