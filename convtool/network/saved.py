"""The model that `train` writes: a safetensors file with a record of its layers.

docs/training.md gives the format.
"""

import json
import math
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import BinaryIO

import numpy as np

from convtool import grammar, limits
from convtool.banks.bank import Bank, checksum, finite_floats
from convtool.channels import Channels, Form
from convtool.errors import ConvtoolError, about, counted, parsing, unknown
from convtool.files.preparing import Loading
from convtool.layers.convolution import Convolution
from convtool.layers.layer import StoredLayer
from convtool.layers.stage import INPUT
from convtool.network.mask_labels import MaskReading
from convtool.network.model import Model
from convtool.network.network import Network
from convtool.network.node import Node, joining_arguments
from convtool.network.saved_input import (
    Record,
    preparation_record,
    read_input_record,
    reading_record,
    texts_in,
)
from convtool.network.table import LAYERS, WITH
from convtool.terms import dimensions

VERSION = 2
RECORD_KEY = "convtool"
MAX_RECORD_BYTES = 16 << 20

Tensors = dict[str, np.ndarray | None]
"""A file's tensors by name. One that is not float32 is None."""


class SavedModel(Model):
    """A network with all its weights, and with the settings that its training images were prepared by."""

    def __init__(
        self,
        network: Network,
        channels: int,
        loading: Loading,
        labels: Sequence[str],
        masks: MaskReading | None = None,
        version: int = VERSION,
    ) -> None:
        self._stored = {node.name: node.layer.stored(LAYERS[node.kind].own_keys) for node in network.nodes}
        self._nodes = tuple(
            node._replace(
                arguments=(*self._stored[node.name].arguments, *joining_arguments(node.inputs[:-1]))
            )
            for node in network.nodes
        )
        super().__init__(network._replace(nodes=self._nodes))
        self.channels = channels
        self.size = loading.resize
        self.labels = tuple(labels)
        self.masks = masks
        self.loading = loading
        self.version = version
        self.volume_nodes = []  # Training gave each slice its own threshold level.

    @cached_property
    def recipe(self) -> str:
        record = np.frombuffer(json.dumps(self.record()).encode(), np.uint8)
        return f"model@{checksum(record, *self.tensors().values())}"

    def adapt(self, loading: Loading) -> Loading:
        return self.loading._replace(zero_to_one=True).overridden_by(loading)

    def _build(self, form: Form) -> Network:
        if form.shape[0] != self.channels:
            raise ConvtoolError(
                f"the model takes {counted(self.channels or 0, 'channel')}, "
                f"but the input, {dimensions(form.shape)}, has {form.shape[0]}"
            )
        return super()._build(form)

    def bank(self, name: str | None = None) -> Bank:
        """Return the kernels and biases of a convolution. By default it is the first."""
        convolutions = {node.name: node.layer for node in self._nodes if isinstance(node.layer, Convolution)}
        name = name or "conv1"
        if name not in convolutions:
            raise unknown("convolution", name, convolutions)
        layer = convolutions[name]
        return Bank(layer.weight, layer.sliding.correlate, layer.bias, layer.labels)

    def record(self) -> Record:
        """Return what the file says of the model, beside its tensors."""
        record = {
            "version": self.version,
            "channels": self.channels,
            **preparation_record(self.loading),
            "layers": [node.text for node in self._nodes],
            "maps": {name: stored.map_names for name, stored in self._stored.items() if stored.map_names},
            "classes": self.labels,
        }
        return record if self.version == 1 else record | reading_record(self.loading.arrays, self.masks)

    def tensors(self) -> dict[str, np.ndarray]:
        """Return the weights by PyTorch's names, and laid out as PyTorch has them."""
        return {
            f"{name}.{key}": np.ascontiguousarray(array)
            for name, stored in self._stored.items()
            for key, array in stored.tensors.items()
        }


def write_model(out: BinaryIO, model: SavedModel) -> None:
    """Write a model as a safetensors file."""
    from safetensors.numpy import save

    out.write(save(model.tensors(), {RECORD_KEY: json.dumps(model.record())}))


