"""Find the layers and their weights in a `.keras` or `.h5` file of Keras 2 or 3. Nothing in it is run."""

import io
import json
import re
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import h5py
import numpy as np

from convtool import limits
from convtool.banks.bank import finite_floats
from convtool.errors import ConvtoolError
from convtool.models.keras_layers import KerasLayer, to_network
from convtool.models.sequence import Network

MOST_BYTES = {"config.json": 16 << 20, "model.weights.h5": 4 << 30}
LAYER_GROUPS = ("layers", "_layer_checkpoint_dependencies")


def read_keras(path: str, zipped: bool) -> Network:
    if zipped:
        with zipfile.ZipFile(path) as archive:
            for name, most in MOST_BYTES.items():
                limits.check(f"the size of its {name}", archive.getinfo(name).file_size, most)
            config, weights = map(archive.read, MOST_BYTES)
        with h5py.File(io.BytesIO(weights)) as file:
            datasets = _datasets(file)
            return to_network(list(_zipped_layers(json.loads(config), datasets, "")))
    with h5py.File(path) as file:
        datasets = _datasets(file)
        if "model_config" not in file.attrs:
            raise ConvtoolError("it holds weights but no layers; save it with model.save('model.keras')")
        if _text(file.attrs.get("backend", "")) == "theano":
            raise ConvtoolError("the setting backend=theano is not supported")

        def weights_of(name: str) -> Iterator[Any]:
            group = f"model_weights/{name}"
            return (datasets[f"{group}/{_text(each)}"] for each in file[group].attrs["weight_names"])

        return to_network(list(_h5_layers(json.loads(_text(file.attrs["model_config"])), weights_of)))


def _text(value: str | bytes) -> str:
    return value.decode() if isinstance(value, bytes) else value


def _datasets(file: h5py.File) -> dict[str, Any]:
    """Every dataset by its path, once it is sure that nothing points outside the file."""
    links: dict[str, Any] = {}
    file.visititems_links(links.__setitem__)
    datasets = {}
    for name, link in links.items():
        item = file[name] if isinstance(link, h5py.HardLink) else None
        if item is None or (isinstance(item, h5py.Dataset) and (item.is_virtual or item.external)):
            raise ConvtoolError(f"{name} is a link, which could point to another file; convtool follows none")
        if isinstance(item, h5py.Dataset):
            datasets[name.replace("\\", "/")] = item  # some versions used Windows's separator
    return datasets


def _values(datasets: list[Any]) -> list[np.ndarray]:
    limits.check("a layer's number of weights", sum(dataset.size for dataset in datasets), limits.WEIGHTS)
    if any(dataset.dtype.kind != "f" for dataset in datasets):
        raise ConvtoolError("quantized or bfloat16 weights are not supported; save the model in float32")
    return [finite_floats(dataset[()], "weights") for dataset in datasets]


def _members(model: dict[str, Any]) -> list[dict[str, Any]]:
    if model["class_name"] != "Sequential":
        raise ConvtoolError(
            f"it is a {model['class_name']} model, and only Sequential is supported; "
            "export it with model.export('model.onnx', format='onnx')"
        )
    config = model["config"]
    layers = config if isinstance(config, list) else config["layers"]
    built = None if isinstance(config, list) else config.get("build_input_shape")
    return [{"class_name": "InputLayer", "config": {"name": "input", "batch_shape": built}}, *layers]


def _zipped_layers(model: dict[str, Any], datasets: dict[str, Any], prefix: str) -> Iterator[KerasLayer]:
    """Here the weight groups are named by class and order: conv2d, conv2d_1 and so on."""
    seen: Counter[str] = Counter()
    for layer in _members(model):
        kind = layer["class_name"]
        snake = re.sub(r"(?<=.)(?=[A-Z][a-z])|(?<=[a-z])(?=[A-Z])", "_", re.sub(r"\W", "", kind)).lower()
        pattern = re.compile(rf"{re.escape(prefix)}(?:{'|'.join(LAYER_GROUPS)})/{snake}(?:_(\d+))?/")
        groups = {int(found[1] or 0): found[0] for name in datasets if (found := pattern.match(name))}
        # Keras 2.12 and 2.13 skip numbers. Later versions do not, but a layer with no weights leaves a gap.
        skips = any(LAYER_GROUPS[1] in group for group in groups.values())
        group = (dict(enumerate(map(groups.get, sorted(groups)))) if skips else groups).get(
            seen[kind]
        ) or "?/"
        seen[kind] += 1
        if kind == "Sequential":
            yield from _zipped_layers(layer, datasets, group)
        else:
            count = sum(name.startswith(f"{group}vars/") for name in datasets)
            own = [datasets[f"{group}vars/{index}"] for index in range(count)]
            yield KerasLayer(layer, partial(_values, own))


def _h5_layers(model: dict[str, Any], weights_of: Callable[[str], Iterator[Any]]) -> Iterator[KerasLayer]:
    for layer in _members(model):
        if layer["class_name"] != "Sequential":
            name = layer["config"]["name"]
            yield KerasLayer(layer, partial(_named_values, weights_of, name))
        else:
            yield from _h5_layers(layer, _within(list(weights_of(layer["config"]["name"]))))


def _within(datasets: list[Any]) -> Callable[[str], Iterator[Any]]:
    """An inner model's weights share one list, and tell their layer by their path."""
    return lambda name: (dataset for dataset in datasets if name in dataset.name.split("/")[3:-1])


def _named_values(weights_of: Callable[[str], Iterator[Any]], name: str) -> list[np.ndarray]:
    return _values(list(weights_of(name)))
