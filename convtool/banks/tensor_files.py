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

PICKLE_CURE = (
    "it is a pickled checkpoint, and loading one can run code. If you trust it, convert it: python -c "
    "\"import sys, torch, safetensors.torch as s; d = torch.load(sys.argv[1], map_location='cpu', "
    "weights_only=True); d = d.get('state_dict', d.get('model_state_dict', d.get('model', d))); "
    "s.save_file({k: v.contiguous().clone() for k, v in d.items() if torch.is_tensor(v)}, "
    "'weights.safetensors')\" CHECKPOINT"
)
MOST_TEXT_BYTES = 64 << 20


def kind_of(path: str) -> str:
    """`npy`, `npz`, `safetensors`, `keras`, `h5` or `other`, by content.

    A pickle is refused, and so is any file whose first bytes show a format that convtool cannot read.
    """
    head = read_head(path)
    if head[8:9] == b"{" and head[4:8] == bytes(4):
        return "safetensors"
    if head.startswith(b"PK\x03\x04"):
        with parsing("zip"), _open_zip(path) as archive:
            names = archive.namelist()
        if not any(name.endswith(".pkl") for name in names):
            if "config.json" not in names and not any(name.endswith(".npy") for name in names):
                raise ConvtoolError(f"it is a zip archive of {listing(names, 3)}; unpack it first")
            return "keras" if "config.json" in names else "npz"
    elif not (head[:1] == b"\x80" and head[1:2] in b"\x02\x03\x04\x05") and not path.endswith(
        (".pkl", ".pickle")
    ):
        return "npy" if head.startswith(b"\x93NUMPY") else "h5" if head.startswith(b"\x89HDF") else "other"
    raise ConvtoolError(PICKLE_CURE)


def _open_zip(path: str) -> Any:
    import zipfile  # it brings three compression libraries with it

    return zipfile.ZipFile(path)


class TensorFile:
    def __init__(self, path: str) -> None:
        self.path, self.kind = os.path.abspath(path), kind_of(path)
        if self.kind in ("keras", "h5") or path.lower().endswith(".onnx"):
            raise ConvtoolError("it is a whole model; pass it to `convtool run --model`")
        if self.kind == "other":
            refuse_by_extension(path)
        if self.kind not in ("npz", "safetensors"):
            raise ConvtoolError("it is not a safetensors or .npz file")
        with parsing(self.kind):
            self.shapes = self._npz_shapes() if self.kind == "npz" else self._safetensors_shapes()

    def _npz_shapes(self) -> dict[str, tuple[int, ...]]:
        shapes = {}
        with _open_zip(self.path) as archive:
            for name in archive.namelist():
                with archive.open(name) as member:
                    shape, _, dtype = read_npy_header(member)
                if dtype.kind not in "biuf":
                    limits.check(f"the size of {name}", math.prod(shape) * dtype.itemsize, MOST_TEXT_BYTES)
                shapes[name.removesuffix(".npy")] = shape
        return shapes

    def _open_safetensors(self) -> Any:
        from safetensors import safe_open

        return safe_open(self.path, framework="numpy")

    def _safetensors_shapes(self) -> dict[str, tuple[int, ...]]:
        with self._open_safetensors() as file:
            return {name: tuple(file.get_slice(name).get_shape()) for name in file.keys()}  # noqa: SIM118

    def read(self, name: str) -> np.ndarray:
        if name not in self.shapes:
            raise ConvtoolError(f"it has no {name!r}")
        limits.check(f"the size of {name}", math.prod(self.shapes[name]), limits.WEIGHTS)
        with parsing(self.kind):
            if self.kind == "npz":
                with np.load(self.path, allow_pickle=False) as archive:
                    return np.asarray(archive[name])
            with self._open_safetensors() as file:
                stored = file.get_slice(name).get_dtype()
                if stored not in ("F64", "F32", "F16", "BF16"):
                    raise ConvtoolError(f"{name} is of type {stored}; save it as F32, F16 or BF16")
                if stored == "BF16":
                    import ml_dtypes  # noqa: F401  (it teaches NumPy that type)
                return np.asarray(file.get_tensor(name), np.float32)

    def numbers(self, name: str) -> np.ndarray:
        values = self.read(name)
        require_real(values.dtype)
        return values

    def layer(self, key: str) -> tuple[np.ndarray, np.ndarray | None]:
        """`conv1` brings `conv1.weight` and, if there is one, `conv1.bias`."""
        name = next((name for name in (f"{key}.weight", key) if name in self.shapes), None)
        if name is None:
            raise unknown(
                "key", key, [key_for(name) for name, shape in self.shapes.items() if len(shape) > 1]
            )
        # Alone in an archive, `bias` belongs to the weights whatever their name.
        alone = len(self.shapes) == 2 and name != "bias"
        stem = name.removesuffix("s").removesuffix("weight")
        candidates = [f"{stem}bias", f"{stem}biases"] if name.endswith(("weight", "weights")) else []
        candidates += ["bias", "biases", "b"] if alone else []
        bias = next((candidate for candidate in candidates if candidate in self.shapes.keys() - {name}), None)
        return self.numbers(name), None if bias is None else self.numbers(bias)


def key_for(name: str) -> str:
    return name.removesuffix(".weight")
