from typing import Any

import click

from convtool.cli import options
from convtool.cli.help import GroupedHelp
from convtool.errors import ConvtoolError
from convtool.network.table import layers_help

KERNEL_OPTIONS = (
    "size",
    "key",
    "bias",
    "unit_sum",
    "activation",
    "correlate",
    "stride",
    "dilation",
    "padding",
)


@click.command("apply", cls=GroupedHelp, epilog=layers_help())
@options.supplied_bank
@options.sliding
@options.network
@options.seed
@options.flag(
    "--keep-metadata", help="Keep EXIF, slice labels and other notes, which may hold places and names."
)
@options.batch
@options.reading
def command(**given: Any) -> int:
    """Filter pictures, and get them back as what they were.

    Each channel goes through alone. The result has the input's size, transparency and format. A picture
    keeps its sample type, and a measurement keeps its units, in a type that holds the result.

    \b
    Examples:
      convtool apply photo.jpg -k gaussian:3 -o soft.jpg
      convtool apply scans/ --net 'median:3 conv:unsharp,2' -o clean/
      convtool apply cells.tif --net 'threshold:otsu,binary pool:3'
    """
    from convtool.cli.building import filter_network
    from convtool.cli.processing import process
    from convtool.network.text import read_network

    if bool(given["kernels"]) == (given["net"] is not None):
        raise ConvtoolError("give either -k, such as -k gaussian:3, or --net, such as --net median:3")
    mode, border = given["mode"] or "same", given["border"] or "edge"
    if given["kernels"]:
        if given["weights"] is not None:
            raise ConvtoolError("--weights goes with --net; pass a weight file to -k itself")
        sliding = {"mode": given["mode"] if given["padding"] else mode, "border": border}
        return process("apply", filter_network(given | sliding), given, given["kernels"])
    if misplaced := next((key for key in KERNEL_OPTIONS if given[key] not in (None, False)), None):
        raise ConvtoolError(f"--{misplaced.replace('_', '-')} does not go with --net; put it in a layer")
    defaults = {"conv": {"mode": mode, "border": border}, "pool": {"mode": "same", "stride": (1, 1)}}
    model = read_network(given["net"], given["seed"], given["weights"], defaults)
    return process("apply", model, given, model.files)
