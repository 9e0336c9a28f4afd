"""Files of named tensors: `.npz` and safetensors. Only the tensors that are asked for are read."""

import math
import os
from typing import Any

import numpy as np

from convtool import limits
from convtool.banks.foreign_files import read_head, refuse_by_extension
from convtool.errors import ConvtoolError, listing, parsing, unknown
from convtool.files.decoders.arrays import read_npy_header
from convtool.files.picture import require_real
from convtool.terms import Shape

PICKLE_ADVICE = (
    "it is a pickled checkpoint, and loading one can run code. If you trust it, convert it: python -c "
    "\"import sys, torch, safetensors.torch as s; d = torch.load(sys.argv[1], map_location='cpu', "
    "weights_only=True); d = d.get('state_dict', d.get('model_state_dict', d.get('model', d))); "
    "s.save_file({k: v.contiguous().clone() for k, v in d.items() if torch.is_tensor(v)}, "
    "'weights.safetensors')\" CHECKPOINT"
)
MAX_TEXT_BYTES = 64 << 20  # for an array that does not hold numbers, whose items can be of any size
NUMERIC_KINDS = "biuf"  # NumPy's codes for booleans, signed and unsigned integers, and floats
SAFETENSORS_FLOATS = ("F64", "F32", "F16", "BF16")


def kind_of(path: str) -> str:
    """Tell from its content whether a file is `npy`, `npz`, `safetensors`, `keras`, `h5` or `other`.

    A pickle is refused, and so is any file whose first bytes show a format that convtool cannot read.
    """
    head = read_head(path)
    # A safetensors file starts with the length of its header in 64 bits, and that header is a JSON object.
    if head[4:8] == bytes(4) and head[8:9] == b"{":
        return "safetensors"
    if head.startswith(b"PK\x03\x04"):
        return _kind_of_zip(path)
    # A pickle starts with the PROTO opcode, and then a protocol from 2 to 5.
    starts_as_pickle = head[:1] == b"\x80" and head[1:2] in b"\x02\x03\x04\x05"
    if starts_as_pickle or path.endswith((".pkl", ".pickle")):
        raise ConvtoolError(PICKLE_ADVICE)
    if head.startswith(b"\x93NUMPY"):
        return "npy"
    if head.startswith(b"\x89HDF"):
        return "h5"
    return "other"


def _kind_of_zip(path: str) -> str:
    with parsing("zip"), _open_zip(path) as archive:
        names = archive.namelist()
    if any(name.endswith(".pkl") for name in names):  # PyTorch saves a checkpoint as such an archive.
        raise ConvtoolError(PICKLE_ADVICE)
    if "config.json" in names:
        return "keras"
    if any(name.endswith(".npy") for name in names):
        return "npz"
    raise ConvtoolError(f"it is a zip archive of {listing(names, 3)}; unpack it first")


def _open_zip(path: str) -> Any:
    import zipfile  # It is imported late because it brings three compression libraries with it.

    return zipfile.ZipFile(path)


class TensorFile:
    """An `.npz` or safetensors file. Opening it reads only `shapes`, the shape of each tensor by its name."""

    def __init__(self, path: str) -> None:
        self.path = os.path.abspath(path)
        self.kind = kind_of(path)
        if self.kind in ("keras", "h5") or path.lower().endswith(".onnx"):
            raise ConvtoolError("it is a whole model; pass it to `convtool run --model`")
        if self.kind == "other":
            refuse_by_extension(path)
        if self.kind not in ("npz", "safetensors"):
            raise ConvtoolError("it is not a safetensors or .npz file")
        with parsing(self.kind):
            self.shapes = self._npz_shapes() if self.kind == "npz" else self._safetensors_shapes()

    def _npz_shapes(self) -> dict[str, Shape]:
        shapes = {}
        with _open_zip(self.path) as archive:
            for name in archive.namelist():
                with archive.open(name) as member:
                    shape, _, dtype = read_npy_header(member)
                if dtype.kind not in NUMERIC_KINDS:
                    limits.check(f"the size of {name}", math.prod(shape) * dtype.itemsize, MAX_TEXT_BYTES)
                shapes[name.removesuffix(".npy")] = shape
        return shapes

    def _open_safetensors(self) -> Any:
        from safetensors import safe_open

        return safe_open(self.path, framework="numpy")

    def _safetensors_shapes(self) -> dict[str, Shape]:
        with self._open_safetensors() as file:
            return {name: tuple(file.get_slice(name).get_shape()) for name in file.keys()}  # noqa: SIM118

    def read(self, name: str) -> np.ndarray:
        """Read one tensor. From an `.npz` it keeps its type, and from safetensors it becomes float32."""
        if name not in self.shapes:
            raise ConvtoolError(f"it has no {name!r}")
        limits.check(f"the size of {name}", math.prod(self.shapes[name]), limits.WEIGHTS)
        with parsing(self.kind):
            return self._read_npz(name) if self.kind == "npz" else self._read_safetensors(name)

    def _read_npz(self, name: str) -> np.ndarray:
        with np.load(self.path, allow_pickle=False) as archive:
            return np.asarray(archive[name])

    def _read_safetensors(self, name: str) -> np.ndarray:
        with self._open_safetensors() as file:
            stored_type = file.get_slice(name).get_dtype()
            if stored_type not in SAFETENSORS_FLOATS:
                raise ConvtoolError(f"{name} is of type {stored_type}; save it as F32, F16 or BF16")
            if stored_type == "BF16":
                import ml_dtypes  # noqa: F401  (importing it teaches NumPy that type)
            return np.asarray(file.get_tensor(name), np.float32)

    def numbers(self, name: str) -> np.ndarray:
        """Read one tensor, and refuse it unless it holds real numbers."""
        values = self.read(name)
        require_real(values.dtype)
        return values

    def layer(self, key: str) -> tuple[np.ndarray, np.ndarray | None]:
        """Read a layer's weights, and its bias if it has one.

        The key `conv1` gives `conv1.weight` and `conv1.bias`. A key may also be the full name of the weights.
        """
        weights_name = f"{key}.weight" if f"{key}.weight" in self.shapes else key
        if weights_name not in self.shapes:
            known_keys = [key_for(name) for name, shape in self.shapes.items() if len(shape) > 1]
            raise unknown("key", key, known_keys)
        bias_name = self._bias_name(weights_name)
        return self.numbers(weights_name), None if bias_name is None else self.numbers(bias_name)

    def _bias_name(self, weights_name: str) -> str | None:
        candidates = []
        if weights_name.endswith(("weight", "weights")):
            prefix = weights_name.removesuffix("s").removesuffix("weight")
            candidates += [f"{prefix}bias", f"{prefix}biases"]
        # In a file of just two tensors, a bias belongs to the weights whatever those are called.
        if len(self.shapes) == 2 and weights_name != "bias":
            candidates += ["bias", "biases", "b"]
        return next((name for name in candidates if name in self.shapes and name != weights_name), None)


def key_for(name: str) -> str:
    """Return the `--key` that selects the tensor of this name."""
    return name.removesuffix(".weight")
