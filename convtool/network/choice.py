"""What `--net`, `--model` and `--weights` stand for."""

import os
from collections.abc import Callable
from typing import TYPE_CHECKING

from convtool.banks.tensor_files import kind_of
from convtool.errors import ConvtoolError, about
from convtool.network.model import Model
from convtool.network.saved import SavedModel, read_saved
from convtool.network.text import read_network
from convtool.terms import Pair

if TYPE_CHECKING:
    from convtool.graphs.model import GraphModel


def choose_model(
    net: str | None,
    path: str | None,
    weights: str | None,
    seed: int | None,
    size: Pair | None = None,
    notify: Callable[[str], None] = lambda text: None,
) -> tuple[Model, list[str]]:
    """Also returns the files that it reads. The last two are for `read_model`."""
    if net is not None and path is None:
        return read_network(net, seed, weights)
    if net is not None or path is None:
        raise ConvtoolError("give either --net, such as --net 'conv:4,3 relu pool:2', or --model FILE")
    if weights is not None:
        raise ConvtoolError("--weights goes with --net; a model has its own")
    model = open_model(path, size, notify)
    return model, [path, *model.files]


def open_model(path: str, size: Pair | None, notify: Callable[[str], None]) -> "SavedModel | GraphModel":
    with about(path):
        if os.path.isfile(path) and kind_of(path) == "safetensors" and (saved := read_saved(path)):
            return saved
    from convtool.graphs.opening import read_model  # the graph readers are slow to import

    return read_model(path, size, notify)
