"""Against timm and transformers themselves. These need the `hub` extra, and download their models."""

import json
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from conftest import CAT, pixels
from PIL import Image

from convtool.graphs.opening import read_model
from convtool.terms import IMAGENET

RESNET = "timm/resnet18.a1_in1k"
# PyTorch and its kin warn of each other's deprecations.
pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(autouse=True)
def own_cache(cli, tmp_path_factory, monkeypatch):
    """The tests convert the models afresh, and leave the user's own alone."""
    folder = str(tmp_path_factory.getbasetemp() / "exports")
    monkeypatch.setenv("CONVTOOL_CACHE", folder)
    monkeypatch.setitem(cli.environment, "CONVTOOL_CACHE", folder)


@pytest.fixture
def torch():
    pytest.importorskip("timm"), pytest.importorskip("transformers")
    return pytest.importorskip("torch")


@pytest.fixture
def resnet(torch):
    """The module, and the cat as it takes it."""
    import timm

    read_model(f"hf:{RESNET}")  # the first use says on stderr that it converts the model
    module = timm.create_model(f"hf-hub:{RESNET}", pretrained=True).eval()
    prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(module))
    return module, prepare(Image.fromarray(pixels(CAT)))[None]


def test_resnet_18_knows_the_cat(cli, resnet):
    model = read_model(f"hf:{RESNET}")
    (scores,) = cli.maps("run", CAT, "--model", f"hf:{RESNET}")
    assert (scores.argmax(), model.labels[285]) == (285, "Egyptian cat")
    assert scores.max() == pytest.approx(0.96, abs=0.01)
    np.testing.assert_allclose(scores, resnet[0](resnet[1]).softmax(1).detach()[0], atol=5e-4)
    assert cli.text("summary", "--model", f"hf:{RESNET}").endswith(
        "resized to cover 235x235, then cropped to the middle 224x224 (bicubic); RGB, from 0 to 1; "
        "minus 0.485, 0.456, 0.406; divided by 0.229, 0.224, 0.225.\n"
    )
    layers = json.loads(cli.text("summary", "--model", f"hf:{RESNET}", "--json"))
    assert [layer["name"] for layer in layers[:5]] == ["conv1", "bn1", "act1", "maxpool", "layer1.0.conv1"]
    assert sum(layer["params"] for layer in layers) == sum(each.numel() for each in resnet[0].parameters())


def test_modules_match_pytorch(resnet):
    module, image = resnet
    names, seen = ["conv1", "bn1", "layer2.0.downsample", "layer3.1.conv2", "layer3", "global_pool", "fc"], {}
    for name in names:
        module.get_submodule(name).register_forward_hook(
            lambda _, inputs, output, name=name: seen.update({name: output.detach().clone()})
        )
    module(image)
    model = read_model(f"hf:{RESNET}")
    for name, result in zip(names, model.run(image.numpy(), names), strict=True):
        np.testing.assert_allclose(
            result, seen[name], atol=1e-4 * seen[name].abs().max().item(), err_msg=name
        )
    np.testing.assert_array_equal(model.kernels("conv1"), module.conv1.weight.detach())


def test_shifting_channels_gives_autograds_derivatives(resnet, torch):
    module, image = resnet
    maps = module.forward_features(image)
    (gradient,) = torch.autograd.grad(module.forward_head(maps)[0, 285], maps)
    model, steps = read_model(f"hf:{RESNET}"), np.eye(513, 512)[..., None, None]
    (scores,) = model.run_changed(image[0].numpy(), "layer4", steps, [model.scores_name()], add=True)
    np.testing.assert_allclose(scores[:-1, 285] - scores[-1, 285], gradient[0].sum((1, 2)), atol=1e-4)


def test_a_cached_model_needs_neither_pytorch_nor_the_hub(cli, torch):
    read_model(f"hf:{RESNET}")
    command = f"HF_HOME=$PWD/none HF_HUB_OFFLINE=1 {sys.executable} -X importtime -m convtool"
    done = cli.shell(f"{command} run {CAT} --model hf:{RESNET} --top 1")
    imported = {line.split()[-1] for line in done.stderr.decode().splitlines()}
    assert b",285," in done.stdout and imported.isdisjoint({"torch", "huggingface_hub", "onnx"})


@pytest.mark.parametrize("name", ["microsoft/resnet-50", "facebook/dinov2-small"])
def test_transformers_models_match_their_library(cli, torch, name):
    import transformers

    is_classifier = "resnet" in name
    kind = transformers.AutoModelForImageClassification if is_classifier else transformers.AutoModel
    prepare = transformers.AutoImageProcessor.from_pretrained(name)
    image = prepare(Image.fromarray(pixels(CAT)), return_tensors="pt")["pixel_values"]
    with torch.no_grad():
        outputs = kind.from_pretrained(name)(image)
    expected = (outputs.logits.softmax(1) if is_classifier else outputs.pooler_output).numpy()
    model = read_model(f"hf:{name}")
    np.testing.assert_allclose(model.run(image.numpy(), [model.final_name()])[0], expected, atol=2e-4)
    result = cli.maps("run", CAT, "--model", f"hf:{name}")
    assert np.linalg.norm(result - expected) < 0.005 * np.linalg.norm(expected)
    if not is_classifier:
        patches = outputs.last_hidden_state[0, 1:].T.reshape(1, 384, 16, 16)
        np.testing.assert_allclose(model.run(image.numpy(), ["layernorm"])[0], patches, atol=2e-3)


