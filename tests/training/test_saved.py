"""The model file."""

import io
import json
import pickle
import re
from pathlib import Path

import numpy as np
import pytest
from conftest import CAT, DATA
from PIL import Image
from safetensors import safe_open
from safetensors.numpy import load_file, save_file
from toy_data import built, save

import convtool
from convtool.errors import ConvtoolError
from convtool.files.preparing import Loading
from convtool.network.saved import SavedModel, read_saved, write_model
from convtool.network.table import LAYERS

FIXTURE = DATA / "model_v1.safetensors"
STROKES, REGIONS = DATA / "strokes_v1.safetensors", DATA / "regions_v2.safetensors"
with np.load(DATA / "strokes_v1_answers.npz") as archive:
    ANSWERS = dict(archive)


def test_a_model_of_format_1_opens_whole():
    model, out = read_saved(str(FIXTURE)), io.BytesIO()
    assert (model.labels, model.size, model.loading.invert) == (("lying", "standing"), (12, 12), True)
    x = np.sin(np.arange(144.0)).reshape(12, 12) ** 2
    np.testing.assert_allclose(convtool.run(x, model=FIXTURE), [[0.363268, 0.636732]], atol=1e-5)
    write_model(out, model)
    assert out.getvalue() == FIXTURE.read_bytes()


def test_a_model_of_strokes_gives_the_answers_that_2_0_gave(cli):
    image, model, out = save("a.png", ANSWERS["image"]), ("--model", STROKES), io.BytesIO()
    np.testing.assert_allclose(cli.maps("run", image, *model), ANSWERS["probabilities"], atol=1e-5)
    np.testing.assert_array_equal(
        cli.maps("run", image, *model, "--then", "combine:argmax"), ANSWERS["argmax"]
    )
    found = json.loads(
        cli.text("evaluate", image, "--masks", save("m.png", ANSWERS["mask"]), *model, "--json")
    )
    assert (found["classes"], found["confusion"]) == (["1", "2"], [[80, 0], [0, 54]])
    write_model(out, read_saved(str(STROKES)))
    assert out.getvalue() == STROKES.read_bytes()


def test_a_model_of_format_1_knows_a_palette_by_its_colours(cli):
    mask = Image.fromarray(2 - ANSWERS["mask"])
    mask.putpalette([0, 255, 0, 255, 0, 0, 0, 0, 0])
    mask.save("mask.png")
    model = rewritten({"classes": ["#ff0000", "#00ff00"]}, original=STROKES)
    said = cli.text("evaluate", save("a.png", ANSWERS["image"]), "--masks", "mask.png", "--model", model)
    assert said.startswith("accuracy 100.00%: 134 of 134")


def test_a_model_of_format_1_is_judged_on_the_scale_of_x_train(cli, rng):
    x = rng.integers(0, 256, (30, 12, 12))
    answers = convtool.run(x[:, None] / 255, model=FIXTURE).argmax(1)
    labels = np.array(["lying", "standing"])[answers]
    np.savez("d.npz", x_train=x.astype(np.float32), x_test=x.astype(np.float32), y_test=labels)
    assert cli.text("evaluate", "d.npz", "--model", FIXTURE).startswith("accuracy 100.00%")


@pytest.mark.parametrize("shape", [(12, 12), (1, 12, 12), (1, 1, 12, 12), (1, 12, 12, 1)])
@pytest.mark.parametrize(("dtype", "white"), [("u1", 1), ("i8", 1), ("f4", 255)])
def test_a_model_of_format_1_reads_an_array_as_the_picture_that_it_holds(cli, rng, shape, dtype, white):
    """2.0 noted `white=255` where it was trained on floats of 0 to 255."""
    levels = rng.integers(0, 256, (12, 12), np.uint8)
    model = rewritten({"preparation": ["gray", "resize=12x12", f"white={white}"]})
    np.save("levels.npy", levels.astype(dtype).reshape(shape))
    of_array, of_picture = (
        cli.maps("run", path, "--model", model, "--layer", "conv1")
        for path in ("levels.npy", save("a.png", levels))
    )
    np.testing.assert_allclose(of_array, of_picture, rtol=1e-6)


def test_a_model_of_format_2_opens_whole(cli):
    """It was trained on 3 for the left half's stripes and 7 for the right's, with void between them."""
    np.save("levels.npy", ANSWERS["image"].astype(np.float32))
    labels = cli.maps("run", "levels.npy", "--model", REGIONS, "--then", "combine:argmax")[0, 0, 2:-2]
    assert (np.unique(labels[:, :28]).tolist(), np.unique(labels[:, 36:]).tolist()) == ([3], [7])
    model, out = read_saved(str(REGIONS)), io.BytesIO()
    assert (model.version, model.masks.unmarked) == (2, (0, 255))
    write_model(out, model)
    assert out.getvalue() == REGIONS.read_bytes()


