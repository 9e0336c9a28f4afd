"""From parsed options to the values that the engine takes."""

from typing import TYPE_CHECKING

from convtool import grammar
from convtool.cli.options import Options
from convtool.errors import ConvtoolError, about
from convtool.files.loading import Loading
from convtool.models import steps
from convtool.models.model import Model
from convtool.models.sequence import Network
from convtool.render.style import Style, palette

if TYPE_CHECKING:
    from convtool.banks.choice import BankChoice


def _given(options: Options, *keys: str) -> Options:
    return {key: options[key] for key in keys if options.get(key) is not None}


def loading_of(options: Options, model: Model) -> Loading:
    return model.adapt(Loading(**_given(options, *Loading._fields)))


def style_of(options: Options) -> Style:
    style = Style(**_given(options, *Style._fields))
    if style.cmap in ("gray", "grey"):
        return style._replace(cmap=None)
    if style.cmap is not None:
        with about("--cmap"):
            palette(style.cmap)
    return style


def bank_of(options: Options) -> "BankChoice":
    from convtool.banks.choice import BankChoice

    return BankChoice(**_given(options, "kernels", "filters", "size", "key", "bias", "unit_sum", "correlate"))


def filter_network(options: Options) -> Network:
    from convtool.layers.sliding import Sliding

    choice = bank_of(options)
    sliding = Sliding(**_given(options, "mode", "stride", "dilation", "padding", "border", "per_channel"))
    layers = [steps.conv(choice, sliding)]
    if (activation := options["activation"] or choice.activation) != "none":
        layers.append(steps.activation(activation))
    if options["threshold"] is not None:
        layers.append(steps.threshold(grammar.level(options["threshold"])))
    if options["pool"] is not None:
        layers.append(steps.pool(grammar.window(options["pool"])))
    return Network(layers, options["seed"])


def model_of(options: Options) -> tuple[Model, list[str]]:
    """From --net or --model, with the files that it reads."""
    net, path, weights = options["net"], options.get("model"), options["weights"]
    if (net is None) == (path is None):
        raise ConvtoolError("give either --net, such as --net 'conv:4,3 relu pool:2', or --model FILE")
    if path is not None:
        if weights is not None:
            raise ConvtoolError("--weights goes with --net; a model has its own")
        from convtool.models.trained import read_model

        model = read_model(path)
        return model, [path, *model.files]
    from convtool.models.text import read_network

    network, files = read_network(net, options["seed"], weights)
    return network, files + [weights] * (weights is not None)
