"""Each kind of layer as a step of a network. `filter` and `--net` both build from these."""

from typing import TYPE_CHECKING

from convtool import limits
from convtool.banks.random import Draws
from convtool.errors import ConvtoolError
from convtool.layers.layer import Layer, require_maps
from convtool.models.sequence import Step
from convtool.terms import Pair, Shape, dimensions

if TYPE_CHECKING:
    from convtool.banks.choice import BankChoice
    from convtool.banks.tensor_files import TensorFile
    from convtool.layers.sliding import Sliding

# Each step imports its layer when it is built, so that a command starts with only the layers it uses.


def _fixed(kind: str, layer: Layer, *arguments: str) -> Step:
    return Step(kind, [argument for argument in arguments if argument], lambda shape, draws: [layer])


def conv(choice: "BankChoice", sliding: "Sliding") -> Step:
    from convtool.layers.convolution import Convolution

    def build(shape: Shape, draws: Draws) -> list[Layer]:
        require_maps(shape)
        bank = choice.bank(shape[0], draws, sliding.per_channel)
        return [Convolution(bank.weights, bank.bias, sliding._replace(correlate=bank.correlate), bank.names)]

    sliding.check()
    changed = [
        f"{key}={dimensions(value) if isinstance(value, tuple) else value}"
        for key, value in sliding._asdict().items()
        if value not in (sliding._field_defaults[key], "valid")
    ]
    return Step("conv", choice.recipe + changed, build, is_random=not choice.supplied)


def activation(name: str) -> Step:
    from convtool.layers.activation import Activation, Softmax

    return _fixed(name, Softmax() if name == "softmax" else Activation(name))


def threshold(at: float | None = None, binary: bool = False) -> Step:
    from convtool.layers.threshold import Threshold

    return _fixed("threshold", Threshold(at, binary), "mean" if at is None else str(at), "binary" * binary)


def pool(
    size: Pair | None = (2, 2), stride: Pair | None = None, method: str = "max", ceil: bool = False
) -> Step:
    from convtool.layers.pooling import Pooling

    return _fixed(
        "pool",
        Pooling(size, stride, method, ceil),
        dimensions(size) if size else "global",
        f"stride={dimensions(stride)}" if stride and stride != size else "",
        f"method={method}" * (method != "max"),
        "ceil" * ceil,
    )


def flatten() -> Step:
    from convtool.layers.dense import Flatten

    return _fixed("flatten", Flatten())._replace(flattens=True)


def dense(units: int | None = None, key: str | None = None, weights: "TensorFile | None" = None) -> Step:
    from convtool.banks.bank import biases, finite_floats
    from convtool.banks.supplied import checksum
    from convtool.layers.dense import Dense, require_flat

    if key is not None:
        if weights is None:
            raise ConvtoolError("a key names a layer of a weight file; pass one with --weights")
        matrix, bias = weights.layer(key)
        if matrix.ndim != 2 or not matrix.size or units not in (None, len(matrix)):
            raise ConvtoolError(f"{key} has shape {matrix.shape}, not ({units or 'outputs'}, inputs)")
        layer = Dense(finite_floats(matrix, "weights"), None if bias is None else biases(bias, len(matrix)))
        return _fixed("dense", layer, f"weights@{checksum(layer.weights, layer.bias)}")
    if units is None:
        raise ConvtoolError("give its number of units, as in dense:10, or a key")

    def build(shape: Shape, draws: Draws) -> list[Layer]:
        require_flat(shape)
        limits.check(
            f"its number of weights, {units} by {shape[0]},", units * shape[0], limits.WEIGHTS, "pool first"
        )
        return [Dense(*draws.layer((units, shape[0])))]

    return Step("dense", [str(units)], build, is_random=True)
