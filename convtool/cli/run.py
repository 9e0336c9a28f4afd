from typing import Any

import click

from convtool.cli import options
from convtool.cli.help import GroupedHelp
from convtool.network.table import layers_help


@click.command("run", cls=GroupedHelp, epilog=layers_help())
@options.network
@options.seed
@options.model
@click.option(
    "--layer",
    "layers",
    multiple=True,
    metavar="NAME|all",
    help="Write this stage, or each one. Repeatable. [default: the last]",
)
@click.option("--top", type=options.COUNT, metavar="K", help="Give the K best classes and their scores.")
@options.labels
@click.option("--then", metavar="NET", help="More layers after the model, or after its --layer.")
@options.images
def command(**given: Any) -> int:
    """Run images through a network, described or trained.

    Flat results go to one CSV table.

    \b
    Examples:
      convtool run cat.png --net 'conv:8,3 relu pool:2 conv:16,3 relu' --layer all
      convtool run photos/ --net 'conv:256,3 relu pool:global,method=mean flatten' -o features.csv
      convtool run digits/ --model digits.keras --top 3
      convtool run cat.jpg --model hf:timm/resnet18.a1_in1k --layer layer3 --maps top:9 --overlay
    """
    from convtool.cli.building import model_of
    from convtool.cli.processing import process

    model, files = model_of(given)
    return process("run", model, given, files)
