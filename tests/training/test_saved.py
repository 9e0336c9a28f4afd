"""The model file."""

import io
import json
import pickle
import re
from pathlib import Path

import numpy as np
import pytest
from conftest import CAT, DATA
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

import convtool
from convtool.errors import ConvtoolError
from convtool.files.preparing import Loading
from convtool.models.saved import SavedModel, read_saved, write_model
from convtool.models.table import LAYERS
from convtool.models.text import read_network

FIXTURE = DATA / "model_v1.safetensors"


def test_a_model_of_format_1_opens_whole():
    model, out = read_saved(str(FIXTURE)), io.BytesIO()
    assert (model.labels, model.size, model.loading.invert) == (("lying", "standing"), (12, 12), True)
    x = np.sin(np.arange(144.0)).reshape(12, 12) ** 2
    np.testing.assert_allclose(convtool.run(x, model=FIXTURE), [[0.363268, 0.636732]], atol=1e-5)
    write_model(out, model)
    assert out.getvalue() == FIXTURE.read_bytes()


@pytest.mark.parametrize(
    "middle",
    [
        *(row.example for name, row in LAYERS.items() if name not in ("dense", "flatten")),
        "conv:sobel abs conv:roberts,mode=same,border=wrap conv:2,2x4,mode=same,stride=2x1,bias=1",
        "conv:laws,per-channel,dilation=2,padding=3 threshold:0.25,binary,below combine:max,every=5",
        "pool:3,stride=2,method=std,ceil pool:2,mode=same leaky-relu:0.3 pool:global",
    ],
)
def test_a_model_has_just_the_layers_that_were_saved(middle, rng):
    text, x = f"{middle} conv:2,1", rng.random((1, 3, 20, 21), np.float32)
    blueprint = read_network(text, 1)[0]
    layers = zip(
        [each.kind for each in blueprint.steps.values()], blueprint.network(x.shape[1:]), strict=True
    )
    with open("m.safetensors", "wb") as out:
        write_model(out, SavedModel(list(layers), 3, Loading(), ["a", "b"]))
    np.testing.assert_array_equal(convtool.run(x, model="m.safetensors"), convtool.run(x, text, seed=1))


def rewritten(record=(), tensors=()):
    with safe_open(FIXTURE, "numpy") as file:
        text = json.dumps(json.loads(file.metadata()["convtool"]) | dict(record))
    save_file(load_file(FIXTURE) | dict(tensors), "m.safetensors", {"convtool": text})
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
    assert "convtool.models.saved" in listed
    assert not re.search(r"onnx|h5py|torch|matplotlib|convtool\.training", listed)
    model = read_saved(str(FIXTURE))
    assert pickle.loads(pickle.dumps(model)).record() == model.record()
