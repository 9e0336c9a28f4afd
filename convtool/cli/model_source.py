"""The options that say where a model comes from, and the opening of that model.

A command under any of these decorators has the parameter `source: ModelSource`.
"""

from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from click import option

from convtool.cli.declaring import PATH, gathered
from convtool.cli.messages import complain
from convtool.terms import Pair

if TYPE_CHECKING:
    from convtool.network.model import Model


class ModelSource(NamedTuple):
    """A described network with its weights, or a trained model; and the names of its classes."""

    net: str | None = None
    weights: str | None = None
    model: str | None = None
    labels: str | None = None


_in_source = partial(gathered, "source", ModelSource)
network = _in_source(
    option("--net", type=PATH, metavar="TEXT|FILE", help="Layers, such as 'conv:8,3 relu pool:2'."),
    option(
        "--weights",
        type=PATH,
        metavar="FILE",
        help="Tensors for the layers of --net that have a key: safetensors or .npz.",
    ),
)
model = _in_source(
    option(
        "--model",
        type=PATH,
        metavar="MODEL",
        help="A file from `train`; a .keras, .h5 or .onnx file; hf:OWNER/NAME; or such a model's folder.",
    )
)
labels = _in_source(option("--labels", type=PATH, metavar="FILE", help="The classes' names, one a line."))


def load_model(source: ModelSource, seed: int | None, size: Pair | None) -> "Model":
    """Open the model, whose `files` then list all that was read.

    Without a seed, a described network can be measured but not run. A hub model is converted for `size`.
    """
    from convtool.network.choice import choose_model

    opened = choose_model(source.net, source.model, source.weights, seed, size, complain)
    return with_label_file(opened, source.labels)


def with_label_file(unlabelled: "Model", path: str | None) -> "Model":
    """Return the model with the class names in this file, or as it is if there is no file."""
    if path is None:
        return unlabelled
    from convtool.network.labels import read_labels

    labelled = unlabelled.with_labels(read_labels(path))
    labelled.files = [*unlabelled.files, path]
    return labelled
