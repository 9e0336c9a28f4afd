"""Keras layers whose result depends on how they are called, or on the version that saved them."""

import json
import zipfile

import numpy as np
import pytest
from conftest import DATA, pixels
from skimage.transform import resize

CASES, KERAS = DATA / "cases" / "models", DATA / "keras"
IN40 = CASES / "in40.png"


def edited(source, change=lambda layers: None, version=None):
    """Copy a .keras file with its list of layers changed, or as if another version had saved it."""
    with zipfile.ZipFile(source) as original, zipfile.ZipFile("model.keras", "w") as copy:
        config, metadata = (json.loads(original.read(name)) for name in ("config.json", "metadata.json"))
        change(config["config"]["layers"])
        copy.writestr("config.json", json.dumps(config))
        copy.writestr("metadata.json", json.dumps({"keras_version": version or metadata["keras_version"]}))
        copy.writestr("model.weights.h5", original.read("model.weights.h5"))
    return "model.keras"


@pytest.mark.parametrize("version", ["2.22.0", "3.5.0", "3.7.0", "3.8.0", "3.15.1", "3.16.0"])
def test_a_model_predicts_as_in_the_keras_that_saved_it(cli, version):
    result = cli.maps("run", KERAS / "input.png", "--model", KERAS / "versions" / f"{version}.keras")
    np.testing.assert_allclose(result, np.load(KERAS / "versions" / f"{version}.npy"), atol=1e-4)


@pytest.mark.parametrize(
    ("model", "from_keras", "digits"),
    [("bn3.16.0.keras", [3.88, 3.09, 4.82], 2), ("crop3.5.0.keras", [1.048, 0.143, 1.525], 3)],
)
def test_training_mode_and_random_crop(cli, model, from_keras, digits):
    result = cli.maps("run", IN40, "--model", CASES / model)
    np.testing.assert_allclose(result[0, :3], from_keras, atol=0.5 * 10**-digits)


def test_random_crop_of_keras_2_6_resizes_before_it_crops(cli):
    def any_size(layers):
        layers[0]["config"]["batch_shape"] = [None, None, None, 3]

    model = edited(CASES / "crop3.5.0.keras", any_size, "2.6.0")
    result = cli.maps("run", KERAS / "input.png", "--model", model, "--layer", "random_crop")
    covering = resize(pixels(KERAS / "input.png") / 255, (28, 24), order=1, mode="edge", anti_aliasing=False)
    np.testing.assert_allclose(result[0], covering[2:26].transpose(2, 0, 1), atol=1e-5)


def test_l2_normalisation_without_an_axis_takes_them_all(cli):
    run = ("run", IN40, "--model", CASES / "l2.keras")
    maps = cli.maps(*run, "--layer", "conv2d_10")
    np.testing.assert_allclose(cli.maps(*run), maps / np.linalg.norm(maps), atol=1e-6)


def test_bicubic_resizing_runs_with_every_layer_written(cli):
    run = ("run", IN40, "--model", CASES / "bic3.16.0.keras")
    resized, _, last = map(np.load, cli.text(*run, "--layer", "all", "-o", "x.npy").split())
    np.testing.assert_allclose(last, cli.maps(*run), atol=1e-6)
    # Keras resizes with Keys's cubic, and leaves out the taps that fall outside the image.
    distances = np.abs((np.arange(24)[:, None] + 0.5) * 40 / 24 - 0.5 - np.arange(40))
    near, far = np.polyval([1.5, -2.5, 0, 1], distances), np.polyval([-0.5, 2.5, -4, 2], distances)
    weights = np.select([distances < 1, distances < 2], [near, far])
    weights /= weights.sum(1, keepdims=True)
    expected = weights @ (pixels(IN40).transpose(2, 0, 1) / 255) @ weights.T
    np.testing.assert_allclose(resized[0], expected, atol=1e-5)


def in_place_of_batch_norm(kind, module="keras.layers", keywords=None, **settings):
    def change(layers):
        layers[2].update(class_name=kind, module=module, config={"name": layers[2]["name"], **settings})
        layers[2]["inbound_nodes"][0]["kwargs"] = keywords or {}

    return change


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (
            in_place_of_batch_norm("Dropout", keywords={"training": True}),
            "training=True, so its result is random",
        ),
        (in_place_of_batch_norm("RandomCrop", keywords={"training": True}), "training=True"),
        (in_place_of_batch_norm("RandomFlip", "keras_cv.src.layers"), "a RandomFlip, is not supported"),
        (in_place_of_batch_norm("Max", axis=1, initial=0), "initial=0"),
        (in_place_of_batch_norm("Softmax", axis=None), "axis=None"),
        (in_place_of_batch_norm("Rescaling", dtype="uint8"), "dtype=uint8"),
        (in_place_of_batch_norm("Rescaling", dtype={"config": {"name": "int32"}}), "dtype=int32"),
        (in_place_of_batch_norm("LayerNormalization", rms_scaling=True), "rms_scaling=True"),
    ],
)
def test_a_call_that_would_give_other_values_is_refused_by_name(cli, change, words):
    assert words in cli.error("run", IN40, "--model", edited(CASES / "bn3.16.0.keras", change))


def test_training_mode_on_a_flat_vector_is_refused(cli):
    def pool_first(layers):
        convolution, norm, pool = layers[1:]
        for layer, source in [(pool, convolution), (norm, pool)]:
            layer["inbound_nodes"][0]["args"][0]["config"]["keras_history"][0] = source["name"]

    assert "training=True" in cli.error("run", IN40, "--model", edited(CASES / "bn3.16.0.keras", pool_first))


def test_an_input_whose_channels_a_permute_moves_last(cli):
    def permute(layers):
        layers[0]["config"]["batch_shape"] = [None, 3, 40, 40]
        layers[1].update(class_name="Permute", config={"name": "permute", "dims": [2, 3, 1]})

    model = edited(CASES / "crop3.5.0.keras", permute)
    result = cli.maps("run", IN40, "--model", model, "--layer", "permute")
    np.testing.assert_allclose(result[0], pixels(IN40).transpose(2, 0, 1) / 255, atol=1e-6)


def test_a_16_bit_input_spans_its_type(cli):
    model = edited(
        CASES / "crop3.5.0.keras", lambda layers: layers[0]["config"].update(dtype="uint16"), "3.8.0"
    )
    result = cli.maps("run", IN40, "--model", model, "--layer", "random_crop")
    np.testing.assert_array_equal(result[0], pixels(IN40).transpose(2, 0, 1) * 257.0)
