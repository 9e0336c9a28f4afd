"""The entries of a model's description: a dictionary for each layer, with its class and its settings."""

from collections.abc import Iterator
from typing import Any

import numpy as np

Entry = dict[str, Any]
LayerPath = tuple[str, ...]
"""The names of the inner models that a layer lies in, and then its own."""

KERAS_PACKAGES = ("keras", "tf_keras", "tensorflow", "builtins")


def is_built_in(entry: Entry) -> bool:
    """Tell whether the class is Keras's own. Other packages, such as keras_cv, reuse its layers' names."""
    module = str(entry.get("module") or "keras")
    return module.partition(".")[0] in KERAS_PACKAGES


def is_model(entry: Entry) -> bool:
    """Tell whether an entry lists layers of its own.

    A subclass that only wires layers together, as keras.applications has, lists them like any other model.
    """
    return str(entry["class_name"]) == "Sequential" or {"layers", "output_layers"} <= set(entry["config"])


def layers_of(model: Entry) -> list[Entry]:
    """Return a model's own layers, some of which may be models."""
    config = model["config"]
    return list(config if isinstance(config, list) else config["layers"])


def leaf_layers(model: Entry, model_path: LayerPath = ()) -> Iterator[tuple[LayerPath, Entry]]:
    """Yield the path and the entry of each layer, in order, with every inner model replaced by its layers."""
    for layer in layers_of(model):
        path = (*model_path, name_of(layer))
        if is_model(layer):
            yield from leaf_layers(layer, path)
        else:
            yield path, layer


def name_of(entry: Entry) -> str:
    """Return the name of a layer or a model."""
    return str(entry.get("name") or entry["config"]["name"])


def unwrap(value: Any) -> Any:
    """Return a description with the tuples, arrays and slices that Keras wraps for JSON as plain values."""
    if isinstance(value, list):
        return [unwrap(item) for item in value]
    if not isinstance(value, dict):
        return value
    class_name = value.get("class_name")
    if class_name in ("__tuple__", "TensorShape") and "items" in value:
        return unwrap(value["items"])
    if class_name == "__tuple__":
        return unwrap(value["config"]["value"])
    if class_name in ("__tensor__", "__numpy__"):
        return np.asarray(value["config"]["value"]).tolist()
    if class_name == "__ellipsis__":
        return Ellipsis
    bounds = value.get("config") if class_name == "__slice__" else value
    if isinstance(bounds, dict) and bounds.keys() == {"start", "stop", "step"}:
        return slice(bounds["start"], bounds["stop"], bounds["step"])
    return {key: unwrap(item) for key, item in value.items()}
