"""Work out which of a file's arrays belong to which layer. The two formats tell it in different ways."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Set
from typing import Any, Protocol

from convtool.errors import ConvtoolError
from convtool.graphs.keras.entries import Entry, LayerPath, is_model, layers_of, leaf_layers, name_of

ArraysByLayer = dict[LayerPath, list[Any]]
"""The HDF5 datasets of each layer, in the order in which Keras keeps its weights."""

OLD_LAYERS_GROUP = "_layer_checkpoint_dependencies"  # Keras 2.12 and 2.13 have this in place of `layers`
LAYER_DATASET = re.compile(rf"(?:layers|{OLD_LAYERS_GROUP})/(?P<group>[^/]+)/(?P<rest>.+)")
WORD_BOUNDARY = re.compile(r"(?<=.)(?=[A-Z][a-z])|(?<=[a-z])(?=[A-Z])")
KERNEL_COUNTS = {"Dense": 1, "Conv2D": 1, "Conv2DTranspose": 1, "DepthwiseConv2D": 1, "SeparableConv2D": 2}


class Weights(Protocol):
    """The arrays of a file in either format."""

    def by_layer(self, model: Entry) -> ArraysByLayer:
        """Return the arrays of each layer of the model, and of the models inside it."""


class ArchiveWeights:
    """The arrays of a `.keras` file, whose groups are named by class and order, as conv2d and conv2d_1."""

    def __init__(self, datasets: dict[str, Any]) -> None:
        self._datasets = datasets

    def by_layer(self, model: Entry) -> ArraysByLayer:
        return _match_by_class(model, self._datasets, ())


def _match_by_class(model: Entry, datasets: dict[str, Any], model_path: LayerPath) -> ArraysByLayer:
    """Match a model's layers to their groups. `datasets` are named relative to the model's own group."""
    groups: dict[str, dict[str, Any]] = defaultdict(dict)
    for name, dataset in datasets.items():
        if match := LAYER_DATASET.fullmatch(name):
            groups[match["group"]][match["rest"]] = dataset
    # Keras 2.12 and 2.13 skip numbers. Later versions do not, but a layer with no weights leaves a gap.
    skips_numbers = any(name.startswith(OLD_LAYERS_GROUP) for name in datasets)

    arrays: ArraysByLayer = {}
    class_counts: Counter[str] = Counter()
    for layer in layers_of(model):
        stem = _snake_case(layer["class_name"])
        index = class_counts[stem]
        class_counts[stem] += 1
        if skips_numbers:
            numbers = _numbers_in_use(stem, groups)
            group = groups.get(_group_name(stem, numbers[index]), {}) if index < len(numbers) else {}
        else:
            group = groups.get(_group_name(stem, index), {})
        if is_model(layer):
            arrays |= _match_by_class(layer, group, (*model_path, name_of(layer)))
        elif count := sum(name.startswith("vars/") for name in group):
            arrays[*model_path, name_of(layer)] = [group[f"vars/{position}"] for position in range(count)]
    return arrays


def _snake_case(class_name: str) -> str:
    return WORD_BOUNDARY.sub("_", re.sub(r"\W", "", class_name)).lower()


def _group_name(stem: str, number: int) -> str:
    return f"{stem}_{number}" if number else stem


def _numbers_in_use(stem: str, group_names: Iterable[str]) -> list[int]:
    """List the numbers of the groups that have this stem, in order. The bare stem counts as 0."""
    matches = (re.fullmatch(rf"{stem}(?:_(\d+))?", name) for name in group_names)
    return sorted(int(match[1] or 0) for match in matches if match)


class H5Weights:
    """The arrays of an `.h5` file, which lists them by outer layer. An inner model's layers share a list."""

    def __init__(self, lists: dict[str, dict[str, Any]]) -> None:
        self._lists = lists

    def by_layer(self, model: Entry) -> ArraysByLayer:
        arrays: ArraysByLayer = {}
        for layer in layers_of(model):
            name = name_of(layer)
            path = (name,)
            # Some versions of the augmentation layers saved the state of their random numbers.
            listed = {key: array for key, array in self._lists.get(name, {}).items() if "StateVar" not in key}
            if is_model(layer):
                by_name = _match_by_name(layer, path, listed)
                arrays |= by_name or _match_by_order(layer, path, list(listed.values()))
            else:
                arrays[path] = list(listed.values())
        return arrays


def _match_by_name(model: Entry, model_path: LayerPath, listed: dict[str, Any]) -> ArraysByLayer | None:
    """Match arrays by their names, such as `conv1/kernel`. Return None unless that accounts for them all."""
    layers = dict(leaf_layers(model, model_path))
    layer_names = {path[-1] for path in layers}
    by_owner: dict[str | None, list[Any]] = defaultdict(list)
    for array_name, array in listed.items():
        by_owner[_owner_in(array_name, layer_names)].append(array)
    arrays = {path: by_owner[path[-1]] for path in layers}
    counts_match = all(len(arrays[path]) == sum(_count_arrays(layer)) for path, layer in layers.items())
    return arrays if counts_match and not by_owner[None] else None


def _owner_in(array_name: str, layer_names: Set[str]) -> str | None:
    """Return the longest layer's name that comes just before the last part of an array's name."""
    parts = array_name.split("/")[:-1]
    endings = ("/".join(parts[start:]) for start in range(len(parts)))
    return next((ending for ending in endings if ending in layer_names), None)


def _match_by_order(model: Entry, model_path: LayerPath, listed: list[Any]) -> ArraysByLayer:
    """Match arrays as Keras itself does: first all that can be trained, and then the rest."""
    trainable_owners: list[LayerPath] = []
    other_owners: list[LayerPath] = []
    for path, layer in leaf_layers(model, model_path):
        trainable_count, other_count = _count_arrays(layer)
        if layer["config"].get("trainable", True):
            trainable_owners += [path] * trainable_count
            other_owners += [path] * other_count
        else:
            other_owners += [path] * (trainable_count + other_count)
    owners = trainable_owners + other_owners
    if len(owners) != len(listed):
        raise ConvtoolError(f"the weights of {model_path[0]} do not match its layers")
    arrays: ArraysByLayer = defaultdict(list)
    for path, array in zip(owners, listed, strict=True):
        arrays[path].append(array)
    return arrays


def _count_arrays(layer: Entry) -> tuple[int, int]:
    """Return how many arrays a layer can train, and how many others it keeps."""
    class_name = layer["class_name"]
    config = layer["config"]
    if class_name in KERNEL_COUNTS:
        return KERNEL_COUNTS[class_name] + int(config.get("use_bias", True)), 0
    if class_name in ("BatchNormalization", "LayerNormalization", "GroupNormalization"):
        gain_and_shift = int(config.get("scale", True)) + int(config.get("center", True))
        moving_statistics = 2 if class_name == "BatchNormalization" else 0
        return gain_and_shift, moving_statistics
    if class_name == "Normalization" and config.get("mean") is None:
        return 0, 3  # a mean, a variance and a count
    if class_name in ("PReLU", "LayerScale"):
        return 1, 0
    return 0, 0
