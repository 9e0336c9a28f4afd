"""Read a network from text, such as `conv:25,3 relu pool:2 flatten dense:10 softmax`."""

import os
import re
from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

from convtool import grammar, limits
from convtool.banks.catalogue import ALIASES, CATALOGUE
from convtool.banks.tensor_files import TensorFile
from convtool.errors import ConvtoolError, about, unknown
from convtool.network.model import Model
from convtool.network.node import Node, make_node
from convtool.network.table import LAYERS

MAX_BYTES = 1_000_000
# A token is a comment, a layer with any quoted parts, or a quote that is never closed.
TOKEN = re.compile(r"""#[^\n]*|(?P<layer>(?:[^\s"'#]|"[^"]*"|'[^']*')+)|(?P<stray_quote>["'])""")
ARGUMENT = re.compile(r"""(?:[^,"']|"[^"]*"|'[^']*')+""")
QUOTED = re.compile(r""""([^"]*)"|'([^']*)'""")
BEFORE_QUOTED_NUMBER = re.compile(r"""^(?=["'][-+\d.]+["'](,|$))""")
NUMBER_OR_SIZE = re.compile(r"[-+\d.xX×]+")
FILE_NAME = re.compile(r"[^\s:]*\.\w+")
CONV_KEYS = LAYERS["conv"].keys

Defaults = Mapping[str, Mapping[str, Any]]
"""For some kinds of layer, the settings that take the place of the usual defaults."""


class _Context(NamedTuple):
    weights: TensorFile | None
    folder: str
    """The folder of the network's file, where its kernel files are sought first."""
    files: list[str]
    """The files that have been read so far."""
    defaults: Defaults


def read_network(
    text: str, seed: int | None, weights_path: str | None = None, defaults: Defaults | None = None
) -> Model:
    """Read a network from the text itself, or from the file that the text names."""
    nodes, files = read_nodes(text, weights_path, defaults)
    return Model.of(nodes, seed, files)


def read_nodes(
    text: str, weights_path: str | None = None, defaults: Defaults | None = None
) -> tuple[list[Node], list[str]]:
    """Return the nodes that `read_network` chains together, and the files that they come from."""
    weights, folder, files = None, "", []
    if weights_path is not None:
        with about(weights_path):
            weights = TensorFile(weights_path)
        files.append(weights_path)
    if text not in LAYERS and "\0" not in text and os.path.exists(text):
        folder = os.path.dirname(text)
        files.append(text)
        text = _read_file(text)
    elif FILE_NAME.fullmatch(text):
        raise ConvtoolError(f"{text}: no such network file")

    context = _Context(weights, folder, files, defaults or {})
    layers = _layer_texts(text)
    nodes: list[Node] = []
    counts: Counter[str] = Counter()
    for layer in layers:
        name = layer.partition(":")[0]
        kind = name.lower()
        if kind not in LAYERS:
            raise unknown("layer", name, LAYERS)
        counts[kind] += 1
        with about(f"{kind}{counts[kind]}"):
            nodes += _nodes(kind, _arguments(kind, layer), context)
    if weights_path is not None and not any("key=" in layer for layer in layers):
        raise ConvtoolError(
            "no layer takes its weights from --weights; name them by key, as in conv:key=conv1"
        )
    return nodes, files


def _read_file(path: str) -> str:
    with about(path), open(path, "rb") as stream:
        content = stream.read(MAX_BYTES + 1)
        limits.check("its size in bytes", len(content), MAX_BYTES, "a trained model goes to --model")
        try:
            return "\n".join(content.decode("utf-8-sig").splitlines())
        except UnicodeDecodeError:
            raise ConvtoolError("it is not UTF-8 text; a trained model goes to --model") from None


