"""Open a `.keras` or `.h5` file, and find its description and its arrays."""

import io
import json
import zipfile
from typing import Any

import h5py

from convtool import limits
from convtool.errors import ConvtoolError
from convtool.graphs.keras.weights import ArchiveWeights, ListedWeights
from convtool.graphs.keras.wiring import translate
from convtool.graphs.model import GraphModel

MOST_BYTES = {"config.json": 16 << 20, "metadata.json": 1 << 20, "model.weights.h5": 4 << 30}


def read_archive(path: str) -> GraphModel:
    with zipfile.ZipFile(path) as archive:
        for name, most in MOST_BYTES.items():
            limits.check(f"the size of its {name}", archive.getinfo(name).file_size, most)
        config, metadata, weights = map(archive.read, MOST_BYTES)
    with h5py.File(io.BytesIO(weights)) as file:
        version = json.loads(metadata)["keras_version"]
        return translate(json.loads(config), ArchiveWeights(_datasets(file)), version)


def read_h5(path: str) -> GraphModel:
    with h5py.File(path) as file:
        datasets = _datasets(file)
        if "model_config" not in file.attrs:
            raise ConvtoolError("it holds weights but no layers; save it with model.save('model.keras')")
        if _text(file.attrs.get("backend", "")) == "theano":
            raise ConvtoolError("the setting backend=theano is not supported")
        config = json.loads(_text(file.attrs["model_config"]))
        root = file["model_weights"]
        lists = {
            layer: {
                name: datasets[root[layer][name].name[1:]] for name in _names(root[layer], "weight_names")
            }
            for layer in _names(root, "layer_names")
        }
        return translate(config, ListedWeights(lists), _text(file.attrs.get("keras_version", "2")))


def _text(value: str | bytes) -> str:
    return value.decode() if isinstance(value, bytes) else value


def _names(group: h5py.Group, key: str) -> list[str]:
    """A list that is too long for one attribute is spread over `key0`, `key1` and so on."""
    keys = [key, *(f"{key}{index}" for index in range(len(group.attrs)))]
    return [_text(name) for each in keys if each in group.attrs for name in group.attrs[each]]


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
