from typing import Any

import click

from convtool.cli import options
from convtool.cli.help import GroupedHelp


@click.command("threshold", cls=GroupedHelp)
@click.option("--at", type=options.LEVEL, default="mean", help="The level. [default: each map's mean]")
@options.flag("--binary", help="Set the values that are kept to 1.")
@options.flag("--below", help="Keep what lies below the level instead.")
@options.per_page
@options.images
def command(at: float | str, binary: bool, below: bool, per_page: bool, **given: Any) -> int:
    """Zero the values below a level.

    \b
    Examples:
      convtool threshold cat_filter.png
      convtool threshold cat.png --gray --at 0.5 --binary
    """
    from convtool.cli.processing import process
    from convtool.network.model import Model
    from convtool.network.node import described

    threshold = described("threshold", at=at, binary=binary, below=below, per_page=per_page)
    return process("threshold", Model.of([threshold]), given)
