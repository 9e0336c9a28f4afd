"""The labels of masks, and what a model remembers of the masks that it was trained on.

A label is held as one integer. A grey level or a palette index is itself, and a colour is packed above them.
"""

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from convtool.layers.labelling import BestLabel
from convtool.network.network import Network
from convtool.terms import Shape

COLOURED = 1 << 48  # This bit marks a packed colour, whose red, green and blue take 16 bits each.
SHIFTS = np.array([0, 16, 32])
LABEL_NAME = re.compile(r"[0-9]{1,14}|#(?:[0-9a-fA-F]{6}){1,2}")


class MaskReading(NamedTuple):
    """How the masks of a training were read, so that `evaluate` can read others in the same way."""

    labels: tuple[int, ...]
    """The label of each class, in the order of the model's maps."""
    unmarked: tuple[int, ...] = ()
    """The values that mark nothing."""
    clear_is_unmarked: bool = True
    """Whether transparent and nodata pixels mark nothing."""
    is_format_1: bool = False
    """Such a model knows a palette by its colours, and its argmax counts the classes from 0."""

    def with_labels_out(self, network: Network, shape: Shape, class_stages: Collection[str]) -> Network:
        """Make each argmax over the classes' maps give their labels, for an input of this shape."""
        if self.is_format_1:
            return network
        table = colours_of(self.labels).T[: 3 if has_colours(self.labels) else 1].astype(np.float32)
        map_counts = {stage.name: stage.shape[0] for stage in network.stages(shape)}
        holds_classes = {node.follows for node in network.nodes if node.follows in class_stages}
        layers = {}
        for node in network.nodes:
            if not node.follows or node.inputs[-1] not in holds_classes:
                continue
            if map_counts[node.inputs[-1]] != len(self.labels):
                continue
            if node.kind == "combine" and node.arguments[0] == "argmax" and map_counts[node.name] == 1:
                layers[node.name] = BestLabel(table)
            else:
                holds_classes.add(node.name)
        return network.with_layers(layers)


def format_1_reading(classes: Sequence[str]) -> MaskReading | None:
    """Return what format 1 implies, which records nothing of its masks: 0 always marked nothing."""
    labels = labels_named(classes)
    return None if labels is None else MaskReading(labels, (0,), is_format_1=True)


def packed(planes: np.ndarray) -> np.ndarray:
    """Turn (1, N) levels or (3, N) colours into N labels. A grey colour is its level."""
    red, green, blue = np.broadcast_to(planes.astype(np.int64), (3, planes.shape[1]))
    colours = COLOURED | blue << 32 | green << 16 | red
    return np.asarray(np.where((red == green) & (green == blue), red, colours))


def colours_of(labels: Sequence[int] | np.ndarray) -> np.ndarray:
    """Return the (N, 3) red, green and blue of labels. A level is repeated three times."""
    column = np.array(labels, np.int64)[:, None]
    return np.where(column >= COLOURED, column >> SHIFTS & 0xFFFF, column)


def has_colours(labels: Sequence[int]) -> bool:
    """Tell whether any of these labels is a colour."""
    return any(label >= COLOURED for label in labels)


def label_names(labels: Sequence[int]) -> list[str]:
    """Write labels as numbers; or, if any is a colour, write them all as in `#ff0000`."""
    if not has_colours(labels):
        return [str(label) for label in labels]
    colours = colours_of(labels)
    digits = 2 if colours.max() < 256 else 4
    return ["#" + "".join(f"{value:0{digits}x}" for value in colour) for colour in colours.tolist()]


def labels_named(names: Sequence[str]) -> tuple[int, ...] | None:
    """Read back what `label_names` writes. Return None if the names are anything else, such as words."""
    if not names or not all(map(LABEL_NAME.fullmatch, names)):
        return None
    labels = tuple(_colour_named(name[1:]) if name.startswith("#") else int(name) for name in names)
    return labels if len(set(labels)) == len(labels) else None


def _colour_named(digits: str) -> int:
    values = np.frombuffer(bytes.fromhex(digits), ">u1" if len(digits) == 6 else ">u2")
    return int(packed(values[:, None])[0])
