"""The table of layers. It drives `--net`, saved models, help and the manual, so it imports no NumPy."""

from collections.abc import Mapping
from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple

from convtool import grammar
from convtool.grammar import Reader, flag, number, one_of, size, whole
from convtool.terms import (
    ACTIVATIONS,
    BORDERS,
    COMBINE_METHODS,
    MERGE_OPERATIONS,
    MODES,
    POOL_METHODS,
    POOL_MODES,
)

if TYPE_CHECKING:
    from convtool.layers.layer import Layer

WITH = "with"
"""A layer that has this key reads the earlier stage that it names, as well as the current one."""


class Row(NamedTuple):
    """One kind of layer."""

    example: str
    about: str
    class_name: str
    """The full name of its class, which is imported only when it is used."""
    keys: Mapping[str, Reader] = {}
    """The reader of each setting, by the name of its field. Bare values fill the settings in order."""
    fixed: Mapping[str, str] = {}
    """The fields that tell it from the other rows that have the same class."""

    @property
    def layer_class(self) -> "type[Layer]":
        module, _, name = self.class_name.rpartition(".")
        layer_class: type[Layer] = getattr(import_module(module), name)
        return layer_class

    @property
    def own_keys(self) -> list[str]:
        """The keys of the layer's own settings. `with` belongs to its place in a network."""
        return [key for key in self.keys if key != WITH]


def _activation(name: str, about: str) -> Row:
    return Row(name, about, "convtool.layers.activation.Activation", fixed={"name": name})


LAYERS = {
    "conv": Row(
        "conv:8,3",
        "Convolve with random filters; or with a kernel's name, a file, or numbers in quotes",
        "convtool.network.weight_choices.ConvolutionChoice",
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
    "merge": Row(
        "merge:add",
        "Join the input, or the stage named by `with=`, with the current maps",
        "convtool.layers.merge.Merge",
        {"operation": one_of("way to merge", MERGE_OPERATIONS), WITH: str},
    ),
    "flatten": Row("flatten", "Make one vector, in C, H, W order", "convtool.layers.dense.Flatten"),
    "dense": Row(
        "dense:10",
        "Weigh a flat vector into units",
        "convtool.network.weight_choices.DenseChoice",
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
    """Return a paragraph for `--help`, which click leaves unwrapped."""
    return "\b\nLayers:\n" + "\n".join(f"  {row.example:<16} {row.about}" for row in LAYERS.values())
