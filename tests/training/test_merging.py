"""Training networks that have `merge` layers."""

import json
from pathlib import Path

import numpy as np
import pytest
from toy_data import folders, halves, save

import convtool
from convtool.engine.workers import SERIAL
from convtool.errors import ConvtoolError
from convtool.files.preparing import Loading
from convtool.network import backpropagation
from convtool.network.saved import read_saved, write_model
from convtool.network.text import read_network
from convtool.training.classification import classification_job
from convtool.training.datasets import FolderDataset, ImageReader
from convtool.training.mask_files import MaskedImages
from convtool.training.mask_placing import targets_on_maps
from convtool.training.schedule import Settings
from convtool.training.segmentation import segmentation_job
from convtool.training.training_job import TRAINING_ARRAYS

MODEL = "m.safetensors"
SETTINGS = Settings(seed=1, epochs=2)
# Each of these ends in maps, and takes its own way through the standardising or the cut behind the front.
BODIES = {
    "the input": "conv:3,3,mode=same,border=edge tanh merge:add",
    "the input, zero-padded": "conv:3,3,mode=same tanh merge:add",
    "the input, without a bias": "conv:3,3,mode=same,bias=false merge:multiply",
    "the input, per channel": "conv:2,3,mode=same,per-channel merge:concat",
    "a learned stage": "conv:4,3 relu conv:4,3,mode=same merge:add,with=relu1 pool:2",
    "the front's output": "conv:sobel abs conv:4,1 merge:concat,with=abs1",
    "the front's output, zero-padded": "conv:sobel abs conv:4,3,mode=same merge:concat,with=abs1",
    "an earlier stage of the front": "conv:sobel abs conv:4,1 merge:concat,with=conv1",
    "the input behind a front, zero-padded": "median:3 conv:3,3,mode=same merge:subtract",
    "the input behind a shift": "conv:box,2,mode=same conv:box,2,mode=same conv:3,1 merge:add",
    "three stages of the front": "conv:box,3,mode=same tanh conv:3,1 merge:max,with=conv1 merge:concat",
    "a merge inside the front": "conv:gaussian,1,mode=same merge:subtract conv:4,3",
    "a dropout": "dropout:0.2 conv:3,1 merge:add,with=dropout1",
    "a dropout, zero-padded": "dropout:0.2 conv:3,3,mode=same merge:add,with=dropout1",
    "a dropout behind a front": "median:3 dropout:0.2 conv:3,3,mode=same merge:add,with=dropout1",
    "a dropout inside the front": "dropout:0.2 median:3 conv:3,3,mode=same merge:add,with=dropout1",
    "the stage before a dropout": "median:3 dropout:0.2 conv:3,3,mode=same merge:add,with=median1",
}
FLAT_NETWORKS = {
    "a flatten": "flatten dense:4 tanh merge:concat,with=flatten1 dense:2",
    "a flatten before a dropout": "flatten dropout:0.2 dense:4 merge:concat,with=flatten1 dense:2",
    "a dropout after a flatten": "pool:2 flatten dropout:0.2 dense:4 merge:concat,with=dropout1 dense:2",
    "a flatten inside the front": "flatten tanh dense:4 merge:concat,with=flatten1 dense:2",
    "the scores": "flatten dense:2 tanh dense:2 merge:add,with=dense1",
}
CLASSIFIERS = {name: f"{body} flatten dense:2" for name, body in BODIES.items()} | FLAT_NETWORKS


def last_epoch(cli, *arguments):
    return json.loads(cli.text("train", *arguments, "-o", MODEL, "--json").splitlines()[-1])


def accuracy(cli, *arguments):
    return json.loads(cli.text("evaluate", *arguments, "--model", MODEL, "--json"))["accuracy"]


def model_and_reading(net):
    model = read_network(net, SETTINGS.seed)
    return model, ImageReader(model.adapt(Loading()), None, pytest.fail).with_arrays(TRAINING_ARRAYS)


def classifier_job(net, folder):
    model, reading = model_and_reading(net)
    return classification_job(model, FolderDataset(folder, reading), 0, reading, SETTINGS, SERIAL)


def train_and_save(job):
    """Return the scores that the trainer's network gives its samples in the end."""
    list(job.trainer.run(workers=1))
    with Path(MODEL).open("wb") as out:
        write_model(out, job.model())
    x = job.trainer.training.samples.floats(slice(None))
    return backpropagation.forward(job.trainer.network, {"input": x})[-1].y


def saved_scores(paths):
    x = np.concatenate([convtool.load(path) for path in paths])
    return convtool.run(x, model=MODEL, layer=read_saved(MODEL).network.scores_name())


