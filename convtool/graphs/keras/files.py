"""Open a `.keras` or `.h5` file, and find its description and its arrays."""

import io
import json
import zipfile
from typing import Any

import h5py

from convtool import limits
from convtool.errors import ConvtoolError
from convtool.graphs.keras.weights import ArchiveWeights, H5Weights
from convtool.graphs.keras.wiring import translate
from convtool.graphs.model import GraphModel

CONFIG = "config.json"
METADATA = "metadata.json"
WEIGHTS = "model.weights.h5"
MAX_BYTES = {CONFIG: 16 << 20, METADATA: 1 << 20, WEIGHTS: 4 << 30}


def read_archive(path: str) -> GraphModel:
    """Read a `.keras` file, which is a zip archive."""
    with zipfile.ZipFile(path) as archive:
        for name, max_bytes in MAX_BYTES.items():
            limits.check(f"the size of its {name}", archive.getinfo(name).file_size, max_bytes)
        config = archive.read(CONFIG)
        metadata = archive.read(METADATA)
        weights = archive.read(WEIGHTS)
    with h5py.File(io.BytesIO(weights)) as file:
        version = json.loads(metadata)["keras_version"]
        return translate(json.loads(config), ArchiveWeights(_datasets(file)), version)


def read_h5(path: str) -> GraphModel:
    """Read a model in Keras's older format, which is one HDF5 file."""
    with h5py.File(path) as file:
        datasets = _datasets(file)
        if "model_config" not in file.attrs:
            raise ConvtoolError("it holds weights but no layers; save it with model.save('model.keras')")
        if _text(file.attrs.get("backend", "")) == "theano":
            raise ConvtoolError("the setting backend=theano is not supported")
        config = json.loads(_text(file.attrs["model_config"]))
        root = file["model_weights"]
        arrays = {layer: _listed_arrays(root, layer, datasets) for layer in _read_names(root, "layer_names")}
        version = _text(file.attrs.get("keras_version", "2"))
        return translate(config, H5Weights(arrays), version)


def _listed_arrays(root: h5py.Group, layer: str, datasets: dict[str, Any]) -> dict[str, Any]:
    """Return the arrays that a layer's group lists, by name and in their order."""
    group = root[layer]
    return {name: datasets[group[name].name.removeprefix("/")] for name in _read_names(group, "weight_names")}


def _text(value: str | bytes) -> str:
    return value.decode() if isinstance(value, bytes) else value


def _read_names(group: h5py.Group, key: str) -> list[str]:
    """Read a list of names. One that is too long for an attribute is spread over `key0`, `key1` and so on."""
    attributes = [key, *(f"{key}{index}" for index in range(len(group.attrs)))]
    names: list[str] = []
    for attribute in attributes:
        if attribute in group.attrs:
            names += map(_text, group.attrs[attribute])
    return names


def _datasets(file: h5py.File) -> dict[str, Any]:
    """Return every dataset by its path, and refuse a file in which anything could point outside it."""
    links: dict[str, Any] = {}
    file.visititems_links(links.__setitem__)
    datasets = {}
    for name, link in links.items():
        if not isinstance(link, h5py.HardLink):
            raise _link_error(name)
        item = file[name]
        if isinstance(item, h5py.Dataset):
            if item.is_virtual or item.external:
                raise _link_error(name)
            datasets[name.replace("\\", "/")] = item  # some versions of Keras used Windows's separator
    return datasets


def _link_error(name: str) -> ConvtoolError:
    return ConvtoolError(f"{name} is a link, which could point to another file; convtool follows none")
