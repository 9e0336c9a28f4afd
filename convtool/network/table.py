"""The table of layers. It drives `--net`, `filter`, recipes, help and the manual, so it imports no NumPy."""

from collections.abc import Mapping
from typing import NamedTuple

from convtool import grammar
from convtool.grammar import Reader, flag, number, one_of, size, whole
from convtool.terms import ACTIVATIONS, BORDERS, COMBINE_METHODS, MODES, POOL_METHODS, POOL_MODES


class Row(NamedTuple):
    example: str
    about: str
    maker: str  # the full name of a class: a layer, or one that waits for the input's shape
    keys: Mapping[str, Reader] = {}  # the class's fields; bare values fill them in order
    variant: tuple[str, ...] = ()  # its first fields, where rows share a class


def _activation(name: str, about: str) -> Row:
    return Row(name, about, "convtool.layers.activation.Activation", variant=(name,))


LAYERS = {
    "conv": Row(
        "conv:8,3",
        "Convolve with random filters; or with a kernel's name, a file, or numbers in quotes",
        "convtool.network.pending.PendingConvolution",
        {
            "filters": whole,
            "size": size,
            "key": str,
            "bias": grammar.bias,
            "mode": one_of("mode", MODES),
            "stride": size,
            "dilation": size,
            "padding": grammar.padding,
            "border": one_of("border", BORDERS),
            "activation": one_of("activation", ACTIVATIONS),
            "correlate": flag,
            "per-channel": flag,
            "unit-sum": flag,
        },
    ),
    "sigmoid": _activation("sigmoid", "Squash into 0 to 1"),
    "relu": _activation("relu", "Zero what is negative"),
    "tanh": _activation("tanh", "Squash into -1 to 1"),
    "abs": _activation("abs", "Drop the sign"),
    "leaky-relu": Row(
        "leaky-relu:0.01", "Scale what is negative", "convtool.layers.activation.LeakyRelu", {"slope": number}
    ),
    "threshold": Row(
        "threshold:mean",
        "Zero what lies below a level, or below each map's mean or Otsu level",
        "convtool.layers.threshold.Threshold",
        {"at": grammar.level, "binary": flag, "below": flag, "per-page": flag},
    ),
    "pool": Row(
        "pool:2",
        "Take the maximum of each window, or of the whole map with `global`",
        "convtool.layers.pooling.Pooling",
        {
            "size": grammar.window,
            "stride": size,
            "method": one_of("method", POOL_METHODS),
            "mode": one_of("mode", POOL_MODES),
            "ceil": flag,
        },
    ),
    "median": Row(
        "median:3", "Take the median around each pixel", "convtool.layers.pooling.Median", {"size": size}
    ),
    "combine": Row(
        "combine:sum",
        f"Reduce all the maps, or each run of them, to one: {', '.join(COMBINE_METHODS)}",
        "convtool.layers.combine.Combine",
        {"method": one_of("method", COMBINE_METHODS), "every": whole},
    ),
    "flatten": Row("flatten", "Make one vector, in C, H, W order", "convtool.layers.dense.Flatten"),
    "dense": Row(
        "dense:10",
        "Weigh a flat vector into units",
        "convtool.network.pending.PendingDense",
        {"units": whole, "key": str},
    ),
    "dropout": Row(
        "dropout:0.5",
        "Zero this share of the values, in training only",
        "convtool.layers.activation.Dropout",
        {"rate": grammar.share},
    ),
    "softmax": Row(
        "softmax",
        "Make probabilities of a flat vector, or of each pixel's channels",
        "convtool.layers.activation.Softmax",
    ),
}


def layers_help() -> str:
    """A paragraph for `--help`, which click leaves unwrapped."""
    return "\b\nLayers:\n" + "\n".join(f"  {row.example:<16} {row.about}" for row in LAYERS.values())
