"""The `filter` command, which writes the feature maps of one convolution."""

import click

from convtool.cli import options
from convtool.cli.help import GroupedHelp
from convtool.cli.options import (
    BankOptions,
    BatchOptions,
    DrawingOptions,
    LaterLayerOptions,
    LoadingOptions,
    SlidingOptions,
)

PHOTO_KERNELS = ("box", "gaussian", "motion", "sharpen", "unsharp")


@click.command("filter", cls=GroupedHelp)
@options.bank_and_seed
@options.per_channel
@options.sliding
@options.later_layers
@options.batch
@options.loading
@options.drawing
def command(
    bank: BankOptions,
    seed: int,
    sliding: SlidingOptions,
    later_layers: LaterLayerOptions,
    batch: BatchOptions,
    loading: LoadingOptions,
    drawing: DrawingOptions,
) -> int:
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
    from convtool.batch.feature_maps import FeatureMaps
    from convtool.cli.building import convolution_model
    from convtool.cli.processing import process
    from convtool.cli.recipe import build_recipe

    model = convolution_model(bank, sliding, later_layers, seed)
    recipe = build_recipe(FeatureMaps(model), "filter", batch, loading, drawing)
    checks = [model.check_first_layer] if bank.kernels else []
    return process(recipe, batch, checks, _hint_to_apply(bank, later_layers, drawing))


def _hint_to_apply(bank: BankOptions, later_layers: LaterLayerOptions, drawing: DrawingOptions) -> str | None:
    """Return a pointer to `apply`, if the options look like an attempt to blur or sharpen a photo."""
    wants_maps = drawing.figure or later_layers.threshold or later_layers.pool or bank.activation
    if wants_maps or len(bank.kernels) != 1:
        return None
    (kernel,) = bank.kernels
    if kernel.partition(":")[0].lower() not in PHOTO_KERNELS:
        return None
    return f"this gives a feature map; for the picture itself, use `convtool apply -k {kernel}`"
