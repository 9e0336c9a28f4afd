"""The `pool` command, which runs one pooling layer."""

import click

from convtool.cli import options
from convtool.cli.declaring import SIZE, WINDOW, flag
from convtool.cli.help import GroupedHelp
from convtool.cli.options import BatchOptions, DrawingOptions, LoadingOptions
from convtool.terms import POOL_METHODS, POOL_MODES, Pair


@click.command("pool", cls=GroupedHelp)
@click.option("--size", type=WINDOW, default="2", help="The window. [default: 2]")
@click.option("--stride", type=SIZE, help="Step between windows. [default: the size]")
@click.option("--method", type=click.Choice(POOL_METHODS), default="max", help="[default: max]")
@click.option("--mode", type=click.Choice(POOL_MODES), help="`same` centres the windows. [default: valid]")
@flag("--ceil", help="Keep a ragged edge.")
@options.batch
@options.loading
@options.drawing
def command(
    size: Pair | str,
    stride: Pair | None,
    method: str,
    mode: str | None,
    ceil: bool,
    batch: BatchOptions,
    loading: LoadingOptions,
    drawing: DrawingOptions,
) -> int:
    """Pool images, or the maps that convtool wrote.

    \b
    Examples:
      convtool pool cat.png --size 4
      convtool pool cat_filter.png --method mean
      convtool filter cat.png -o - | convtool pool - -o pooled.png
    """
    from convtool.batch.feature_maps import FeatureMaps
    from convtool.cli.processing import process
    from convtool.cli.recipe import build_recipe
    from convtool.network.model import Model
    from convtool.network.node import make_node

    model = Model.of([make_node("pool", size=size, stride=stride, method=method, mode=mode, ceil=ceil)])
    return process(build_recipe(FeatureMaps(model), "pool", batch, loading, drawing), batch)
