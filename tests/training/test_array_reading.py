"""`train`, `evaluate`, `run` and the Python API give one answer for one array."""

import json
from pathlib import Path

import numpy as np
import pytest
import tifffile
from conftest import DATA, ROOT, pixels
from toy_data import NET, folders, save, stripes

import convtool

CASES = DATA / "cases" / "training"
MODEL = "m.safetensors"


def last_epoch(cli, data, *more, net=NET):
    return json.loads(cli.text("train", data, "--net", net, "-o", MODEL, "--json", *more).splitlines()[-1])


def evaluation(cli, data, *more, model=MODEL):
    return json.loads(cli.text("evaluate", data, "--model", model, "--json", *more))


def scores(cli, *inputs, model=MODEL):
    rows = cli.text("run", *inputs, "--model", model, "-o", "-").splitlines()[1:]
    return np.array([row.split(",")[1:] for row in rows], float)


def balanced_loss(probabilities, labels):
    losses = -np.log(probabilities[np.arange(len(labels)), labels])
    return np.mean([losses[labels == each].mean() for each in np.unique(labels)])


@pytest.mark.parametrize("name", ["f255", "i12"])
def test_run_is_as_right_as_train_and_evaluate(cli, name):
    archive, test = CASES / f"{name}.npz", CASES / f"{name}_test.npy"
    assert last_epoch(cli, archive)["validation_accuracy"] == evaluation(cli, archive)["accuracy"] == 1
    with np.load(archive) as arrays:
        labels = arrays["y_test"]
    np.testing.assert_array_equal(scores(cli, test).argmax(1), labels)
    np.testing.assert_array_equal(convtool.run(np.load(test), model=MODEL).argmax(1), labels)


