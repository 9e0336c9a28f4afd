from typing import Any

import click

from convtool.cli import options


@click.command("filter")
@options.bank
@options.layer
@options.images
def command(**given: Any) -> int:
    """Convolve images with a bank of filters.

    The order is convolution, bias, activation, threshold, pool.

    \b
    Examples:
      convtool filter cat.png --filters 2 --size 9
      convtool filter cat.png -k sobel --scale signed -o edges.png
      convtool filter cat.png -k '1 2 1; 2 4 2; 1 2 1' --unit-sum --per-channel
      convtool filter cat.png --threshold mean --figure
      convtool filter photos/ -r -k gabor --activation abs -o maps/
    """
    from convtool.cli.building import filter_network
    from convtool.cli.processing import process

    return process("filter", filter_network(given), given, given["kernels"])
