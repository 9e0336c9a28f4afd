"""The `run` command, which writes any stages of any model."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

import click

from convtool.cli import model_source, options
from convtool.cli.declaring import COUNT
from convtool.cli.help import GroupedHelp
from convtool.cli.model_source import ModelSource, load_model, with_label_file
from convtool.cli.options import BatchOptions, DrawingOptions, LoadingOptions
from convtool.errors import about
from convtool.network.table import layers_help

if TYPE_CHECKING:
    from convtool.channels import Form
    from convtool.files.encoders.table import Ranking
    from convtool.network.model import Model


@click.command("run", cls=GroupedHelp, epilog=layers_help())
@model_source.network
@options.seed
@model_source.model
@click.option(
    "--layer",
    "layers",
    multiple=True,
    metavar="NAME|all",
    help="Write this stage, or each one. Repeatable. [default: the last]",
)
@click.option("--top", type=COUNT, metavar="K", help="Give the K best classes and their scores.")
@model_source.labels
@click.option("--then", metavar="NET", help="More layers after the model, or after its --layer.")
@options.batch
@options.loading
@options.drawing
def command(
    source: ModelSource,
    seed: int,
    layers: tuple[str, ...],
    top: int | None,
    then: str | None,
    batch: BatchOptions,
    loading: LoadingOptions,
    drawing: DrawingOptions,
) -> int:
    """Run images through a network, described or trained.

    Flat results go to one CSV table.

    \b
    Examples:
      convtool run cat.png --net 'conv:8,3 relu pool:2 conv:16,3 relu' --layer all
      convtool run photos/ --net 'conv:256,3 relu pool:global,method=mean flatten' -o features.csv
      convtool run digits/ --model digits.keras --top 3
      convtool run cat.jpg --model hf:timm/resnet18.a1_in1k --layer layer3 --maps top:9 --overlay
    """
    from convtool.batch.feature_maps import FeatureMaps
    from convtool.cli.processing import Check, process
    from convtool.cli.recipe import build_recipe
    from convtool.files.encoders.table import Ranking

    if then is None:
        model = load_model(source, seed, loading.resize)
        stages = model.network.resolve(layers)
    else:  # The labels come last, since they also name what `--then` makes.
        model = load_model(source._replace(labels=None), seed, loading.resize)
        model, stages = _followed_by(model, then, layers, seed)
        model = with_label_file(model, source.labels)
    last = stages[-1] if stages else model.network.output
    ranking = Ranking(top, model.class_names(last), model.network.gives_probabilities(last)) if top else None
    recipe = build_recipe(
        FeatureMaps(model),
        "run",
        batch,
        loading,
        drawing,
        stages=stages,
        figure_stages=() if "all" in layers else stages,
        is_flat=model.network.is_flat(last),
        ranking=ranking,
    )
    checks: list[Check] = []
    if source.net is not None or then is not None:
        checks.append(recipe.check)
    if source.labels and ranking:
        checks.append(partial(_check_label_count, model, last, ranking))
    return process(recipe, batch, checks)


def _followed_by(model: "Model", text: str, layers: Sequence[str], seed: int) -> "tuple[Model, list[str]]":
    """Add the network in `text` after each of these layers, or else after the output.

    Also return the stage that stands for each layer in the longer model.
    """
    from convtool.network.text import read_nodes

    stages = model.network.resolve(layers) or [model.network.output]
    with about("--then"):
        nodes, files = read_nodes(text)
        followed, outputs = model.followed_by(nodes, stages, seed)
    followed.files = [*model.files, *files]
    return followed, outputs if layers else []


def _check_label_count(model: "Model", stage: str, ranking: "Ranking", form: "Form") -> None:
    """Raise an error unless the stage has a class for each label, for such an input."""
    import numpy as np

    ranking.scores(np.zeros(model.stages(form, stage)[-1].shape))