def read_saved(path: str) -> SavedModel | None:
    """Read a model from a safetensors file. Return None if the file holds only tensors."""
    from safetensors import safe_open

    with parsing("safetensors"), safe_open(path, framework="numpy") as file:
        text = (file.metadata() or {}).get(RECORD_KEY)
        if text is None:
            return None
        limits.check("the size of its record", len(text), MAX_RECORD_BYTES)
        headers = {name: file.get_slice(name) for name in file.keys()}  # noqa: SIM118
        count = sum(math.prod(header.get_shape()) for header in headers.values())
        limits.check("the number of weights", count, 2 * limits.WEIGHTS)
        tensors = {
            name: file.get_tensor(name) if header.get_dtype() == "F32" else None
            for name, header in headers.items()
        }
    with parsing("model"):
        model = _from_record(json.loads(text), tensors)
    model.files = [path]
    return model


def _from_record(record: Record, tensors: Tensors) -> SavedModel:
    with about("version"):
        version = grammar.whole(repr(record["version"]))
    if version > VERSION:
        raise ConvtoolError(f"this model is in format {version}, from a newer convtool; upgrade to read it")
    with about("channels"):
        channels = grammar.whole(repr(record["channels"]), 1, limits.FILTERS)
    # Format 1 kept the bytes of a folder's name that are not UTF-8 as surrogates, which cannot be printed.
    labels = [
        name.encode(errors="surrogateescape").decode(errors="backslashreplace")
        for name in texts_in(record, "classes")
    ]
    network = _network(record, tensors)
    loading, masks = read_input_record(record, version, channels, labels)

    # Without a size of its own, the layers are checked at a size that no window outgrows.
    size = loading.resize or (limits.WHOLE_NUMBER, limits.WHOLE_NUMBER)
    form = Form((channels, *size), Channels())
    outputs = network.build(form, seed=None).output_form(form).shape[0]
    if len(labels) != max(2, outputs):
        raise ConvtoolError(f"it has {len(labels)} classes for {outputs} outputs")
    return SavedModel(network, channels, loading, labels, masks, version)


def _network(record: Record, tensors: Tensors) -> Network:
    texts = texts_in(record, "layers")
    limits.check("the number of layers", len(texts), limits.LAYERS)
    if not texts:
        raise ConvtoolError("its record has no layers")
    nodes = []
    counts: Counter[str] = Counter()
    for text in texts:
        kind, arguments = grammar.split_call(text)
        if kind not in LAYERS:
            raise unknown("layer", kind, LAYERS)
        counts[kind] += 1
        name = f"{kind}{counts[kind]}"
        with about(name):
            map_names = texts_in(record["maps"], name) if name in record["maps"] else []
            nodes.append(_node(kind, StoredLayer(arguments, _tensors_of(name, tensors), map_names)))
    return Network().then(nodes)


def _node(kind: str, stored: StoredLayer) -> Node:
    row = LAYERS[kind]
    earlier: tuple[str, ...] = ()
    if WITH in row.keys:
        earlier = (grammar.read_arguments(stored.arguments, row.keys).get(WITH, INPUT),)
        stored = stored._replace(
            arguments=[each for each in stored.arguments if grammar.key_of(each) != WITH]
        )
    readers = {key: row.keys[key] for key in row.own_keys}
    return Node("", row.layer_class.restored(stored, readers, **row.fixed), earlier, kind)


def _tensors_of(name: str, tensors: Tensors) -> dict[str, np.ndarray]:
    """Return the tensors of one layer by their short names, such as `weight`."""
    found = {}
    for full_name, values in tensors.items():
        owner, _, key = full_name.partition(".")
        if owner != name:
            continue
        if values is None or not values.size:
            raise ConvtoolError(f"there is no float32 tensor {full_name}")
        found[key] = finite_floats(values, f"values of {full_name}")
    return found
