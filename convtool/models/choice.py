"""What `--net`, `--model` and `--weights` stand for."""

from collections.abc import Callable

from convtool.errors import ConvtoolError
from convtool.models.model import Model
from convtool.models.text import read_network
from convtool.terms import Pair


def choose_model(
    net: str | None,
    path: str | None,
    weights: str | None,
    seed: int,
    size: Pair | None = None,
    notify: Callable[[str], None] = lambda text: None,
) -> tuple[Model, list[str]]:
    """Also returns the files that it reads. The last two are for `read_model`."""
    if net is not None and path is None:
        blueprint, files = read_network(net, seed, weights)
        return blueprint, files + ([] if weights is None else [weights])
    if net is not None or path is None:
        raise ConvtoolError("give either --net, such as --net 'conv:4,3 relu pool:2', or --model FILE")
    if weights is not None:
        raise ConvtoolError("--weights goes with --net; a model has its own")
    from convtool.models.trained import read_model  # the graph readers are slow to import

    model = read_model(path, size, notify)
    return model, [path, *model.files]
