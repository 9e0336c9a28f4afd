"""The `apply` command, which gives pictures back filtered."""

from typing import TYPE_CHECKING

import click

from convtool.cli import model_source, options
from convtool.cli.declaring import first_typed, flag
from convtool.cli.help import GroupedHelp
from convtool.cli.model_source import ModelSource
from convtool.cli.options import (
    BankOptions,
    BatchOptions,
    DrawingOptions,
    LaterLayerOptions,
    LoadingOptions,
    SlidingOptions,
)
from convtool.errors import ConvtoolError
from convtool.network.table import layers_help

if TYPE_CHECKING:
    from convtool.network.model import Model

# With these, a result has the size of its input, and no dark rim.
DEFAULT_MODE = "same"
DEFAULT_BORDER = "edge"
ONLY_WITH_KERNELS = (*BankOptions._fields, "stride", "dilation", "padding")


@click.command("apply", cls=GroupedHelp, epilog=layers_help())
@options.supplied_bank
@options.sliding
@model_source.network
@options.seed
@flag("--keep-metadata", help="Keep EXIF, slice labels and other notes, which may hold places and names.")
@options.batch
@options.reading
def command(
    bank: BankOptions,
    sliding: SlidingOptions,
    source: ModelSource,
    seed: int,
    keep_metadata: bool,
    batch: BatchOptions,
    loading: LoadingOptions,
) -> int:
    """Filter pictures, and get them back as what they were.

    Each channel goes through alone. The result has the input's size, transparency and format. A picture
    keeps its sample type, and a measurement keeps its units, in a type that holds the result.

    \b
    Examples:
      convtool apply photo.jpg -k gaussian:3 -o soft.jpg
      convtool apply scans/ --net 'median:3 conv:unsharp,2' -o clean/
      convtool apply cells.tif --net 'threshold:otsu,binary pool:3'
    """
    from convtool.batch.destination import FOR_PICTURES
    from convtool.batch.filtered_picture import FilteredPicture
    from convtool.cli.processing import process
    from convtool.cli.recipe import build_recipe

    if bool(bank.kernels) == (source.net is not None):
        raise ConvtoolError("give either -k, such as -k gaussian:3, or --net, such as --net median:3")
    if source.net is not None:
        model = _model_of_net(source.net, source.weights, sliding, seed)
    elif source.weights is not None:
        raise ConvtoolError("--weights goes with --net; pass a weight file to -k itself")
    else:
        model = _model_of_kernels(bank, sliding, seed)
    product = FilteredPicture(model, keep_metadata)
    recipe = build_recipe(product, "apply", batch, loading, DrawingOptions(), formats=FOR_PICTURES)
    return process(recipe, batch, [recipe.check])


def _model_of_kernels(bank: BankOptions, sliding: SlidingOptions, seed: int) -> "Model":
    from convtool.cli.building import convolution_model

    if sliding.mode is None and sliding.padding is None:  # Padding takes the place of a mode.
        sliding = sliding._replace(mode=DEFAULT_MODE)
    sliding = sliding._replace(border=sliding.border or DEFAULT_BORDER)
    return convolution_model(bank, sliding, LaterLayerOptions(), seed)


def _model_of_net(net: str, weights: str | None, sliding: SlidingOptions, seed: int) -> "Model":
    """Read a network whose convolutions and pools keep a picture's size, unless they say otherwise."""
    from convtool.network.text import Defaults, read_network

    if misplaced := first_typed(ONLY_WITH_KERNELS):
        raise ConvtoolError(f"{misplaced} does not go with --net; put it in a layer")
    defaults: Defaults = {
        "conv": {"mode": sliding.mode or DEFAULT_MODE, "border": sliding.border or DEFAULT_BORDER},
        "pool": {"mode": "same", "stride": (1, 1)},
    }
    return read_network(net, seed, weights, defaults)
