"""The `heatmap` command, which shows where a model saw a class."""

import click

from convtool.cli import model_source, options
from convtool.cli.help import GroupedHelp
from convtool.cli.model_source import ModelSource, load_model
from convtool.cli.options import BatchOptions, DrawingOptions, LoadingOptions
from convtool.terms import GRID_FORMATS


@click.command("heatmap", cls=GroupedHelp)
@model_source.model
@click.option("--class", "target", metavar="N|NAME", help="[default: the best class]")
@click.option("--layer", metavar="NAME", help="Where to look. [default: the last layer of maps]")
@click.option(
    "--method", type=click.Choice(["gradcam", "occlusion"]), default="gradcam", help="[default: gradcam]"
)
@model_source.labels
@model_source.network
@options.seed
@options.tile_drawing
@options.batch
@options.loading
def command(
    source: ModelSource,
    target: str | None,
    layer: str | None,
    method: str,
    seed: int,
    drawing: DrawingOptions,
    batch: BatchOptions,
    loading: LoadingOptions,
) -> int:
    """Show where in a picture a model saw a class.

    A .npy holds the map itself, at the layer's size, with a maximum of 1.

    \b
    Examples:
      convtool heatmap cat.jpg --model hf:timm/resnet18.a1_in1k
      convtool heatmap digits/ --model digits.keras --class 7 --method occlusion -o heat/
    """
    from convtool.batch.heat_map import HeatMap
    from convtool.cli.processing import process
    from convtool.cli.recipe import build_recipe
    from convtool.network.heatmap import heatmap_request

    model = load_model(source, seed, loading.resize)
    product = HeatMap(model, heatmap_request(model, method, layer, target))
    recipe = build_recipe(product, "heatmap", batch, loading, drawing)
    if recipe.destination.format in GRID_FORMATS:
        recipe = recipe._replace(style=recipe.style._replace(overlay=True, scale=(0, 1)))
    return process(recipe, batch, [recipe.check])