def _layer_texts(text: str) -> list[str]:
    tokens = [match for match in TOKEN.finditer(text) if match.lastgroup]
    limits.check("the number of layers", len(tokens), limits.LAYERS)
    if not tokens:
        raise ConvtoolError("the network has no layers; try --net 'conv:4,3 relu pool:2'")
    if any(token["stray_quote"] for token in tokens):
        raise ConvtoolError("the network has a quote that is never closed")
    return [token["layer"] for token in tokens]


def _arguments(kind: str, layer: str) -> list[str]:
    """Split what follows a layer's colon at the commas, and take off the quotes."""
    arguments = layer.partition(":")[2]
    if re.search(r"^,|,,|,$", arguments) or layer.endswith(":"):
        raise ConvtoolError(f"{layer!r} has an empty argument; write no space after a comma or colon")
    if kind == "conv":  # A number in quotes is a kernel, not a count of filters.
        arguments = BEFORE_QUOTED_NUMBER.sub("kernel=", arguments)
    return [QUOTED.sub(r"\1\2", argument) for argument in ARGUMENT.findall(arguments)]


def _nodes(kind: str, arguments: list[str], context: _Context) -> list[Node]:
    """Make the node of one layer, and another for its activation if it names one."""
    keys = LAYERS[kind].keys
    given = _conv_settings(arguments, context) if kind == "conv" else grammar.read_arguments(arguments, keys)
    # A global pool has neither a mode nor a stride, and padding takes the place of a mode.
    settings = {} if given.get("size") == "global" else dict(context.defaults.get(kind, {}))
    if "padding" in given:
        settings.pop("mode", None)
    settings |= given
    if "key" in keys:
        settings["weights"] = context.weights
    activation = settings.pop("activation", "none")
    node = make_node(kind, **settings)
    return [node] if activation == "none" else [node, make_node(activation)]


def _conv_settings(arguments: list[str], context: _Context) -> dict[str, Any]:
    """Sort the arguments of `conv` into its kernels, the parameters of named kernels, and its own keys."""
    kernels: list[str] = []
    conv_arguments: list[str] = []
    for position, argument in enumerate(arguments):
        key = grammar.key_of(argument)
        has_key = "=" in argument
        is_number = NUMBER_OR_SIZE.fullmatch(argument) is not None
        # A kernel's parameters may have keys of their own after its colon, as in `gaussian:sigma=2`.
        looks_like_kernel = not is_number and key not in CONV_KEYS and (":" in key or not has_key)
        if key == "kernel" and has_key:
            kernels.append(argument.partition("=")[2])
        elif position == 0 and looks_like_kernel:
            kernels.append(argument)
        elif kernels and _is_parameter_of(kernels[-1], argument):
            kernels[-1] += ("," if ":" in kernels[-1] else ":") + argument
        elif has_key or key in CONV_KEYS or (is_number and position < 2):
            conv_arguments.append(argument)
        else:
            raise ConvtoolError(f"{argument!r} needs a key, as in mode=same or stride=2")
    settings = grammar.read_arguments(conv_arguments, CONV_KEYS)
    kernels = [_beside_network(kernel, context.folder) for kernel in kernels]
    context.files.extend(kernels)
    return settings | {"kernels": kernels}


def _is_parameter_of(kernel: str, argument: str) -> bool:
    """Tell whether an argument belongs to the named kernel before it."""
    entry = CATALOGUE.get(kernel.partition(":")[0].lower())
    if entry is None:
        return False
    key = grammar.key_of(argument)
    is_no_key_of_conv = "=" in argument and key not in CONV_KEYS
    is_number = NUMBER_OR_SIZE.fullmatch(argument) is not None
    return is_number or is_no_key_of_conv or ALIASES.get(key, key) in entry.parameters


def _beside_network(kernel: str, folder: str) -> str:
    """Return the path of a kernel's file, if that lies beside the network's file."""
    path = os.path.join(folder, kernel)
    return path if kernel not in CATALOGUE and "\0" not in kernel and os.path.isfile(path) else kernel