def test_a_folder_is_exported_again_when_its_weights_or_the_size_change(torch):
    import timm

    module = timm.create_model("test_resnet", num_classes=2).eval()
    for seed, size in [(0, None), (1, None), (1, (64, 96))]:
        torch.nn.init.normal_(module.fc.bias, generator=torch.Generator().manual_seed(seed))
        timm.models._hub.save_for_hf(module, "mine", {"label_names": ["no", "yes"]}, safe_serialization=True)
        model = read_model("mine", size)
        image = torch.ones(1, 3, *size or module.pretrained_cfg["input_size"][1:])
        expected = module(image).softmax(1).detach()
        np.testing.assert_allclose(model.run(image.numpy(), [model.final_name()])[0], expected, atol=1e-5)
        assert model.labels == ["no", "yes"]


def test_a_models_own_code_is_never_run(cli, torch):
    os.mkdir("mine")
    Path("mine/config.json").write_text('{"model_type": "mine", "auto_map": {"AutoConfig": "mine.Config"}}')
    Path("mine/mine.py").write_text("open('ran', 'w')")
    shutil.copy(CAT, "mine/model.safetensors")
    assert "code of its own" in cli.error("run", CAT, "--model", "mine")


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ([], "no config.json"),
        (["config.json", "pytorch_model.bin"], "no model.safetensors"),
        (["saved_model.pb"], "SavedModel"),
    ],
)
def test_a_folder_that_is_no_model_is_named(cli, files, words):
    os.mkdir("mine")
    for name in files:
        Path("mine", name).write_text("{}")
    assert words in cli.error("run", CAT, "--model", "mine")


@pytest.mark.parametrize(
    "name", ["hf:", "hf:resnet", "hf:../x", "hf:a/b/c", "hf:a/b@refs/../../x", "hf:a/b@/x"]
)
def test_a_malformed_name_is_refused(cli, name):
    assert "hf:OWNER/NAME" in cli.error("run", CAT, "--model", name)


@pytest.mark.parametrize(
    ("options", "layer", "target", "within"),
    [([], "layer4", 285, 0.002), (["--class", "tabby", "--layer", "layer4.0"], "layer4.0", 281, 0.02)],
)
def test_grad_cam_is_autograds(cli, torch, resnet, options, layer, target, within):
    """At an inner layer, the differences step over the corners of later ReLUs."""
    (module, x), seen = resnet, []
    module.get_submodule(layer).register_forward_hook(lambda _, inputs, maps: seen.append(maps))
    (gradient,) = torch.autograd.grad(module(x)[0, target], seen)
    expected = (gradient.mean((2, 3), keepdim=True) * seen[0]).sum(1, keepdim=True).relu().detach()
    heat = cli.maps("heatmap", CAT, "--model", f"hf:{RESNET}", *options)
    np.testing.assert_allclose(heat, expected / expected.max(), atol=within)


def test_an_export_gives_timms_scores_for_a_batch(cli, torch, resnet):
    import onnxruntime

    (module, normalised), model = resnet, f"hf:{RESNET}"
    cli("export", "--model", model, "-o", "m.onnx")
    assert cli.text("run", CAT, "--model", "m.onnx", "--top", 1).split(",")[-2] == "Egyptian cat"
    for command in (["run"], ["run", "--layer", "layer3"], ["heatmap"]):
        expected = cli.maps(*command, CAT, "--model", model)
        np.testing.assert_allclose(cli.maps(*command, CAT, "--model", "m.onnx"), expected, rtol=0, atol=1e-4)
    batch = torch.cat([normalised, normalised.flip(2)])
    mean, deviation = torch.tensor(IMAGENET)[:, :, None, None]
    (found,) = onnxruntime.InferenceSession("m.onnx").run(None, {"image": (batch * deviation + mean).numpy()})
    np.testing.assert_allclose(found, module(batch).softmax(1).detach(), rtol=0, atol=1e-4)


def test_an_exported_transformer_keeps_its_tokens_as_maps(cli, torch):
    arguments = "--model", "hf:facebook/dinov2-small", "--layer", "encoder.layer.1"
    cli("export", *arguments, "-o", "m.onnx")
    expected = cli.maps("run", CAT, *arguments)
    assert expected.shape == (1, 384, 16, 16)
    np.testing.assert_allclose(cli.maps("run", CAT, "--model", "m.onnx"), expected, rtol=0, atol=1e-4)


def test_classes_are_named(cli, resnet):
    header, row = cli.text("run", CAT, "--model", f"hf:{RESNET}", "--top", 1).splitlines()
    assert header == "file,class1,label1,score1" and row.split(",")[1:3] == ["285", "Egyptian cat"]
