from typing import Any

import click

from convtool.cli import options
from convtool.cli.help import GroupedHelp


@click.command("convert", cls=GroupedHelp)
@options.images
def command(**given: Any) -> int:
    """Turn an image into a tensor, or a tensor into a grid.

    \b
    Examples:
      convtool convert cat.png -o cat.npy
      convtool convert maps.npy --cmap viridis --columns 8
    """
    from convtool.cli.processing import process
    from convtool.network.model import Model

    return process("convert", Model.of([]), given)