STORED = {
    "uint8 NHW": lambda x: x,
    "uint8 NCHW": lambda x: x[:, None],
    "uint8 NHW, 4 wide": lambda x: x[..., :4],
    "uint8 NHWC, 4 bands": lambda x: np.stack([x, x // 2, 255 - x, x], 3),
    "uint16 NCHW": lambda x: np.stack([x, x // 2, 255 - x], 1).astype(np.uint16) * 16,
    "int16 NHW, signed": lambda x: x.astype(np.int16) * 9 - 1000,
    "int64 NHWC, Fortran order": lambda x: np.asfortranarray(np.stack([x, x // 2, x], 3).astype(np.int64)),
    "int32 NHWC, 2 bands": lambda x: np.stack([x, x // 2], 3).astype(np.int32) * 500,
    "bool NHW": lambda x: x > 128,
    "float32 NCHW, to 255": lambda x: x[:, None].astype(np.float32),
    "float16 NHW, to 3": lambda x: (x / 80).astype(np.float16),
    "float64 NHWC, standardised": lambda x: (x[..., None] - 128.0) / 9,
}


@pytest.mark.parametrize("kind", STORED)
def test_every_layout_and_type(cli, rng, kind):
    labels = np.arange(60) % 2
    x = STORED[kind](np.stack([stripes(rng, label) for label in labels]))
    np.savez("d.npz", x_train=x[:50], y_train=labels[:50], x_test=x[50:], y_test=labels[50:])
    np.save("test.npy", x[50:])
    np.save("one.npy", x[50])
    reported = last_epoch(cli, "d.npz", "--epochs", 2)
    probabilities = scores(cli, "test.npy")
    assert balanced_loss(probabilities, labels[50:]) == pytest.approx(reported["validation_loss"], rel=2e-3)
    accuracy = (probabilities.argmax(1) == labels[50:]).mean()
    assert evaluation(cli, "d.npz")["accuracy"] == reported["validation_accuracy"] == accuracy
    np.testing.assert_allclose(convtool.run(x[50:], model=MODEL), probabilities, atol=1e-5)
    np.testing.assert_allclose(scores(cli, "one.npy"), probabilities[:1], atol=1e-5)


def test_a_model_of_pictures_takes_them_as_arrays_too(cli, rng):
    last_epoch(cli, folders("data", rng), "--epochs", 2)
    paths = sorted(Path("data").glob("*/*"))
    expected, x = scores(cli, *paths), np.stack([pixels(path) for path in paths])
    for array in (x, x[:, None], x[..., None].astype(int), x.astype(np.float32), x[:, None] / 255):
        np.save("x.npy", array)
        np.testing.assert_allclose(scores(cli, "x.npy"), expected, atol=1e-5)
    np.savetxt("x.csv", x[0], "%d", ",")
    np.testing.assert_allclose(scores(cli, "x.csv"), expected[:1], atol=1e-5)


@pytest.mark.parametrize("dtype", ["u1", "i4", "f4"])
def test_a_folder_of_arrays(cli, rng, dtype):
    for at in range(24):
        folder = Path("held" if at < 8 else "data", str(at % 2))
        folder.mkdir(parents=True, exist_ok=True)
        # Some of the wide arrays lie within 255 and some do not, which must not change their scale.
        bands = np.stack([stripes(rng, at % 2) for _ in range(5)]).astype(dtype)
        np.save(folder / f"{at}.npy", bands if dtype == "u1" else bands * (1 + at % 3))
    reported = last_epoch(cli, "data", "--validation", "held", "--epochs", 2, "--gray")
    probabilities = scores(cli, "held", "-r")
    loss = balanced_loss(probabilities, np.arange(8) // 4)
    assert loss == pytest.approx(reported["validation_loss"], rel=2e-3)


@pytest.mark.parametrize("more", [(), ("--resize", 10)])
def test_measurements_are_on_one_scale_in_train_and_run(cli, rng, more):
    for at in range(24):
        folder = Path("held" if at < 8 else "data", str(at % 2))
        folder.mkdir(parents=True, exist_ok=True)
        tifffile.imwrite(folder / f"{at}.tif", stripes(rng, at % 2).astype(np.uint16) * 16, imagej=True)
    reported = last_epoch(cli, "data", "--validation", "held", "--epochs", 2, *more)
    loss = balanced_loss(scores(cli, "held", "-r"), np.arange(8) // 4)
    assert loss == pytest.approx(reported["validation_loss"], rel=2e-3)


def test_other_peoples_models_read_arrays_alike_in_run_and_evaluate(cli):
    model, seven = DATA / "digits.onnx", ROOT / "sample_images" / "seven.png"
    x = np.rint(convtool.load(seven, gray=True, resize=28)[0] * 255).astype(np.uint8).repeat(5, 0)
    expected = scores(cli, save("seven.png", x[0]), model=model).repeat(5, 0)
    for array in (x, x[:, None], x[..., None].astype(int), x / 255):
        np.save("x.npy", array)
        np.savez("d.npz", x_test=array, y_test=[7] * 5)
        np.testing.assert_allclose(scores(cli, "x.npy", model=model), expected, atol=1e-5)
        assert evaluation(cli, "d.npz", model=model)["accuracy"] == 1
    np.savez("d.npz", x_test=x.astype(np.float32), y_test=[7] * 5)
    assert "--divide-by 255" in cli.error("evaluate", "d.npz", "--model", model)
    assert evaluation(cli, "d.npz", "--divide-by", 255, model=model)["accuracy"] == 1


def test_resized_samples_are_not_rounded(cli, rng):
    """The classes differ in how many pixels are 1 and not 0, which rounding after a resize would lose."""
    for at in range(80):
        image = rng.random((32, 32)) < (0.3 if at % 2 else 0.1)
        save(f"{'held' if at < 20 else 'data'}/{at % 2}/{at}.png", image.astype(np.uint8))
    reported = last_epoch(cli, "data", "--validation", "held", "--resize", 12)
    probabilities = scores(cli, "held", "-r")
    assert reported["validation_accuracy"] == evaluation(cli, "held")["accuracy"] == 1
    loss = balanced_loss(probabilities, np.arange(20) // 10)
    assert loss == pytest.approx(reported["validation_loss"], rel=2e-3, abs=1e-6)
