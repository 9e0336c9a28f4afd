"""From parsed options to the values that the engine takes."""

from convtool.banks.choice import BankChoice
from convtool.cli.messages import complain
from convtool.cli.options import Options
from convtool.drawing.style import Style, palette
from convtool.errors import about
from convtool.files.preparing import Loading
from convtool.layers.sliding import Sliding
from convtool.network.model import Model
from convtool.network.node import described
from convtool.network.weight_choices import ConvolutionChoice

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


def filter_network(options: Options) -> Model:
    steps = [described("conv", **_given(options, *BANK_OPTIONS, *Sliding._fields))]
    assert isinstance(steps[0].layer, ConvolutionChoice)
    if (activation := options["activation"] or steps[0].layer.bank.activation) != "none":
        steps.append(described(activation))
    if options.get("combine") is not None:
        steps.append(described("combine", **options["combine"]))
    if options.get("threshold") is not None or options.get("binary"):
        steps.append(
            described(
                "threshold", at=options["threshold"], binary=options["binary"], per_page=options["per_page"]
            )
        )
    if options.get("pool") is not None:
        steps.append(described("pool", size=options["pool"]))
    return Model.of(steps, options["seed"])


def model_of(options: Options) -> tuple[Model, list[str]]:
    """From --net or --model, with the files that it reads."""
    # `filter` needs none of these.
    from convtool.network.choice import choose_model
    from convtool.network.labels import read_labels
    from convtool.network.text import read_nodes

    sources = options["net"], options.get("model"), options["weights"]
    model = choose_model(*sources, options["seed"], options.get("resize"), complain)
    files = model.files
    if (then := options.get("then")) is not None:
        stages = model.network.resolve(options["layers"]) or [model.network.output]
        with about("--then"):
            nodes, more = read_nodes(then)
            model, outputs = model.followed_by(nodes, stages, options["seed"])
        options["outputs"], files = outputs if options["layers"] else [], files + more
    if (path := options.get("labels")) is not None:
        model, files = model.with_labels(read_labels(path)), [*files, path]
    return model, files
