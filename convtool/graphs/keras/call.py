"""One call of a Keras layer, which is all that the layer's translator sees."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from convtool import limits
from convtool.banks.bank import finite_floats
from convtool.errors import ConvtoolError
from convtool.graphs.keras.builder import Builder, Tensor

SETTINGS_WITHOUT_EFFECT = {
    "name",
    "trainable",
    "dtype",
    "autocast",
    "seed",
    "rng_type",
    "input_shape",
    "input_dim",
    "batch_shape",
    "batch_input_shape",
}
TRAINING_ONLY_SUFFIXES = ("_initializer", "_regularizer", "_constraint", "momentum")
USE_ONNX = "export the model to ONNX to run it"


class Call:
    """A layer's settings, inputs and weights.

    A translator takes each setting that it understands. Any that it leaves could change the result unseen,
    so `refuse_unread_settings` raises an error for it.
    """

    def __init__(
        self,
        graph: Builder,
        settings: dict[str, Any],
        arguments: list[Any],
        arrays: list[Any],
        training: bool = False,
    ) -> None:
        self.graph = graph
        self.unread = settings
        """The settings that have not been taken yet."""
        self.arguments = arguments
        """The positional arguments of the call, the first of which is a tensor or a list of them."""
        self.training = training
        """Whether the model forces this call into training mode, even when it predicts."""
        self.parameters = 0
        """The number of values in the layer's weights, once they have been read."""
        self._arrays = arrays

    @property
    def x(self) -> Tensor:
        """Return the input of a layer that takes one tensor."""
        x: Tensor = self.inputs[0]
        return x

    @property
    def inputs(self) -> list[Any]:
        """Return the inputs, whether they were passed as one list or one by one."""
        return list(self.arguments[0]) if isinstance(self.arguments[0], list) else self.arguments

    def take(self, key: str, default: Any = None, allowed: Sequence[Any] | None = None) -> Any:
        """Take a setting, or the default if it is absent or None. Refuse a value that is not allowed."""
        value = self.unread.pop(key, None)
        if value is None:
            value = default
        if allowed is not None and value not in allowed:
            raise unsupported(key, value)
        return value

    def take_any(self, *keys: str, default: Any = None) -> Any:
        """Take a setting that has several names, as in different versions of Keras."""
        values = [self.take(key) for key in keys]
        return next((value for value in values if value is not None), default)

    def take_pair(self, key: str, default: Any = 1) -> list[int]:
        """Take a positive setting for the rows and the columns. One number stands for both."""
        values = [int(number) for number in np.broadcast_to(self.take(key, default), 2)]
        if min(values) < 1:
            raise unsupported(key, values)
        return values

    def take_channel_axis(self) -> int:
        """Take `data_format`, and return the axis that holds the channels: 1 or -1."""
        return 1 if self.take("data_format") in ("channels_first", "NCHW") else -1

    def require(self, key: str, value: Any) -> None:
        """Take a setting that is supported with only one value, and refuse any other."""
        self.take(key, value, allowed=[value])

    def ignore(self, *keys: str) -> None:
        """Take settings that have no bearing on the translation."""
        for key in keys:
            self.take(key)

    def with_channels_first(self, apply: Callable[[Tensor], Tensor]) -> Tensor:
        """Apply a function of (N, C, H, W) maps to the input, wherever `data_format` has the channels."""
        return self.graph.with_channels_first(self.x, self.take_channel_axis(), apply)

    def weights(self, *ranks: int | None) -> list[np.ndarray]:
        """Read the layer's arrays as float32. They must have these ranks, where None allows any."""
        shapes = [array.shape for array in self._arrays]
        if not _shapes_match(shapes, ranks):
            raise ConvtoolError(f"its weights, {shapes}, do not match its settings")
        self.parameters = sum(array.size for array in self._arrays)
        limits.check("its number of weights", self.parameters, limits.WEIGHTS)
        # A scalar may be an integer, as the count of a Normalization layer is.
        if any(array.dtype.kind != "f" and array.shape for array in self._arrays):
            raise ConvtoolError("quantized or bfloat16 weights are not supported; save the model in float32")
        return [finite_floats(np.asarray(array[()]), "weights") for array in self._arrays]

    def refuse_unread_settings(self) -> None:
        """Refuse any setting that the translator did not take and that could change the result."""
        for key, value in self.unread.items():
            # The number 0 is a real value, as in `initial=0`, whereas None and False switch a feature off.
            is_set = bool(value) or type(value) in (int, float)
            if is_set and key not in SETTINGS_WITHOUT_EFFECT and not key.endswith(TRAINING_ONLY_SUFFIXES):
                raise unsupported(key, value)
        # Every layer runs in float32 here. One that computes in integers would round its values.
        policy = self.unread.get("dtype")
        dtype = policy.get("config", {}).get("name") if isinstance(policy, dict) else policy
        if str(dtype).startswith(("int", "uint", "bool")):
            raise unsupported("dtype", dtype)


def _shapes_match(shapes: Sequence[tuple[int, ...]], ranks: Sequence[int | None]) -> bool:
    if len(shapes) != len(ranks):
        return False
    return all(
        rank in (None, len(shape)) and 0 not in shape for rank, shape in zip(ranks, shapes, strict=True)
    )


Translator = Callable[[Call], Tensor | list[Tensor]]
"""A function that adds the nodes for one call to `call.graph`, and returns the call's results."""


def unsupported(key: str, value: Any) -> ConvtoolError:
    """Return the error for a setting that convtool cannot follow."""
    return ConvtoolError(f"the setting {key}={str(value)[:80]} is not supported; {USE_ONNX}")
