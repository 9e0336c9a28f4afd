"""Turn the records of options into the values that the rest of convtool takes."""

from typing import Any

from convtool.banks.choice import BankChoice
from convtool.cli.options import (
    BankOptions,
    DrawingOptions,
    LaterLayerOptions,
    LoadingOptions,
    SlidingOptions,
)
from convtool.drawing.style import Style, palette
from convtool.errors import about
from convtool.files.preparing import Loading
from convtool.network.model import Model
from convtool.network.node import make_node
from convtool.network.weight_choices import ConvolutionChoice
from convtool.terms import DEFAULT_QUALITY


def loading_for(model: Model, options: LoadingOptions) -> Loading:
    """Return how pictures are prepared: as the options say, and otherwise as the model needs."""
    adapted = model.adapt(_overridden(Loading(), options))
    # The model cannot tell a default from an option that asks for the same, such as `--fit stretch`.
    return _overridden(adapted, options)


def _overridden(loading: Loading, options: LoadingOptions) -> Loading:
    return loading._replace(
        divide_by=options.divide_by or loading.divide_by,
        nodata=loading.nodata if options.nodata is None else options.nodata,
        max_megapixels=options.max_megapixels or loading.max_megapixels,
        gray=options.gray or loading.gray,
        alpha=options.alpha or loading.alpha,
        invert=options.invert or loading.invert,
        resize=options.resize or loading.resize,
        fit=options.fit or loading.fit,
        resample=options.resample or loading.resample,
        bgr=options.bgr or loading.bgr,
        normalize=options.normalize or loading.normalize,
    )


def style_of(drawing: DrawingOptions, quality: int | None) -> Style:
    """Return how maps are drawn, and check the name of the colour map."""
    cmap = None if drawing.cmap in ("gray", "grey") else drawing.cmap
    if cmap is not None:
        with about("--cmap"):
            palette(cmap)
    return Style(
        scale=drawing.scale,
        columns=drawing.columns,
        gap=drawing.gap,
        cmap=cmap,
        tile_size=drawing.tile_size,
        maps=drawing.maps,
        overlay=drawing.overlay,
        quality=quality or DEFAULT_QUALITY,
    )


def bank_choice(bank: BankOptions) -> BankChoice:
    """Check the options of a bank, and read any kernels that they supply."""
    return BankChoice(**_choice_settings(bank))


def _choice_settings(bank: BankOptions) -> dict[str, Any]:
    """Return the options that choose the filters. The activation is a layer of its own."""
    return {name: value for name, value in bank._asdict().items() if name != "activation"}


def convolution_model(
    bank: BankOptions, sliding: SlidingOptions, later: LaterLayerOptions, seed: int
) -> Model:
    """Return the model of one convolution and the layers that the options put after it."""
    convolution = make_node("conv", **_choice_settings(bank), **sliding._asdict())
    assert isinstance(convolution.layer, ConvolutionChoice)
    nodes = [convolution]
    activation = bank.activation or convolution.layer.bank.activation
    if activation != "none":
        nodes.append(make_node(activation))
    if later.combine is not None:
        nodes.append(make_node("combine", **later.combine))
    if later.threshold is not None or later.binary:
        nodes.append(make_node("threshold", at=later.threshold, binary=later.binary, per_page=later.per_page))
    if later.pool is not None:
        nodes.append(make_node("pool", size=later.pool))
    return Model.of(nodes, seed, files=bank.kernels)
