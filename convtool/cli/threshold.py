from typing import Any

import click

from convtool import grammar
from convtool.cli import options


@click.command("threshold")
@click.option("--at", type=options.LEVEL, default="mean", help="The level. [default: each map's mean]")
@options.flag("--binary", help="Set the values that are kept to 1.")
@options.images
def command(at: str, binary: bool, **given: Any) -> int:
    """Zero the values below a level.

    \b
    Examples:
      convtool threshold cat_filter.png
      convtool threshold cat.png --gray --at 0.5 --binary
    """
    from convtool.cli.processing import process
    from convtool.models import steps
    from convtool.models.sequence import Network

    return process("threshold", Network([steps.threshold(grammar.level(at), binary)]), given)