@pytest.mark.parametrize(
    ("record", "said"),
    [
        ({"arrays": {"shape": [3]}}, "not the shape of an image"),
        ({"arrays": {"shape": [], "channels": 1, "float_scale": 0}}, "above 0"),
        ({"masks": {"unmarked": [0.5]}}, "not a whole number"),
        ({"masks": []}, "damaged"),
        ({"classes": ["a", "b"]}, "not the labels of a mask"),
    ],
)
def test_the_fields_of_format_2_are_checked(record, said):
    with pytest.raises(ConvtoolError, match=said):
        read_saved(rewritten(record, original=REGIONS))


@pytest.mark.parametrize(
    "middle",
    [
        *(row.example for name, row in LAYERS.items() if name not in ("dense", "flatten")),
        "conv:sobel abs conv:roberts,mode=same,border=wrap conv:2,2x4,mode=same,stride=2x1,bias=1",
        "conv:laws,per-channel,dilation=2,padding=3 threshold:0.25,binary,below combine:max,every=5",
        "conv:3,3,mode=same relu conv:3,3,mode=same merge:max,relu1 merge:concat",
        "pool:3,stride=2,method=std,ceil pool:2,mode=same leaky-relu:0.3 pool:global",
    ],
)
def test_a_model_has_just_the_layers_that_were_saved(middle, rng):
    text, x = f"{middle} conv:2,1", rng.random((1, 3, 20, 21), np.float32)
    with open("m.safetensors", "wb") as out:
        write_model(out, SavedModel(built(text, x.shape[1:]), 3, Loading(), ["a", "b"]))
    np.testing.assert_array_equal(convtool.run(x, model="m.safetensors"), convtool.run(x, text, seed=1))


def rewritten(record=(), tensors=(), original=FIXTURE):
    with safe_open(original, "numpy") as file:
        text = json.dumps(json.loads(file.metadata()["convtool"]) | dict(record))
    save_file(load_file(original) | dict(tensors), "m.safetensors", {"convtool": text})
    return "m.safetensors"


@pytest.mark.parametrize(
    ("record", "said"),
    [
        ({"version": 3}, "from a newer convtool"),
        ({"channels": 2.5}, "not a whole number"),
        ({"channels": 3}, "conv1: the filters have 1 channel"),
        ({"layers": []}, "no layers"),
        ({"layers": "relu"}, "not a list of texts"),
        ({"layers": ["relu"] * 1000}, "over the limit"),
        ({"layers": ["conv:kernel=other.npy"]}, "unknown key"),
        ({"layers": ["conv:padding=100000"]}, "over the limit"),
        ({"layers": ["system"]}, "unknown layer"),
        ({"preparation": ["resize=900000x900000"]}, "over the limit"),
        ({"preparation": ["max-megapixels=1e9"]}, "unknown key"),
        ({"deviation": [0]}, "above 0"),
        ({"mean": None}, "damaged"),
        ({"maps": {"conv1": ["one"]}}, "do not match"),
        ({"classes": ["a", "b", "c"]}, "3 classes for 2 outputs"),
    ],
)
def test_every_field_is_checked(record, said):
    with pytest.raises(ConvtoolError, match=said):
        convtool.run(np.zeros((12, 12)), model=rewritten(record))


@pytest.mark.parametrize(
    "tensor",
    [
        ("conv1.weight", np.ones((4, 3), "f")),
        ("conv1.bias", np.ones(9, "f")),
        ("conv1.bias", np.ones(4, int)),
        ("dense1.bias", np.full(2, np.nan, "f")),
    ],
)
def test_every_tensor_is_checked(tensor):
    with pytest.raises(ConvtoolError, match=tensor[0].split(".")[0]):
        read_saved(rewritten(tensors=[tensor]))


def test_a_cut_file_is_named():
    Path("m.safetensors").write_bytes(FIXTURE.read_bytes()[:-9])
    with pytest.raises(ConvtoolError, match=r"m\.safetensors: truncated"):
        convtool.run(np.zeros((12, 12)), model="m.safetensors")


def test_a_model_runs_without_any_extra_and_can_go_to_a_worker(cli):
    listed = cli.shell(f"python -X importtime -m convtool run '{CAT}' --model '{FIXTURE}'").stderr.decode()
    assert "convtool.network.saved" in listed
    assert not re.search(r"onnx|h5py|torch|matplotlib|convtool\.training", listed)
    model = read_saved(str(FIXTURE))
    assert pickle.loads(pickle.dumps(model)).record() == model.record()
