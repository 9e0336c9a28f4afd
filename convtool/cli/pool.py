from typing import Any

import click

from convtool import grammar
from convtool.cli import options
from convtool.terms import POOL_METHODS, Pair


@click.command("pool")
@click.option("--size", type=options.WINDOW, default="2", help="The window. [default: 2]")
@click.option("--stride", type=options.SIZE, help="Step between windows. [default: the size]")
@click.option("--method", type=click.Choice(POOL_METHODS), default="max", help="[default: max]")
@options.flag("--ceil", help="Keep a ragged edge.")
@options.images
def command(size: str, stride: Pair | None, method: str, ceil: bool, **given: Any) -> int:
    """Pool images, or the maps that convtool wrote.

    \b
    Examples:
      convtool pool cat.png --size 4
      convtool pool cat_filter.png --method mean
      convtool filter cat.png -o - | convtool pool - -o pooled.png
    """
    from convtool.cli.processing import process
    from convtool.models import steps
    from convtool.models.sequence import Network

    return process("pool", Network([steps.pool(grammar.window(size), stride, method, ceil)]), given)
