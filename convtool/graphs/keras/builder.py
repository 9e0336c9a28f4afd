"""An ONNX graph under construction, and one call of a Keras layer that adds to it."""

import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from convtool import limits
from convtool.banks.bank import finite_floats
from convtool.errors import ConvtoolError
from convtool.onnx_format import writing

NO_EFFECT = {"name", "trainable", "dtype", "autocast", "seed", "rng_type"}
NO_EFFECT |= {"input_shape", "input_dim", "batch_shape", "batch_input_shape"}
TRAINING_ONLY = ("_initializer", "_regularizer", "_constraint", "momentum")
USE_ONNX = "export the model to ONNX to run it"


class Tensor(NamedTuple):
    """Its axes are in Keras's own order, with the batch first."""

    name: str
    rank: int


class Builder:
    def __init__(self, version: str, layout: str) -> None:
        self.version = tuple(int(number) for number in re.findall(r"\d+", version)[:2])
        """The major and minor version of the Keras that saved the model. Some layers depend on it."""
        self.is_standalone = self.version in ((2, 2), (2, 3)) and not version.endswith("tf")
        """Whether that Keras is from before its move into TensorFlow 2."""
        self.layout = layout
        self.nodes: dict[str, bytes] = {}
        self._constants: list[bytes] = []
        self._declared: dict[str, bytes] = {}

    def finish(self, image: bytes, outputs: Sequence[Tensor]) -> bytes:
        """The ONNX file, given what it is to declare of its input."""
        results = [self._declared.pop(output.name) for output in dict.fromkeys(outputs)]
        return writing.model(
            [*self.nodes.values()], self._constants, image, results, [*self._declared.values()]
        )

    def declare(self, x: Tensor) -> Tensor:
        """So that it can be told to be maps or flat without running anything."""
        self._declared[x.name] = writing.value(x.name, np.float32, [None] * x.rank)
        return x

    def constant(self, values: Any, dtype: type = np.float32) -> Tensor:
        array: np.ndarray = np.asarray(values, dtype)
        tensor = Tensor(f"constant {len(self._constants)}", array.ndim)
        self._constants.append(writing.tensor(tensor.name, array))
        return tensor

    def integers(self, values: Any) -> Tensor:
        return self.constant(values, np.int64)

    def add(self, operator: str, *inputs: Any, rank: int | None = None, **attributes: Any) -> Tensor:
        """A node. Inputs that are not tensors become float constants, and None leaves one out."""
        tensors = [
            each if each is None or isinstance(each, Tensor) else self.constant(each) for each in inputs
        ]
        # The space keeps these names apart from any that Keras allows a layer.
        name = f"{operator} {len(self.nodes)}"
        names = [each.name if each else "" for each in tensors]
        self.nodes[name] = writing.node(operator, names, name, **attributes)
        return Tensor(name, max(each.rank for each in tensors if each) if rank is None else rank)

    def transpose(self, x: Tensor, order: Sequence[int]) -> Tensor:
        return x if list(order) == sorted(order) else self.add("Transpose", x, perm=list(order))

    def reshape(self, x: Tensor, sides: Sequence[int]) -> Tensor:
        """A side of 0 stays as it is."""
        return self.add("Reshape", x, self.integers(sides), rank=len(sides))

    def with_channels_first(self, x: Tensor, axis: int, work: Callable[[Tensor], Tensor]) -> Tensor:
        """As ONNX wants them. The runtime drops the moves that undo each other."""
        axis %= x.rank
        order = [0, axis, *(each for each in range(1, x.rank) if each != axis)]
        return self.transpose(work(self.transpose(x, order)), np.argsort(order).tolist())


class Call:
    """A layer's settings and inputs. Reading a setting ticks it off; any that is left and set is refused."""

    def __init__(
        self,
        graph: Builder,
        settings: dict[str, Any],
        arguments: list[Any],
        arrays: list[Any],
        training: bool = False,
    ) -> None:
        self.graph, self.left, self.arguments, self._arrays = graph, settings, arguments, arrays
        self.training = training
        """Whether the model forces this call into training mode, even when it predicts."""
        self.parameters = 0

    @property
    def x(self) -> Tensor:
        """The one tensor that it works on."""
        x: Tensor = self.inputs[0]
        return x

    @property
    def inputs(self) -> list[Any]:
        return list(self.arguments[0]) if isinstance(self.arguments[0], list) else self.arguments

    def take(self, key: str, default: Any = None, allowed: Sequence[Any] | None = None) -> Any:
        value = self.left.pop(key, None)
        value = default if value is None else value
        if allowed is not None and value not in allowed:
            raise unsupported(key, value)
        return value

    def either(self, *keys: str, default: Any = None) -> Any:
        """A setting that versions of Keras name differently."""
        return next((value for value in list(map(self.take, keys)) if value is not None), default)

    def pair(self, key: str, default: Any = 1) -> list[int]:
        values = [int(each) for each in np.broadcast_to(self.take(key, default), 2)]
        if min(values) < 1:
            raise unsupported(key, values)
        return values

    def channel_axis(self) -> int:
        return 1 if self.take("data_format") in ("channels_first", "NCHW") else -1

    def weights(self, *ranks: int | None) -> list[np.ndarray]:
        """Its arrays, which must have these ranks. None allows any."""
        shapes = [array.shape for array in self._arrays]
        fits = [rank in (None, len(shape)) and all(shape) for rank, shape in zip(ranks, shapes, strict=False)]
        if len(shapes) != len(ranks) or not all(fits):
            raise ConvtoolError(f"its weights, {shapes}, do not match its settings")
        self.parameters = sum(array.size for array in self._arrays)
        limits.check("its number of weights", self.parameters, limits.WEIGHTS)
        if any(array.dtype.kind != "f" and array.shape for array in self._arrays):
            raise ConvtoolError("quantized or bfloat16 weights are not supported; save the model in float32")
        return [finite_floats(np.asarray(array[()]), "weights") for array in self._arrays]

    def finish(self) -> None:
        """Refuse any setting that the translator did not read and that could change the result."""
        for key, value in self.left.items():
            # The number 0 is a real value, as in `initial=0`, whereas None and False switch a feature off.
            is_set = bool(value) or type(value) in (int, float)
            if is_set and key not in NO_EFFECT and not key.endswith(TRAINING_ONLY):
                raise unsupported(key, value)
        # Every layer runs in float32 here. One that computes in integers would round its values.
        policy = self.left.get("dtype")
        dtype = policy.get("config", {}).get("name") if isinstance(policy, dict) else policy
        if str(dtype).startswith(("int", "uint", "bool")):
            raise unsupported("dtype", dtype)


Translator = Callable[[Call], Tensor | list[Tensor]]


def unsupported(key: str, value: Any) -> ConvtoolError:
    return ConvtoolError(f"the setting {key}={str(value)[:80]} is not supported; {USE_ONNX}")
