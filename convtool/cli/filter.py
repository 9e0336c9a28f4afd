from typing import Any

import click

from convtool.cli import options
from convtool.cli.help import GroupedHelp

FOR_PHOTOS = ("box", "gaussian", "motion", "sharpen", "unsharp")
SIGNS_OF_MAPS = ("figure", "threshold", "pool", "activation")


@click.command("filter", cls=GroupedHelp)
@options.bank
@options.layer
@options.images
def command(**given: Any) -> int:
    """Convolve images with a bank of filters.

    The order is convolution, bias, activation, combine, threshold, pool.

    \b
    Examples:
      convtool filter cat.png --filters 2 --size 9
      convtool filter cat.png -k sobel --scale signed -o edges.png
      convtool filter cat.png -k sobel --combine magnitude
      convtool filter cat.png --threshold mean --figure
      convtool filter photos/ -r -k gabor --activation abs -o maps/
    """
    from convtool.cli.building import filter_network
    from convtool.cli.processing import process

    return process("filter", filter_network(given), given, given["kernels"], _hint(given))


def _hint(given: options.Options) -> str:
    kernels, is_plain = given["kernels"], not any(given[key] for key in SIGNS_OF_MAPS)
    if (
        len(kernels) > 1
        or not (kernels and is_plain)
        or kernels[0].partition(":")[0].lower() not in FOR_PHOTOS
    ):
        return ""
    return f"this gives a feature map; for the picture itself, use `convtool apply -k {kernels[0]}`"
