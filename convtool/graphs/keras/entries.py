"""The entries of a model's description: a dictionary for each layer, with its class and its settings."""

from typing import Any

import numpy as np

Entry = dict[str, Any]
KERAS_PACKAGES = ("keras", "tf_keras", "tensorflow", "builtins")


def is_built_in(entry: Entry) -> bool:
    """Whether the class is Keras's own. Other packages, such as keras_cv, reuse the names of its layers."""
    return str(entry.get("module") or "keras").partition(".")[0] in KERAS_PACKAGES


def is_model(entry: Entry) -> bool:
    """A subclass that only wires layers together, as keras.applications has, lists them like any other."""
    return str(entry["class_name"]) == "Sequential" or {"layers", "output_layers"} <= set(entry["config"])


def members(model: Entry) -> list[Entry]:
    config = model["config"]
    return list(config if isinstance(config, list) else config["layers"])


def name_of(entry: Entry) -> str:
    return str(entry.get("name") or entry["config"]["name"])


def plain(value: Any) -> Any:
    """With the tuples, arrays and slices that Keras wraps for JSON unwrapped."""
    if isinstance(value, list):
        return list(map(plain, value))
    if not isinstance(value, dict):
        return value
    kind, config = value.get("class_name"), value.get("config")
    if kind in ("__tuple__", "TensorShape") and "items" in value:
        return plain(value["items"])
    if kind == "__tuple__":
        return plain(value["config"]["value"])
    if kind in ("__tensor__", "__numpy__"):
        return np.asarray(value["config"]["value"]).tolist()
    if kind == "__ellipsis__":
        return Ellipsis
    bounds = config if kind == "__slice__" else value
    if isinstance(bounds, dict) and bounds.keys() == {"start", "stop", "step"}:
        return slice(bounds["start"], bounds["stop"], bounds["step"])
    return {key: plain(each) for key, each in value.items()}
