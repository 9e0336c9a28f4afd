"""Read a `--kernel` that is a file: text, an array, a saved bank, or one layer of a model's tensors."""

import os
from functools import cache

import numpy as np
from isal import isal_zlib

from convtool import limits
from convtool.banks import saved, tensor_files
from convtool.banks.bank import Bank, check_shape, from_array
from convtool.banks.supplied import Supplied, from_bank
from convtool.banks.tensor_files import TensorFile, key_for
from convtool.errors import ConvtoolError, about, listing, parsing
from convtool.files.decoders.arrays import read_npy_header
from convtool.files.picture import require_real
from convtool.terms import Shape

READ_BYTES = 1 << 20
TENSOR_EXTENSIONS = (".npy", ".npz", ".safetensors")


def from_file(path: str, correlate: bool, key: str | None) -> Supplied:
    """Supply the kernels of a file, whose kind is told by its content."""
    # A pipe can be read only once, so it is taken for text without a look at its first bytes.
    kind = tensor_files.kind_of(path) if os.path.isfile(path) else "other"
    if kind == "npy":
        return _from_npy(path, correlate)
    # An ONNX file goes on to `TensorFile`, which refuses it as a whole model.
    if kind == "other" and not path.lower().endswith(".onnx"):
        if path.lower().endswith(TENSOR_EXTENSIONS):
            raise ConvtoolError(f"truncated or damaged {os.path.splitext(path)[1]} file")
        return _from_text_file(path, correlate)
    file = TensorFile(path)
    if saved.VERSION_KEY in file.shapes:
        return from_bank(saved.read_bank(file))
    return from_tensors(file, correlate or kind == "safetensors", key)


def _from_text_file(path: str, correlate: bool) -> Supplied:
    from convtool.banks.text import from_matrices
    from convtool.files.matrices.text import read_matrices

    with open(path, "rb") as stream:
        return from_bank(from_matrices(read_matrices(stream, path, limits.KERNEL_TEXT_BYTES), correlate))


def _from_npy(path: str, correlate: bool) -> Supplied:
    with parsing(".npy"), open(path, "rb") as stream:
        # The header is checked first, so that an array that is too large is never loaded.
        shape, _, dtype = read_npy_header(stream)
        require_real(dtype)
        check_shape(shape)
        stream.seek(0)
        bank = from_array(np.load(stream, allow_pickle=False), correlate)

    def for_channels(channels: int) -> Bank:
        _refuse_keras_layout(os.path.basename(path), bank.weights.shape, channels)
        return bank

    return from_bank(bank)._replace(for_channels=for_channels)


def from_tensors(file: TensorFile, correlate: bool, key: str | None) -> Supplied:
    """Supply the layer that `key` names, or without a key, the only one that fits the input's channels."""
    has_pytorch_names = any(name.endswith(".weight") for name in file.shapes)
    is_trained = file.kind != "npz" or has_pytorch_names
    if key is not None:
        return from_bank(_read_layer(file, key, correlate))._replace(takes_key=True, is_trained=is_trained)
    file_name = os.path.basename(file.path)
    candidates = _kernel_shapes(file)

    @cache
    def for_channels(channels: int) -> Bank:
        if len(candidates) == 1 and file.kind == "npz":
            (shape,) = candidates.values()
            _refuse_keras_layout(file_name, shape, channels)
        with about(file_name):
            return _read_layer(file, _key_that_fits(candidates, channels), correlate)

    fingerprint = f"weights@{_file_checksum(file.path)}"
    if correlate or has_pytorch_names:
        fingerprint += "+"  # The same file gives other maps when its kernels are not flipped.
    return Supplied(for_channels, fingerprint, is_trained=is_trained)


def _read_layer(file: TensorFile, key: str, correlate: bool) -> Bank:
    weights, bias = file.layer(key)
    if file.kind == "safetensors" and weights.ndim != 4:
        raise ConvtoolError(f"{key} has shape {weights.shape}, not a convolution's (F,C,h,w)")
    # Weights that are named as PyTorch names them also slide as in PyTorch, without a flip.
    has_pytorch_name = key.endswith(".weight") or f"{key}.weight" in file.shapes
    return from_array(weights, correlate or has_pytorch_name, bias)


def _kernel_shapes(file: TensorFile) -> dict[str, Shape]:
    """Return by key the shapes of the 4-D tensors, or failing those, of any with two axes or more."""
    shapes: dict[str, Shape]
    shapes = {key_for(name): shape for name, shape in file.shapes.items() if len(shape) == 4}
    if not shapes:
        shapes = {name: shape for name, shape in file.shapes.items() if len(shape) > 1}
    if not shapes:
        raise ConvtoolError("it holds no kernels")
    return shapes


def _key_that_fits(candidates: dict[str, Shape], channels: int) -> str:
    fitting = [key for key, shape in candidates.items() if len(shape) < 4 or shape[1] == channels]
    if len(fitting) == 1:
        return fitting[0]
    shown = listing([f"{key} {candidates[key]}" for key in fitting or candidates])
    if fitting:
        raise ConvtoolError(
            f"more than one tensor fits an input of {channels} channels; choose with --key: {shown}"
        )
    raise ConvtoolError(f"no tensor fits an input of {channels} channels; try --gray, or --key: {shown}")


def _file_checksum(path: str) -> str:
    """Return what `checksum` would give for an array of the file's bytes.

    The file is read and not mapped, because rewriting a mapped file would end the process.
    """
    shape = (os.path.getsize(path),)
    crc = isal_zlib.crc32(str(shape).encode())
    with open(path, "rb") as stream:
        while block := stream.read(READ_BYTES):
            crc = isal_zlib.crc32(block, crc)
    return f"{crc:08x}"


def _refuse_keras_layout(file_name: str, shape: Shape, channels: int) -> None:
    if not _looks_like_keras(shape, channels):
        return
    message = (
        f"{file_name} has shape {shape}, which looks like Keras's (h,w,C,F); save w.transpose(3, 2, 0, 1) "
        "and pass --correlate"
    )
    if shape[1] == channels:
        message += ". If it is (F,C,h,w), put it in an .npz and name it with --key"
    raise ConvtoolError(message)


def _looks_like_keras(shape: Shape, channels: int) -> bool:
    """Tell whether weights are more likely Keras's (h, w, C, F) than our (F, C, h, w), for this input."""
    if len(shape) < 4:
        return False
    usual_channels = (1, 3)
    fits_as_ours = shape[1] == channels
    fits_as_keras = shape[2] == channels
    square_only_as_keras = shape[0] == shape[1] > 1 and shape[2] != shape[3]
    if fits_as_ours:
        return fits_as_keras and square_only_as_keras
    if fits_as_keras:
        return square_only_as_keras or shape[1] not in usual_channels
    return square_only_as_keras and shape[2] in usual_channels
