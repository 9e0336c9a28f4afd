import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from conftest import CAT, DATA

from convtool.graphs.opening import read_model

h5py = pytest.importorskip("h5py")
KERAS = DATA / "keras"
GRAPHS = [
    path
    for folder in [KERAS / "graphs", *filter(None, [os.environ.get("CONVTOOL_KERAS_MODELS")])]
    for path in sorted(Path(folder).iterdir())
    if path.suffix in (".keras", ".h5")
]


def ours(values):
    """One image's values, from Keras's order of axes to convtool's."""
    return values.transpose(0, 3, 1, 2) if values.ndim == 4 else values


@pytest.mark.parametrize("path", sorted(KERAS.glob("*_v*")), ids=lambda path: path.name)
def test_sequential_models_match_keras(cli, path):
    expected = json.loads((KERAS / "expected.json").read_text())[path.stem]
    np.testing.assert_allclose(cli.maps("run", KERAS / "input.png", "--model", path)[0], expected, atol=1e-5)


@pytest.mark.parametrize("path", GRAPHS, ids=lambda path: path.name)
def test_functional_models_match_keras_at_every_layer(path):
    model, expected = read_model(str(path)), dict(np.load(path.with_suffix(".npz")))
    image = ours(expected.pop("image")[None])
    assert model.white == (255 if image.max() > 1 else 1)
    # Alone, the result takes the runtime's fused road.
    np.testing.assert_allclose(
        model.run(image, [model.final_name()])[0], ours(expected.pop("result")), atol=1e-5
    )
    for (name, values), result in zip(expected.items(), model.run(image, list(expected)), strict=True):
        scale = max(1, np.abs(values).max())
        np.testing.assert_allclose(result, ours(values), atol=1e-4 * scale, rtol=0, err_msg=name)


@pytest.mark.parametrize("name", ["teachable_machine", "resizing", "autoencoder"])
def test_other_peoples_models_match_keras(cli, shared, name):
    stem = shared / "models" / name
    result = cli.maps("run", f"{stem}_input.png", "--model", f"{stem}.h5")
    np.testing.assert_allclose(result, np.load(f"{stem}_output.npy"), atol=1e-4)


@pytest.mark.parametrize("file", ["transfer_v2.h5", "transfer_v3.keras"])
def test_inner_and_shared_layers_have_names(cli, file):
    model = ("--model", KERAS / "graphs" / file)
    layers = {each["name"]: each for each in json.loads(cli.text("summary", *model, "--json"))}
    assert [layers[name]["params"] for name in ("shared", "shared@2", "shared@4")] == [84, 0, 0]
    first, *others = (
        cli.maps("run", KERAS / "input.png", *model, "--layer", name)
        for name in ("deep", "base/top/deep", "base")
    )
    assert first.shape == (1, 4, 11, 9)
    np.testing.assert_array_equal(others, [first, first])


def edited(change, source=DATA / "digits.h5"):
    shutil.copy(source, "model.h5")
    with h5py.File("model.h5", "r+") as file:
        config = json.loads(file.attrs["model_config"])
        change(config, config["config"]["layers"], file)
        file.attrs["model_config"] = json.dumps(config)
    return "model.h5"


def test_an_inner_models_weights_are_found_by_order_where_their_names_say_nothing(cli):
    def rename(model, layers, file):
        group = file["model_weights/base"]
        for index, name in enumerate(group.attrs["weight_names"]):
            group.move(name, f"variable_{index}")
        group.attrs["weight_names"] = [f"variable_{at}" for at in range(index + 1)]

    source = KERAS / "graphs" / "transfer_v2.h5"
    result = cli.maps("run", KERAS / "input.png", "--model", edited(rename, source))
    np.testing.assert_allclose(result, np.load(source.with_suffix(".npz"))["result"], atol=1e-5)


def setting(index, **values):
    return lambda model, layers, file: layers[index]["config"].update(values)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (
            lambda model, layers, file: layers[2].update(class_name="Lambda"),
            "max_pooling2d, a Lambda, is not",
        ),
        (lambda model, layers, file: layers[1].update(module="mine"), "conv2d, a Conv2D, is not"),
        (setting(3, padding="causal"), "conv2d_1: the setting padding=causal"),
        (setting(1, activation="mine"), "activation=mine"),
        (setting(-1, lora_rank=4), "lora_rank=4"),
        (setting(1, use_bias=False), "do not match"),
        (lambda model, layers, file: model.update(class_name="MyNet"), "a MyNet, a class whose code"),
        (lambda model, layers, file: file.__setitem__("extra", h5py.ExternalLink("other.h5", "/")), "link"),
        (lambda model, layers, file: file.create_dataset("extra", (1,), "f4", external="other.bin"), "link"),
    ],
)
def test_what_is_not_understood_is_refused_by_name(cli, change, words):
    assert words in cli.error("run", CAT, "--model", edited(change))