def test_a_residual_network_learns_classes(cli, rng):
    block = "conv:4,3,mode=same relu conv:4,3,mode=same merge:add,with=relu1"
    net = f"{block} merge:concat relu pool:global flatten dense:2"
    held = folders("held", rng, (10, 10))
    # Two images in the wrong class make the accuracy a figure that two programs do not share by chance.
    for name in ("0.png", "1.png"):
        Path(held, "lying", name).rename(Path(held, "standing", f"lying-{name}"))
    epoch = last_epoch(cli, folders("data", rng), "--validation", held, "--net", net, "--epochs", 15)
    assert epoch["accuracy"] == 1
    assert accuracy(cli, held) == epoch["validation_accuracy"] == 0.9


def test_a_residual_network_learns_masks(cli, rng):
    block = "conv:4,3,mode=same relu conv:4,3,mode=same merge:add,with=relu1"
    net = f"conv:sobel,mode=same abs {block} merge:concat,with=abs1 merge:concat conv:2,3,mode=same"
    image, mask = halves(rng)
    marked = save("a.png", image), "--masks", save("mask.png", mask)
    epoch = last_epoch(cli, *marked, "--net", net, "--validation", 0, "--epochs", 40)
    # The learning rate has all but reached 0 in the last epoch, so its accuracy is that of the final weights.
    assert accuracy(cli, *marked) == epoch["accuracy"] > 0.95
    probabilities = convtool.run(halves(rng, (30, 80))[0] / 255, model=MODEL)[0]
    assert (probabilities.argmax(0) == (np.arange(80) >= 40)).mean() > 0.9


@pytest.mark.parametrize("net", CLASSIFIERS.values(), ids=CLASSIFIERS)
def test_a_saved_classifier_gives_the_scores_of_the_trainer(rng, net):
    job = classifier_job(net, folders("data", rng, (3, 3), colour=True))
    scores = train_and_save(job)
    np.testing.assert_allclose(saved_scores(sorted(Path("data").glob("*/*"))), scores, atol=2e-5)


@pytest.mark.parametrize("body", BODIES.values(), ids=BODIES)
def test_a_saved_model_of_masks_gives_each_mark_the_scores_of_the_trainer(rng, body):
    image = rng.integers(0, 256, (26, 31, 3), np.uint8)
    mask = rng.choice(3, image.shape[:2], p=[0.9, 0.05, 0.05]).astype(np.uint8)
    model, reading = model_and_reading(f"{body} conv:2,1")
    files = MaskedImages([save("a.png", image)], save("mask.png", mask), False, reading)
    job = segmentation_job(model, files, "0", 0, SETTINGS, SERIAL)
    patch_scores = train_and_save(job)
    patch_targets = job.trainer.training.samples.targets

    (scores,) = saved_scores(["a.png"])
    placement = read_saved(MODEL).stages(job.form)[-1].placement
    targets = targets_on_maps(mask.astype(int) - 1, placement, scores.shape[1:])
    for target in (0, 1):
        # Patches come in an order of their own.
        expected = np.sort(patch_scores[:, target][patch_targets == target])
        np.testing.assert_allclose(np.sort(scores[target][targets == target]), expected, atol=2e-5)


def test_a_pixel_that_hardly_varies_is_not_magnified_by_a_merge_with_flatten(rng):
    images = rng.integers(0, 256, (7, 6, 6), np.uint8)
    images[:, 0, 0] = [0, 0, 0, 0, 0, 1, 255]
    for index, image in enumerate(images[:-1]):
        save(f"data/{'ab'[index % 2]}/{index}.png", image)
    train_and_save(classifier_job(FLAT_NETWORKS["a flatten"].replace(" tanh", ""), "data"))
    assert abs(saved_scores([save("new.png", images[-1])])).max() < 5


@pytest.mark.parametrize(
    ("net", "message"),
    [
        ("conv:box,3 conv:1,3,mode=full merge:add flatten dense:2", "input must be of conv1's size"),
        ("flatten dense:2 dense:2 merge:concat,with=dense1", "merge1 gives 4 outputs, but there are 2"),
    ],
)
def test_a_merge_that_cannot_be_trained_is_named(rng, net, message):
    with pytest.raises(ConvtoolError, match=message):
        classifier_job(net, folders("data", rng, (1, 1)))


def test_features_that_are_too_large_are_named_by_their_stages(rng, monkeypatch):
    monkeypatch.setattr("convtool.limits.DATASET_BYTES", 1000)
    with pytest.raises(ConvtoolError, match="the maps of input and median1"):
        classifier_job("median:3 conv:1,1 merge:add flatten dense:2", folders("data", rng, (1, 1)))
