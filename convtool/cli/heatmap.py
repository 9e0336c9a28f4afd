from typing import Any

import click

from convtool.cli import options
from convtool.cli.help import GroupedHelp


@click.command("heatmap", cls=GroupedHelp)
@options.model
@click.option("--class", "target", metavar="N|NAME", help="[default: the best class]")
@click.option("--layer", metavar="NAME", help="Where to look. [default: the last layer of maps]")
@click.option(
    "--method", type=click.Choice(["gradcam", "occlusion"]), default="gradcam", help="[default: gradcam]"
)
@options.labels
@options.network
@options.seed
@options.cmap
@options.tile_size
@options.batch
@options.loading
def command(method: str, layer: str | None, **given: Any) -> int:
    """Show where in a picture a model saw a class.

    A .npy holds the map itself, at the layer's size, with a maximum of 1.

    \b
    Examples:
      convtool heatmap cat.jpg --model hf:timm/resnet18.a1_in1k
      convtool heatmap digits/ --model digits.keras --class 7 --method occlusion -o heat/
    """
    from convtool.cli.building import model_of
    from convtool.cli.processing import process
    from convtool.network.heatmap import heatmap_request

    model, files = model_of(given)
    given["heatmap"] = heatmap_request(model, method, layer, given["target"])
    return process("heatmap", model, given, files)
