"""Which of a file's arrays belong to which layer. The two formats tell it in different ways."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any, Protocol

from convtool.errors import ConvtoolError
from convtool.graphs.keras.entries import Entry, is_model, members, name_of

Path = tuple[str, ...]
"""The names of the inner models that a layer lies in, and then its own."""
Found = dict[Path, list[Any]]

OLD_GROUP = "_layer_checkpoint_dependencies"
KERNEL_COUNTS = dict.fromkeys(["Dense", "Conv2D", "Conv2DTranspose", "DepthwiseConv2D"], 1) | {
    "SeparableConv2D": 2
}


class Weights(Protocol):
    def by_layer(self, model: Entry) -> Found: ...


class ArchiveWeights:
    """A `.keras` file names its groups by class and order: conv2d, conv2d_1 and so on."""

    def __init__(self, datasets: dict[str, Any]) -> None:
        self._datasets = datasets

    def by_layer(self, model: Entry) -> Found:
        return dict(_by_class(model, self._datasets, ()))


def _by_class(model: Entry, datasets: dict[str, Any], path: Path) -> Iterator[tuple[Path, list[Any]]]:
    groups: dict[str, dict[str, Any]] = defaultdict(dict)
    for name, dataset in datasets.items():
        if found := re.fullmatch(rf"(?:layers|{OLD_GROUP})/([^/]+)/(.+)", name):
            groups[found[1]][found[2]] = dataset
    # Keras 2.12 and 2.13 skip numbers. Later versions do not, but a layer with no weights leaves a gap.
    skips = any(name.startswith(OLD_GROUP) for name in datasets)
    seen: Counter[str] = Counter()
    for layer in members(model):
        kind = re.sub(r"\W", "", layer["class_name"])
        stem = re.sub(r"(?<=.)(?=[A-Z][a-z])|(?<=[a-z])(?=[A-Z])", "_", kind).lower()
        index = seen[stem]
        seen[stem] += 1
        if skips:
            numbers = sorted(
                int(each[1] or 0) for name in groups if (each := re.fullmatch(rf"{stem}(?:_(\d+))?", name))
            )
            index = numbers[index] if index < len(numbers) else -1
        own = groups.get(f"{stem}_{index}" if index else stem, {})
        if is_model(layer):
            yield from _by_class(layer, own, (*path, name_of(layer)))
        elif count := sum(name.startswith("vars/") for name in own):
            yield (*path, name_of(layer)), [own[f"vars/{at}"] for at in range(count)]


class ListedWeights:
    """An `.h5` file lists named arrays for each outer layer. An inner model's layers share one list."""

    def __init__(self, lists: dict[str, dict[str, Any]]) -> None:
        self._lists = lists

    def by_layer(self, model: Entry) -> Found:
        found: Found = {}
        for layer in members(model):
            name = name_of(layer)
            # Some versions of the augmentation layers saved the state of their random numbers.
            arrays = {key: each for key, each in self._lists.get(name, {}).items() if "StateVar" not in key}
            if is_model(layer):
                inner = dict(_leaves(layer, (name,)))
                found |= _by_name(inner, arrays) or _by_order(layer, (name,), list(arrays.values()))
            else:
                found[name,] = list(arrays.values())
        return found


def _leaves(model: Entry, path: Path) -> Iterator[tuple[Path, Entry]]:
    for layer in members(model):
        own = (*path, name_of(layer))
        yield from _leaves(layer, own) if is_model(layer) else [(own, layer)]


def _by_name(layers: dict[Path, Entry], arrays: dict[str, Any]) -> Found:
    """Arrays are mostly named `layer/kernel`. Nothing is found unless that accounts for all of them."""
    names = {path[-1] for path in layers}
    owned: dict[str, list[Any]] = defaultdict(list)
    for key, array in arrays.items():
        parts = key.split("/")[:-1]
        endings = ("/".join(parts[first:]) for first in range(len(parts)))
        owned[next((ending for ending in endings if ending in names), "")].append(array)
    fits = all(len(owned[path[-1]]) == sum(_counts(layer)) for path, layer in layers.items())
    return {path: owned[path[-1]] for path in layers} if fits and not owned[""] else {}


def _by_order(model: Entry, path: Path, arrays: list[Any]) -> Found:
    """As Keras itself reads them: all that can be trained, and then the rest."""
    learning, fixed = _owners(model, path)
    if len(learning) + len(fixed) != len(arrays):
        raise ConvtoolError(f"the weights of {path[0]} do not match its layers")
    found: Found = defaultdict(list)
    for owner, array in zip(learning + fixed, arrays, strict=True):
        found[owner].append(array)
    return found


def _owners(entry: Entry, path: Path) -> tuple[list[Path], list[Path]]:
    """The layer behind each array that can be trained, and behind each of the others."""
    if is_model(entry):
        inner = [_owners(layer, (*path, name_of(layer))) for layer in members(entry)]
        learning, fixed = ([owner for each in inner for owner in each[side]] for side in (0, 1))
    else:
        learning, fixed = ([path] * count for count in _counts(entry))
    frozen = not is_model(entry) and not entry["config"].get("trainable", True)
    return ([], learning + fixed) if frozen else (learning, fixed)


def _counts(layer: Entry) -> tuple[int, int]:
    """How many arrays it can train, and how many others it keeps."""
    kind, config = layer["class_name"], layer["config"]
    if kind in KERNEL_COUNTS:
        return KERNEL_COUNTS[kind] + config.get("use_bias", True), 0
    if kind in ("BatchNormalization", "LayerNormalization", "GroupNormalization"):
        return config.get("scale", True) + config.get("center", True), 2 * (kind == "BatchNormalization")
    if kind == "Normalization":
        return 0, 3 * (config.get("mean") is None)
    return int(kind in ("PReLU", "LayerScale")), 0
