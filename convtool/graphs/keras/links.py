"""Read how the layers of a Functional model are connected.

Each layer lists its calls as `inbound_nodes`. Wherever a call's arguments hold a tensor, they name the call
that made it.
"""

from collections import defaultdict
from typing import Any, NamedTuple

from convtool.graphs.keras.entries import Entry, layers_of, name_of

CallKey = tuple[str, int]
"""A layer's name, and the position of one call among its `inbound_nodes`."""


class Link(NamedTuple):
    """A reference to one result of one call of a layer, with the numbers that the file gives them."""

    layer: str
    call: int
    result: int


class RecordedCall(NamedTuple):
    """A layer and what it was called with. A `Link` stands for each tensor."""

    layer: Entry
    arguments: list[Any]
    keywords: dict[str, Any]

    def links(self) -> list[Link]:
        """List the tensors that the call takes."""
        return find_links([self.arguments, self.keywords])


def read_calls(model: Entry) -> dict[CallKey, RecordedCall]:
    """Return every call of a Functional model's own layers, in the order of the layers."""
    return {
        (name_of(layer), index): _read_call(layer, node)
        for layer in layers_of(model)
        for index, node in enumerate(layer["inbound_nodes"])
    }


def _read_call(layer: Entry, node: Any) -> RecordedCall:
    if isinstance(node, dict) and "args" in node:  # Keras 3
        return RecordedCall(layer, _parse_links(node["args"]), _parse_links(node["kwargs"]))
    # Keras 2 gives each tensor as [layer, call, result, keywords].
    if isinstance(node, dict):
        items = list(node.values())
    elif isinstance(node[0], str):  # an operation has one such item, which is not in a list
        items = [node]
    else:
        items = node
    inputs = [item[2] if item[0] == "_CONSTANT_VALUE" else Link(*item[:3]) for item in items]
    argument = inputs[0] if len(inputs) == 1 else inputs
    keywords = _parse_links(items[0][3]) if len(items[0]) > 3 else {}
    return RecordedCall(layer, [argument], keywords)


def _parse_links(value: Any) -> Any:
    """Return nested lists and dictionaries with a `Link` in place of each reference to a tensor."""
    if isinstance(value, dict):
        if value.get("class_name") == "__keras_tensor__":
            return Link(*value["config"]["keras_history"])
        return {key: _parse_links(item) for key, item in value.items()}
    if not isinstance(value, list):
        return value
    if [type(item) for item in value] == [str, int, int]:
        return Link(*value)
    return [_parse_links(item) for item in value]


def find_links(value: Any) -> list[Link]:
    """List the references to tensors in nested lists and dictionaries, in order."""
    value = _parse_links(value)
    if isinstance(value, Link):
        return [value]
    if isinstance(value, dict):
        value = list(value.values())
    if not isinstance(value, list):
        return []
    return [link for item in value for link in find_links(item)]


def resolve_links(outputs: list[Link], calls: dict[CallKey, RecordedCall]) -> dict[Link, CallKey]:
    """Return the call that each link of a model means.

    Versions of Keras start counting an inner model's calls at 0, at 1 or later, so only the order of the
    numbers is relied on.
    """
    links = outputs + [link for call in calls.values() for link in call.links()]
    call_numbers = defaultdict(set)
    for link in links:
        call_numbers[link.layer].add(link.call)
    keys = {}
    for link in links:
        is_called_again = (link.layer, 1) in calls
        index = sorted(call_numbers[link.layer]).index(link.call) if is_called_again else 0
        keys[link] = (link.layer, index)
    return keys
