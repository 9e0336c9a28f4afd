"""What a `--kernel` stands for: a name, typed numbers or a file."""

import os
import re
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
from isal import isal_zlib

from convtool import grammar, limits
from convtool.banks import saved, tensor_files
from convtool.banks.bank import Bank, check_shape, checksum, from_array
from convtool.banks.catalogue import CATALOGUE, INSTEAD
from convtool.banks.named import named_bank
from convtool.banks.tensor_files import TensorFile, key_for
from convtool.errors import ConvtoolError, about, listing, parsing, unknown
from convtool.files.decoders.arrays import read_npy_header
from convtool.files.picture import require_real
from convtool.terms import Pair


class Supplied(NamedTuple):
    """A bank for an input with a given number of channels, which may choose among a file's tensors."""

    for_channels: Callable[[int], Bank]
    fingerprint: str
    activation: str = "none"
    takes_size: bool = False
    takes_key: bool = False
    is_trained: bool = False
    """Whether the weights were learned or drawn at random, and so are made for pixels from 0 to 1."""


def file_fingerprint(path: str) -> str:
    """The `checksum` of its bytes. Not mapped, since a file that is then rewritten would end the process."""
    crc = isal_zlib.crc32(str((os.path.getsize(path),)).encode())
    with open(path, "rb") as stream:
        while block := stream.read(1 << 20):
            crc = isal_zlib.crc32(block, crc)
    return f"{crc:08x}"


def _fixed(bank: Bank, label: str = "weights") -> Supplied:
    fingerprint = f"{label}@{checksum(bank.weights, bank.bias, np.array([bank.correlate]))}"
    # A saved bank does not say where it came from. Only random and trained ones have full filters with these.
    has_neurons = bank.activation == "sigmoid" or (bank.bias is not None and bool(bank.bias.any()))
    return Supplied(
        lambda channels: bank, fingerprint, bank.activation, is_trained=has_neurons and bank.weights.ndim == 4
    )


def supplied(spec: str | Bank, correlate: bool, size: Pair | None, key: str | None) -> Supplied:
    if isinstance(spec, Bank):
        return _fixed(spec)
    name, items = grammar.split_call(spec)
    if name.lower() in CATALOGUE:
        bank = named_bank(name.lower(), items, size)
        return _fixed(bank, name.lower())._replace(takes_size="size" in CATALOGUE[name.lower()].parameters)
    if "\0" not in spec and os.path.exists(spec):
        with about(spec):
            return _from_file(spec, correlate, key)
    if re.fullmatch(r"[^\n\[;]*\.[A-Za-z][A-Za-z0-9]+|[~.]*/\S*", spec):
        raise ConvtoolError(f"{spec}: no such kernel file")
    if name.lower() in INSTEAD:
        raise ConvtoolError(f"unknown kernel {name!r}; {INSTEAD[name.lower()]}")
    if re.fullmatch(r"[A-Za-z][\w-]*(:[\w=,./+-]*)?", spec):
        raise unknown("kernel", name, CATALOGUE)
    from convtool.banks.text import from_matrices
    from convtool.files.matrix_text import parse_matrices

    with about("the typed kernel"):
        return _fixed(from_matrices(parse_matrices(spec), correlate))


def _from_file(path: str, correlate: bool, key: str | None) -> Supplied:
    kind = tensor_files.kind_of(path) if os.path.isfile(path) else "other"  # a pipe can be read only once
    if kind == "npy":
        return _from_npy(path, correlate)
    if kind == "other" and not path.lower().endswith((".onnx", ".npy", ".npz", ".safetensors")):
        from convtool.banks.text import from_matrices
        from convtool.files.matrix_text import read_matrices

        with open(path, "rb") as stream:
            return _fixed(from_matrices(read_matrices(stream, path, limits.KERNEL_TEXT_BYTES), correlate))
    if kind == "other" and not path.lower().endswith(".onnx"):
        raise ConvtoolError(f"truncated or damaged {os.path.splitext(path)[1]} file")
    file = tensor_files.TensorFile(path)
    if saved.VERSION_KEY in file.shapes:
        return _fixed(saved.read_bank(file))
    return from_tensors(file, correlate or kind == "safetensors", key)


def _from_npy(path: str, correlate: bool) -> Supplied:
    with parsing(".npy"), open(path, "rb") as stream:
        shape, _, dtype = read_npy_header(stream)
        require_real(dtype)
        check_shape(shape)
        stream.seek(0)
        bank = from_array(np.load(stream, allow_pickle=False), correlate)

    def for_channels(channels: int) -> Bank:
        _refuse_keras_layout(os.path.basename(path), bank.weights.shape, channels)
        return bank

    return _fixed(bank)._replace(for_channels=for_channels)


def from_tensors(file: TensorFile, correlate: bool, key: str | None) -> Supplied:
    def read(key: str) -> Bank:
        weights, bias = file.layer(key)
        if file.kind == "safetensors" and weights.ndim != 4:
            raise ConvtoolError(f"{key} has shape {weights.shape}, not a convolution's (F,C,h,w)")
        # PyTorch's names come with PyTorch's convention.
        is_pytorchs = key.endswith(".weight") or f"{key}.weight" in file.shapes
        return from_array(weights, correlate or is_pytorchs, bias)

    is_trained = file.kind != "npz" or any(name.endswith(".weight") for name in file.shapes)
    if key is not None:
        return _fixed(read(key))._replace(takes_key=True, is_trained=is_trained)
    name = os.path.basename(file.path)
    candidates: dict[str, tuple[int, ...]]
    candidates = {key_for(name): shape for name, shape in file.shapes.items() if len(shape) == 4}
    candidates = candidates or {name: shape for name, shape in file.shapes.items() if len(shape) > 1}
    if not candidates:
        raise ConvtoolError("it holds no kernels")

    def for_channels(channels: int) -> Bank:
        fitting = [key for key, shape in candidates.items() if len(shape) < 4 or shape[1] == channels]
        if len(candidates) == 1 and file.kind == "npz":
            _refuse_keras_layout(name, next(iter(candidates.values())), channels)
        with about(name):
            if len(fitting) != 1:
                shown = listing([f"{key} {candidates[key]}" for key in fitting or candidates])
                count = "more than one tensor fits" if fitting else "no tensor fits"
                cure = "choose with --key" if fitting else "try --gray, or --key"
                raise ConvtoolError(f"{count} an input of {channels} channels; {cure}: {shown}")
            return read(fitting[0])

    as_written = correlate or any(name.endswith(".weight") for name in file.shapes)
    return Supplied(
        cache(for_channels), f"weights@{file_fingerprint(file.path)}{'+' * as_written}", is_trained=is_trained
    )


def _refuse_keras_layout(name: str, shape: tuple[int, ...], channels: int) -> None:
    if len(shape) < 4 or shape[2] not in (channels, 1, 3):
        return
    fits_ours = shape[1] == channels
    square_kernel_first = shape[0] == shape[1] > 1 and shape[2] != shape[3]
    if (square_kernel_first and (shape[2] == channels or not fits_ours)) or (
        not fits_ours and shape[2] == channels and shape[1] not in (1, 3)
    ):
        raise ConvtoolError(
            f"{name} has shape {shape}, which looks like Keras's (h,w,C,F); save w.transpose(3, 2, 0, 1) "
            "and pass --correlate"
            + (". If it is (F,C,h,w), put it in an .npz and name it with --key" * fits_ours)
        )
