"""Files that are no model that convtool can read are named for what they are."""

import gzip
import shutil
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest
from conftest import CAT, DATA

CASES = DATA / "cases" / "models"
POINTER = (CASES / "pointer.h5").read_bytes()


@pytest.mark.parametrize(
    "command",
    [
        ["run", CAT, "--model"],
        ["summary", "--model"],
        ["bank", "show", "-o", "x.png", "--model"],
        ["run", CAT, "--net", "conv:key=0", "--weights"],
        ["filter", CAT, "-k"],
    ],
    ids=["run", "summary", "bank", "weights", "kernel"],
)
@pytest.mark.parametrize(
    ("file", "words"), [("tiny.tflite", "a TFLite model"), ("pointer.h5", "Git LFS pointer")]
)
def test_wherever_a_model_or_weights_are_opened(cli, command, file, words):
    assert words in cli.error(*command, CASES / file)


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("m.onnx", POINTER, "Git LFS pointer"),
        ("m.safetensors", POINTER, "Git LFS pointer"),
        ("m.onnx", (CASES / "tiny.tflite").read_bytes(), "TFLite"),
        ("m.onnx", b"/annex/objects/MD5E-s9--00.onnx\n", "git-annex pointer"),
        ("m.h5", b"\n\n<!DOCTYPE html>\n<html>", "web page"),
        ("m.ort", b"\x14\0\0\0ORTM", "ORT format"),
        ("m.pte", b"\x1c\0\0\0ET12", "ExecuTorch"),
        ("m.gguf", b"GGUF\3\0\0\0", "GGUF"),
        ("m.param", b"7767517\n3 3\nInput data 0 1 data\n", "ncnn"),
        ("m.tar.gz", gzip.compress(b"model", mtime=0), "gzip"),
        ("frozen.pb", b"\n\x10\n\x01x\x12\x0bPlaceholder", "TensorFlow"),
        ("saved_model.pb", b"\x08\x01\x12\x00", "TensorFlow"),
        ("m.mlmodel", b"\x08\x04\x12\x00", "Core ML"),
        ("m.caffemodel", b"\n\x05LeNet", "Caffe"),
        ("model.json", b'{"modelTopology": {}}', "TensorFlow.js"),
        ("m.h5", bytes(100), "damaged .h5 file"),
        ("m.onnx", b"", "empty"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_formats(cli, name, content, words):
    Path(name).write_bytes(content)
    assert words in cli.error("run", CAT, "--model", name)


def test_a_zip_that_holds_a_model(cli):
    with zipfile.ZipFile("converted.zip", "w") as archive:
        archive.write(DATA / "digits.h5", "keras_model.h5")
    assert "keras_model.h5; unpack it" in cli.error("run", CAT, "--model", "converted.zip")


def test_an_onnx_file_runs_under_another_formats_extension(cli):
    shutil.copy(DATA / "digits.onnx", "model.pb")
    np.testing.assert_array_equal(
        cli.maps("run", CAT, "--model", "model.pb"), cli.maps("run", CAT, "--model", DATA / "digits.onnx")
    )


def test_a_pointer_in_place_of_external_data(cli):
    model = onnx.load(DATA / "digits.onnx")
    onnx.save(model, "m.onnx", save_as_external_data=True, location="m.data")
    Path("m.data").write_bytes(POINTER)
    assert "m.data: it is a Git LFS pointer" in cli.error("run", CAT, "--model", "m.onnx")


def test_a_pointer_in_a_hub_models_folder(cli):
    Path("clone").mkdir()
    Path("clone/config.json").write_text("{}")
    Path("clone/model.safetensors").write_bytes(POINTER)
    assert "model.safetensors: it is a Git LFS pointer" in cli.error("run", CAT, "--model", "clone")
