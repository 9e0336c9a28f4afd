from typing import Any

import click

from convtool.cli import options
from convtool.cli.help import GroupedHelp
from convtool.terms import POOL_METHODS, POOL_MODES, Pair


@click.command("pool", cls=GroupedHelp)
@click.option("--size", type=options.WINDOW, default="2", help="The window. [default: 2]")
@click.option("--stride", type=options.SIZE, help="Step between windows. [default: the size]")
@click.option("--method", type=click.Choice(POOL_METHODS), default="max", help="[default: max]")
@click.option("--mode", type=click.Choice(POOL_MODES), help="`same` centres the windows. [default: valid]")
@options.flag("--ceil", help="Keep a ragged edge.")
@options.images
def command(
    size: Pair | str, stride: Pair | None, method: str, mode: str | None, ceil: bool, **given: Any
) -> int:
    """Pool images, or the maps that convtool wrote.

    \b
    Examples:
      convtool pool cat.png --size 4
      convtool pool cat_filter.png --method mean
      convtool filter cat.png -o - | convtool pool - -o pooled.png
    """
    from convtool.cli.processing import process
    from convtool.network.model import Model
    from convtool.network.node import described

    return process(
        "pool",
        Model.of([described("pool", size=size, stride=stride, method=method, mode=mode, ceil=ceil)]),
        given,
    )
