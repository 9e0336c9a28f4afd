"""The `convert` command, which runs no layers."""

import click

from convtool.cli import options
from convtool.cli.help import GroupedHelp
from convtool.cli.options import BatchOptions, DrawingOptions, LoadingOptions


@click.command("convert", cls=GroupedHelp)
@options.batch
@options.loading
@options.drawing
def command(batch: BatchOptions, loading: LoadingOptions, drawing: DrawingOptions) -> int:
    """Turn an image into a tensor, or a tensor into a grid.

    \b
    Examples:
      convtool convert cat.png -o cat.npy
      convtool convert maps.npy --cmap viridis --columns 8
    """
    from convtool.batch.feature_maps import FeatureMaps
    from convtool.cli.processing import process
    from convtool.cli.recipe import build_recipe
    from convtool.network.model import Model

    return process(build_recipe(FeatureMaps(Model.of([])), "convert", batch, loading, drawing), batch)
