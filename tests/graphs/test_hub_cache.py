"""The cache of converted models, with a tiny model in a made-up copy of the hub's own cache."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from conftest import CAT

from convtool.graphs.opening import read_model

# PyTorch and its kin warn of each other's deprecations.
pytestmark = pytest.mark.filterwarnings("ignore")

NAME, STEM, COMMIT = "hf:me/tiny@refs/pr/1", "models--me--tiny", "c0ffee" + "0" * 34
HUB_RECORD = Path("hub", STEM, "refs/refs/pr/1")
OWN_RECORD = Path("exports/exports-2", STEM, "refs/refs/pr/1")
ENTRY = Path("exports/exports-2", STEM, COMMIT)
DAMAGES = {
    "zeroed": lambda path: path.write_bytes(bytes(path.stat().st_size)),
    "cut": lambda path: path.write_bytes(path.read_bytes()[: path.stat().st_size // 2]),
    "emptied": lambda path: path.write_bytes(b""),
    "missing": Path.unlink,
    "changed": lambda path: path.write_bytes(path.read_bytes()[:-4] + b"\xff" * 4),
}


def use_caches_in(folder, monkeypatch):
    constants = pytest.importorskip("huggingface_hub").constants
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(folder / "hub"))
    variables = {
        "HF_HUB_OFFLINE": "1",
        "HF_HUB_CACHE": f"{folder}/hub",
        "CONVTOOL_CACHE": f"{folder}/exports",
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    return variables


def scores(notify=lambda text: None):
    model = read_model(NAME, notify=notify)
    return model.run(np.ones((1, 3, 32, 32), np.float32), [model.final_name()])[0]


@pytest.fixture(scope="module")
def converted(tmp_path_factory):
    """A folder that holds both caches, and the scores that timm gives for an input of ones."""
    timm, torch = pytest.importorskip("timm"), pytest.importorskip("torch")
    folder, arguments = tmp_path_factory.mktemp("caches"), {"depth": 0, "img_size": 32, "num_classes": 3}
    module = timm.create_model("test_vit", global_pool="avg", **arguments).eval()
    module.pretrained_cfg["input_size"] = 3, 32, 32
    snapshot = folder / "hub" / STEM / "snapshots" / COMMIT
    arguments["global_pool"] = "avg"
    timm.models._hub.save_for_hf(module, snapshot, model_args=arguments, safe_serialization=True)
    (folder / HUB_RECORD).parent.mkdir(parents=True)
    (folder / HUB_RECORD).write_text(COMMIT)
    with pytest.MonkeyPatch.context() as monkeypatch:
        use_caches_in(folder, monkeypatch)
        read_model(NAME)
    return folder, module(torch.ones(1, 3, 32, 32)).softmax(1).detach().numpy()


@pytest.fixture
def expected(converted, cli, tmp_path, monkeypatch):
    """Give the test a copy of the caches, and return the right scores."""
    shutil.copytree(converted[0], tmp_path, dirs_exist_ok=True)
    for name, value in use_caches_in(tmp_path, monkeypatch).items():
        monkeypatch.setitem(cli.environment, name, value)
    return converted[1]


def test_a_pull_request_is_a_revision_and_is_converted_once(cli, expected):
    shutil.rmtree("hub")
    assert cli.maps("run", CAT, "--model", NAME).shape == (1, 3)
    np.testing.assert_allclose(scores(), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        *(("model.onnx.data", damage) for damage in DAMAGES),
        *(("model.onnx", damage) for damage in ("zeroed", "missing")),
        ("checksum", "missing"),
    ],
)
def test_a_damaged_export_is_converted_again(expected, name, damage):
    DAMAGES[damage](ENTRY / name)
    notes = []
    for _ in range(2):
        np.testing.assert_allclose(scores(notes.append), expected, atol=1e-5)
    assert len(notes) == 1


@pytest.mark.parametrize("damage", DAMAGES)
@pytest.mark.parametrize("record", [OWN_RECORD, HUB_RECORD], ids=["own", "hub"])
def test_a_damaged_record_of_the_revision_costs_no_conversion(expected, record, damage):
    DAMAGES[damage](record)
    notes = []
    np.testing.assert_allclose(scores(notes.append), expected, atol=1e-5)
    assert notes == [] and OWN_RECORD.read_text() == COMMIT


def test_a_damaged_export_that_cannot_be_made_again_is_an_error(cli, expected):
    shutil.rmtree("hub")
    DAMAGES["zeroed"](ENTRY / "model.onnx.data")
    done = cli("run", CAT, "--model", NAME, status=2)
    assert b"it is not in the cache" in done.stderr and done.stdout == b""


def test_the_unchecked_exports_of_2_0_are_not_used(expected):
    Path("exports/exports-2").rename("exports/exports-1")
    notes = []
    np.testing.assert_allclose(scores(notes.append), expected, atol=1e-5)
    assert len(notes) == 1
