"""From parsed options to the values that the engine takes."""

from convtool.banks.choice import BankChoice
from convtool.cli.messages import complain
from convtool.cli.options import Options
from convtool.drawing.style import Style, palette
from convtool.errors import about
from convtool.files.preparing import Loading
from convtool.layers.sliding import Sliding
from convtool.network.blueprint import Blueprint, step
from convtool.network.model import Model
from convtool.network.pending import PendingConvolution

BANK_OPTIONS = ("kernels", "filters", "size", "key", "bias", "unit_sum", "correlate")


def _given(options: Options, *keys: str) -> Options:
    return {key: options[key] for key in keys if options.get(key) is not None}


def loading_of(options: Options, model: Model) -> Loading:
    given = {key: value for key, value in _given(options, *Loading._fields).items() if value is not False}
    return model.adapt(Loading(**given))._replace(**given)


def style_of(options: Options) -> Style:
    style = Style(**_given(options, *Style._fields))
    if style.cmap in ("gray", "grey"):
        return style._replace(cmap=None)
    if style.cmap is not None:
        with about("--cmap"):
            palette(style.cmap)
    return style


def bank_of(options: Options) -> BankChoice:
    return BankChoice(**_given(options, *BANK_OPTIONS))


def filter_network(options: Options) -> Blueprint:
    steps = [step("conv", **_given(options, *BANK_OPTIONS, *Sliding._fields))]
    assert isinstance(steps[0].layer, PendingConvolution)
    if (activation := options["activation"] or steps[0].layer.choice.activation) != "none":
        steps.append(step(activation))
    if options.get("combine") is not None:
        steps.append(step("combine", **options["combine"]))
    if options.get("threshold") is not None or options.get("binary"):
        steps.append(
            step("threshold", at=options["threshold"], binary=options["binary"], per_page=options["per_page"])
        )
    if options.get("pool") is not None:
        steps.append(step("pool", size=options["pool"]))
    return Blueprint(steps, options["seed"])


def model_of(options: Options) -> tuple[Model, list[str]]:
    """From --net or --model, with the files that it reads."""
    # `filter` needs none of these.
    from convtool.network.choice import choose_model
    from convtool.network.followed import Followed
    from convtool.network.labels import read_labels
    from convtool.network.text import read_network

    sources = options["net"], options.get("model"), options["weights"]
    model, files = choose_model(*sources, options["seed"], options.get("resize"), complain)
    if (then := options.get("then")) is not None:
        with about("--then"):
            blueprint, more = read_network(then, options["seed"])
        model, files = Followed(model, options["layers"], blueprint), files + more
    if (path := options.get("labels")) is not None:
        model.labels, files = read_labels(path), [*files, path]
    return model, files
