"""Open what `--net`, `--model` and `--weights` stand for."""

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
    from convtool.network.imported import ImportedModel


def choose_model(
    net: str | None,
    path: str | None,
    weights: str | None,
    seed: int | None,
    size: Pair | None = None,
    notify: Callable[[str], None] = lambda text: None,
) -> Model:
    """Open either a described network or a trained model. `size` and `notify` are as for `open_model`."""
    if net is not None and path is None:
        return read_network(net, seed, weights)
    if net is not None or path is None:
        raise ConvtoolError("give either --net, such as --net 'conv:4,3 relu pool:2', or --model FILE")
    if weights is not None:
        raise ConvtoolError("--weights goes with --net; a model has its own")
    return open_model(path, size, notify)


def open_model(path: str, size: Pair | None, notify: Callable[[str], None]) -> "SavedModel | ImportedModel":
    """Open a trained model. A hub model is converted for `size`, and `notify` is told of that wait."""
    with about(path):
        if os.path.isfile(path) and kind_of(path) == "safetensors" and (saved := read_saved(path)):
            return saved
    # The readers of graphs are slow to import.
    from convtool.graphs.opening import read_model
    from convtool.network.imported import ImportedModel

    return ImportedModel(read_model(path, size, notify), [path])
