"""Files that people take for models or weights, but that convtool cannot read and refuses by name."""

import os
import re

from convtool.errors import ConvtoolError

HEAD_BYTES = 64
TO_ONNX = "export the model to ONNX"
# The next two tables map a pattern for a file's first bytes to what the error says of that file. A stand-in
# is what a clone or a download left in place of the real file.
STAND_INS = {
    rb"version https://(git-lfs|hawser)\.github\.com/spec/": (
        "a Git LFS pointer, not the file itself; fetch that with `git lfs pull`"
    ),
    rb"(\.\./)*(\.git)?/annex/objects/": (
        "a git-annex pointer, not the file itself; fetch that with `git annex get`"
    ),
    rb"(?i)\s*<(!doctype html|html)": "a web page, not the file itself; download the raw file",
}
FORMATS = {
    rb"..\0\0TFL3": "a TFLite model; use the Keras file, or convert it with tf2onnx's --tflite option",
    rb"..\0\0ORTM": "a model in ONNX Runtime's own ORT format; use the .onnx file that it was made from",
    rb"..\0\0ET\d\d": f"an ExecuTorch program; {TO_ONNX}",
    rb"GGUF": f"a GGUF file; {TO_ONNX}",
    rb"7767517\r?\n[0-9]+ [0-9]+\r?\n[A-Z]": f"an ncnn model; {TO_ONNX}",
    # A safetensors file starts with a length, which can be the same three bytes.
    rb"\x1f\x8b\x08(?!.\0\0\0\0\{)": "a gzip archive; unpack it first",
}
# These formats have no signature.
EXTENSIONS = {
    ".tflite": "a TFLite model",
    ".pb": "a TensorFlow graph or SavedModel",
    ".pbtxt": "a TensorFlow graph",
    ".mlmodel": "a Core ML model",
    ".caffemodel": "a Caffe model",
    ".prototxt": "a Caffe model",
    ".weights": "a Darknet model",
    ".engine": "a TensorRT engine",
    ".plan": "a TensorRT engine",
    ".trt": "a TensorRT engine",
    ".xml": "an OpenVINO model",
    ".pdmodel": "a PaddlePaddle model",
    ".params": "an MXNet model",
    ".t7": "a Torch7 model",
}
# An ONNX file starts with its version. A SavedModel starts with version 1, and a TensorFlow graph with none.
ONNX_START = re.compile(rb"\x08[^\x00\x01]")


def read_head(path: str) -> bytes:
    """Read a file's first bytes, and refuse the file if they show a stand-in or a foreign format."""
    return _read_head_refusing(path, STAND_INS | FORMATS)


def refuse_stand_in(path: str) -> None:
    """Refuse what a clone or a download left in place of a file. The file itself may hold any bytes."""
    _read_head_refusing(path, STAND_INS)


def _read_head_refusing(path: str, signatures: dict[bytes, str]) -> bytes:
    with open(path, "rb") as stream:
        head = stream.read(HEAD_BYTES)
    for pattern, description in signatures.items():
        if re.match(pattern, head, re.DOTALL):
            raise ConvtoolError(f"it is {description}")
    return head


def refuse_by_extension(path: str) -> None:
    """Refuse a file whose content was not recognised, if it is empty or has a foreign extension."""
    extension = os.path.splitext(path)[1].lower()
    head = read_head(path)
    if not head:
        raise ConvtoolError("the file is empty")
    # Core ML's files start as ONNX's do. Under the other names, an ONNX file still runs.
    if ONNX_START.match(head) and extension != ".mlmodel":
        return
    if extension in EXTENSIONS:
        raise ConvtoolError(
            f"by its name it is {EXTENSIONS[extension]}, which convtool cannot read; {TO_ONNX}"
        )
    if extension == ".json":
        raise ConvtoolError(
            "it is JSON, as a TensorFlow.js model or a configuration is; give a Keras or ONNX file, or the "
            "folder of a hub model"
        )
    if extension in (".h5", ".hdf5", ".keras", ".safetensors", ".npz"):
        raise ConvtoolError(f"truncated or damaged {extension} file (it does not start as one)")
