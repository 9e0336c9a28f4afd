"""A layer in its place in a network."""

from typing import Any, NamedTuple

from convtool.layers.layer import Layer
from convtool.layers.stage import INPUT
from convtool.network.table import LAYERS, WITH


class Node(NamedTuple):
    name: str
    """The name of the stage that it makes, such as `conv1`."""
    layer: Layer
    inputs: tuple[str, ...]
    """The stages that it reads. The last is the current one, and any others are joined with it."""
    kind: str = ""
    """Its row in the table of layers, if it has one."""
    arguments: tuple[str, ...] = ()
    """Its settings as text, which are the same for any way of writing the same layer."""
    follows: str = ""
    """For a layer of `--then`, the stage of the model that those layers follow."""

    @property
    def text(self) -> str:
        """The layer as `--net` writes it."""
        return f"{self.kind}:{','.join(self.arguments)}" if self.arguments else self.kind


def make_node(kind: str, **settings: Any) -> Node:
    """Make a node from a row of the table. A setting of None keeps its default.

    The node has no name yet, and does not yet read the current stage. `Network.then` gives it both.
    """
    row = LAYERS[kind]
    given = {key: value for key, value in settings.items() if value is not None}
    earlier = (given.pop(WITH, INPUT),) if WITH in row.keys else ()
    layer = row.layer_class(**row.fixed, **given)
    return Node("", layer, earlier, kind, (*layer.arguments(row.own_keys), *joining_arguments(earlier)))


def joining_arguments(earlier: tuple[str, ...]) -> list[str]:
    """Write the earlier stages that a node joins as `--net` does."""
    return [f"{WITH}={name}" for name in earlier if name != INPUT]
