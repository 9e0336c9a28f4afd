"""The `threshold` command, which runs one threshold layer."""

import click

from convtool.cli import options
from convtool.cli.declaring import LEVEL, flag
from convtool.cli.help import GroupedHelp
from convtool.cli.options import BatchOptions, DrawingOptions, LoadingOptions


@click.command("threshold", cls=GroupedHelp)
@click.option("--at", "level", type=LEVEL, default="mean", help="The level. [default: each map's mean]")
@flag("--binary", help="Set the values that are kept to 1.")
@flag("--below", help="Keep what lies below the level instead.")
@options.per_page
@options.batch
@options.loading
@options.drawing
def command(
    level: float | str,
    binary: bool,
    below: bool,
    per_page: bool,
    batch: BatchOptions,
    loading: LoadingOptions,
    drawing: DrawingOptions,
) -> int:
    """Zero the values below a level.

    \b
    Examples:
      convtool threshold cat_filter.png
      convtool threshold cat.png --gray --at 0.5 --binary
    """
    from convtool.batch.feature_maps import FeatureMaps
    from convtool.cli.processing import process
    from convtool.cli.recipe import build_recipe
    from convtool.network.model import Model
    from convtool.network.node import make_node

    model = Model.of([make_node("threshold", at=level, binary=binary, below=below, per_page=per_page)])
    return process(build_recipe(FeatureMaps(model), "threshold", batch, loading, drawing), batch)
