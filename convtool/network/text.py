"""Networks as text: `conv:25,3 relu pool:2 flatten dense:10 softmax`."""

import os
import re
from collections import Counter
from typing import Any, NamedTuple

from convtool import grammar, limits
from convtool.banks.catalogue import ALIASES, CATALOGUE
from convtool.banks.tensor_files import TensorFile
from convtool.errors import ConvtoolError, about, unknown
from convtool.network.blueprint import Blueprint, Step, step
from convtool.network.table import LAYERS

MOST_BYTES = 1_000_000
TOKEN = re.compile(r"""#[^\n]*|((?:[^\s"'#]|"[^"]*"|'[^']*')+)|(["'])""")
ITEM = re.compile(r"""(?:[^,"']|"[^"]*"|'[^']*')+""")

CONV_KEYS = LAYERS["conv"].keys
Defaults = dict[str, dict[str, Any]]  # by kind of layer, in place of the usual ones


class Context(NamedTuple):
    weights: TensorFile | None
    folder: str  # of the network's file, where its kernel files are sought first
    files: list[str]  # that were read
    defaults: Defaults


def _conv_settings(items: list[str], context: Context) -> dict[str, Any]:
    """A kernel's name takes the items that are its own parameters."""
    kernels: list[str] = []
    own: list[str] = []
    for place, item in enumerate(items):
        key, has_key = grammar.key_of(item), "=" in item
        is_count = re.fullmatch(r"[-+\d.xX×]+", item) is not None
        named = CATALOGUE.get(kernels[-1].partition(":")[0].lower()) if kernels else None
        if key == "kernel" and has_key:
            kernels.append(item.partition("=")[2])
        elif place == 0 and not is_count and key not in CONV_KEYS and (":" in key or not has_key):
            kernels.append(item)
        elif named and (
            is_count or (key not in CONV_KEYS and has_key) or ALIASES.get(key, key) in named.parameters
        ):
            kernels[-1] += ("," if ":" in kernels[-1] else ":") + item
        elif has_key or key in CONV_KEYS or (is_count and place < 2):
            own.append(item)
        else:
            raise ConvtoolError(f"{item!r} needs a key, as in mode=same or stride=2")
    options = grammar.read_arguments(own, CONV_KEYS)
    beside = [os.path.join(context.folder, spec) for spec in kernels]
    kernels = [
        path if spec not in CATALOGUE and "\0" not in spec and os.path.isfile(path) else spec
        for spec, path in zip(kernels, beside, strict=True)
    ]
    context.files.extend(kernels)
    return options | {"kernels": kernels}


def _steps(kind: str, items: list[str], context: Context) -> list[Step]:
    keys = LAYERS[kind].keys
    settings = _conv_settings(items, context) if kind == "conv" else grammar.read_arguments(items, keys)
    # Padding takes the place of a mode, and a global pool has neither a mode nor a stride.
    defaults = {} if settings.get("size") == "global" else context.defaults.get(kind, {})
    settings = defaults | ({"mode": None} if "padding" in settings else {}) | settings
    if "key" in keys:
        settings["weights"] = context.weights
    activation = settings.pop("activation", "none")
    return [step(kind, **settings)] + ([] if activation == "none" else [step(activation)])


def read_network(
    text: str, seed: int | None, weights_path: str | None = None, defaults: Defaults | None = None
) -> tuple[Blueprint, list[str]]:
    """From the text itself, or the name of a file that holds it. Also returns the files that it names."""
    context = Context(None, "", [], defaults or {})
    if weights_path is not None:
        with about(weights_path):
            context = context._replace(weights=TensorFile(weights_path))
        context.files.append(weights_path)
    if text not in LAYERS and "\0" not in text and os.path.exists(text):
        context = context._replace(folder=os.path.dirname(text))
        context.files.append(text)
        text = _read_file(text)
    elif re.fullmatch(r"[^\s:]*\.\w+", text):
        raise ConvtoolError(f"{text}: no such network file")
    tokens = [match for match in TOKEN.finditer(text) if match.lastindex]
    limits.check("the number of layers", len(tokens), limits.LAYERS)
    if not tokens:
        raise ConvtoolError("the network has no layers; try --net 'conv:4,3 relu pool:2'")
    if any(token[2] for token in tokens):
        raise ConvtoolError("the network has a quote that is never closed")
    built: list[Step] = []
    counts: Counter[str] = Counter()
    for token in tokens:
        name, _, arguments = token[0].partition(":")
        if (kind := name.lower()) not in LAYERS:
            raise unknown("layer", name, LAYERS)
        counts[kind] += 1
        with about(f"{kind}{counts[kind]}"):
            if re.search(r"^,|,,|,$", arguments) or token[0].endswith(":"):
                raise ConvtoolError(
                    f"{token[0]!r} has an empty argument; write no space after a comma or colon"
                )
            if kind == "conv":  # a number in quotes is a kernel, not a count of filters
                arguments = re.sub(r"""^(?=["'][-+\d.]+["'](,|$))""", "kernel=", arguments)
            items = [re.sub(r""""([^"]*)"|'([^']*)'""", r"\1\2", item) for item in ITEM.findall(arguments)]
            built += _steps(kind, items, context)
    if weights_path is not None and not any("key=" in token[0] for token in tokens):
        raise ConvtoolError(
            "no layer takes its weights from --weights; name them by key, as in conv:key=conv1"
        )
    return Blueprint(built, seed), context.files


def _read_file(path: str) -> str:
    with about(path), open(path, "rb") as stream:
        content = stream.read(MOST_BYTES + 1)
        try:
            limits.check("its size in bytes", len(content), MOST_BYTES, "a trained model goes to --model")
            return "\n".join(content.decode("utf-8-sig").splitlines())
        except UnicodeDecodeError:
            raise ConvtoolError("it is not UTF-8 text; a trained model goes to --model") from None
