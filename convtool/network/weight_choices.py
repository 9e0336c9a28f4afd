"""The `conv` and `dense` of `--net`, whose weights are chosen before the shape of their input is known."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from convtool import grammar, limits
from convtool.banks.bank import biases, check_shape, checksum, finite_floats
from convtool.banks.choice import BankChoice
from convtool.banks.random import BlankInitialiser
from convtool.channels import Form
from convtool.errors import ConvtoolError
from convtool.layers.convolution import Convolution
from convtool.layers.dense import Dense, require_flat
from convtool.layers.layer import Initialiser, Layer, StoredLayer, require_maps
from convtool.layers.sliding import Sliding

if TYPE_CHECKING:
    from convtool.banks.tensor_files import TensorFile

SLIDING_KEYS = ("mode", "stride", "dilation", "padding", "border", "per_channel")


class ConvolutionChoice(Layer):
    """It builds a `Convolution`, from random filters or from supplied kernels."""

    bank: BankChoice
    sliding: Sliding

    def __init__(self, **settings: Any) -> None:
        """Take the keys of `conv`. Those that do not say how it slides go to its `BankChoice`."""
        sliding = Sliding(**{key: settings.pop(key) for key in SLIDING_KEYS if key in settings})
        super().__init__(BankChoice(**settings), sliding)
        sliding.check()

    def needs_starting_weights(self) -> bool:
        return not self.bank.supplied

    def expects_zero_to_one(self) -> bool:
        return not self.bank.supplied or any(part.is_trained for part in self.bank.supplied)

    def has_backward(self) -> bool:
        return True

    def arguments(self, keys: Sequence[str]) -> list[str]:
        changes = {key: value for key, value in self.sliding.changes().items() if value != "valid"}
        return [*self.bank.recipe, *(grammar.format_argument(key, value) for key, value in changes.items())]

    def build(self, inputs: Sequence[Form], initialiser: Initialiser) -> Layer:
        ((shape, channels),) = inputs
        require_maps(shape)
        has_luma = channels.has_luma(shape[0]) or shape[0] == 1
        bank = self.bank.bank(shape[0], initialiser, self.sliding.per_channel, has_luma)
        # A 2-D kernel filters the channels one by one, unless they have a luma.
        per_channel = self.sliding.per_channel or (bank.weights.ndim == 3 and not has_luma)
        sliding = self.sliding._replace(correlate=bank.correlate, per_channel=per_channel)
        return Convolution(bank.weights, bank.bias, sliding, bank.names)

    @classmethod
    def restored(cls, stored: StoredLayer, readers: Mapping[str, grammar.Reader], **fixed: Any) -> Layer:
        # Only these keys are read, so a saved model cannot name a file.
        known = {key: reader for key, reader in readers.items() if key.replace("-", "_") in SLIDING_KEYS}
        flags = dict.fromkeys(("turned", "planar"), grammar.flag)
        settings = grammar.read_arguments(stored.arguments, known | flags)
        is_turned = settings.pop("turned", False)
        is_planar = settings.pop("planar", False)
        weight, bias = _weight_and_bias(stored, axes=4)
        if is_planar and weight.shape[1] != 1:
            raise ConvtoolError(f"its weight has shape {weight.shape}, which does not suit it")
        check_shape(weight.shape)
        if is_turned:
            weight = weight[..., ::-1, ::-1]
        sliding = Sliding(correlate=not is_turned, **settings)
        return Convolution(weight[:, 0] if is_planar else weight, bias, sliding, tuple(stored.map_names))


class DenseChoice(Layer):
    """It builds a `Dense` layer, with random weights or with the weights of a file."""

    units: int | None
    supplied: Dense | None

    def __init__(
        self, units: int | None = None, key: str | None = None, weights: "TensorFile | None" = None
    ) -> None:
        if key is None and units is None:
            raise ConvtoolError("give its number of units, as in dense:10, or a key")
        super().__init__(units, None if key is None else _supplied_dense(weights, key, units))

    def needs_starting_weights(self) -> bool:
        return self.supplied is None

    def expects_zero_to_one(self) -> bool:
        return True

    def has_backward(self) -> bool:
        return True

    def arguments(self, keys: Sequence[str]) -> list[str]:
        if self.supplied is None:
            return [str(self.units)]
        return [f"weights@{checksum(self.supplied.weight, self.supplied.bias)}"]

    def build(self, inputs: Sequence[Form], initialiser: Initialiser) -> Layer:
        ((shape, _),) = inputs
        require_flat(shape)
        if self.supplied is not None:
            return self.supplied
        assert self.units is not None
        if not isinstance(initialiser, BlankInitialiser):
            what = f"its number of weights, {self.units} by {shape[0]},"
            limits.check(what, self.units * shape[0], limits.WEIGHTS, "pool first")
        return Dense(*initialiser.weight_and_bias((self.units, shape[0])))

    @classmethod
    def restored(cls, stored: StoredLayer, readers: Mapping[str, grammar.Reader], **fixed: Any) -> Layer:
        grammar.read_arguments(stored.arguments, {})  # It has none.
        return Dense(*_weight_and_bias(stored, axes=2))


def _supplied_dense(weights: "TensorFile | None", key: str, units: int | None) -> Dense:
    if weights is None:
        raise ConvtoolError("a key names a layer of a weight file; pass one with --weights")
    matrix, bias = weights.layer(key)
    if matrix.ndim != 2 or not matrix.size or units not in (None, len(matrix)):
        raise ConvtoolError(f"{key} has shape {matrix.shape}, not ({units or 'outputs'}, inputs)")
    return Dense(finite_floats(matrix, "weights"), None if bias is None else biases(bias, len(matrix)))


def _weight_and_bias(stored: StoredLayer, axes: int) -> tuple[np.ndarray, np.ndarray | None]:
    """Check the tensors of a saved layer, whose weight must have so many axes."""
    if "weight" not in stored.tensors:
        raise ConvtoolError("there is no float32 tensor for its weight")
    weight, bias = stored.tensors["weight"], stored.tensors.get("bias")
    if weight.ndim != axes:
        raise ConvtoolError(f"its weight has shape {weight.shape}, which does not suit it")
    biases_match = bias is None or bias.shape == weight.shape[:1]
    if not biases_match or len(stored.map_names) not in (0, len(weight)):
        raise ConvtoolError(f"its biases or the names of its maps do not match its {len(weight)} outputs")
    return weight, bias
