"""The options that prepare an input, and the layers that they stand for."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from convtool import limits
from convtool.channels import Form, Placement
from convtool.errors import ConvtoolError
from convtool.files.array_reading import ArrayReading
from convtool.layers.channels import Gray, Rescale, Take
from convtool.layers.convolution import Convolution
from convtool.layers.layer import Layer, pass_on
from convtool.layers.resizing import AsBytes, Pad, Resize
from convtool.terms import LUMA, Normalization, Pair, Shape, dimensions


class Loading(NamedTuple):
    gray: bool = False
    divide_by: float | None = None
    resize: Pair | None = None
    normalize: Normalization | None = None
    max_megapixels: float = limits.MEGAPIXELS
    white: float = 1  # what a model wants white to be
    nodata: float | str | None = None  # a value in place of the file's, or "none" for no missing pixels
    arrays: ArrayReading | None = None  # what a model expects of an array
    alpha: str = "white"
    invert: bool = False
    bgr: bool = False
    fit: str = "stretch"
    resample: str = "bilinear"
    crop_share: float = 1  # of the picture's side, that a crop keeps
    round_cover: bool = False  # before a crop, round the resized sides to the nearest pixel instead of down
    floor_corner: bool = False  # round a crop's top left corner down instead of to the nearest even pixel
    as_bytes: bool = False  # round after each pass of a resize, as the hub's libraries do
    zero_to_one: bool = False  # scale a measurement as a picture, for weights that were made for 0 to 1

    def size_before_crop(self) -> Shape:
        return tuple(math.floor(side / self.crop_share + 1e-6) for side in self.resize or ())

    def check_size(self, shape: Shape) -> None:
        megapixels = shape[1] * shape[2] * max(1, shape[0] / limits.SAMPLES_PER_PIXEL) / 1e6
        if megapixels > self.max_megapixels:
            raise ConvtoolError(
                f"{dimensions(shape[1:])} is {megapixels:,.6g} megapixels, over the limit of "
                f"{self.max_megapixels:g}; --max-megapixels raises it"
            )

    def with_alpha(self, form: Form) -> Form:
        """An opaque picture gets the channel too, so that a folder has one shape."""
        (count, *size), channels = form
        if self.alpha != "channel" or not (channels.is_picture and count == 3):
            return form
        names = ("red", "green", "blue", "alpha")
        return Form((4, *size), channels._replace(kind="maps", equal_planes=False, alpha=True, names=names))

    def layers(self, form: Form) -> list[Layer]:
        return _prepared(self, form.shape, form.channels.alpha)

    def form_after(self, stored: Form) -> Form:
        return _form_after(self, stored)


@lru_cache(8)
def _form_after(loading: Loading, stored: Form) -> Form:
    shape, channels = form = loading.with_alpha(stored)
    for layer in loading.layers(form):
        shape, channels = layer.output_shape(shape), pass_on(layer, channels, shape)
    loading.check_size(shape)
    return Form(shape, channels)


@lru_cache(8)
def _prepared(loading: Loading, shape: Shape, has_alpha: bool) -> list[Layer]:
    """The same layers for the same input, so that a batch prepares them once."""
    layers: list[Layer] = []
    count = shape[0]
    if loading.gray:
        beside_alpha = np.array([[*LUMA, 0], [0, 0, 0, 1]])[..., None, None]
        layers.append(Convolution(beside_alpha, labels=("gray", "alpha")) if has_alpha else Gray())
        count = 1 + has_alpha
    if loading.resize:
        fitting = _fitting(loading, (shape[1], shape[2]), loading.resize)
        if loading.as_bytes and fitting and isinstance(fitting[0], Resize):
            columns, rows = fitting[0].columns_then_rows(shape)
            fitting[:1] = [columns, AsBytes(), rows, AsBytes()]
        layers += fitting
    if loading.bgr and count >= 3:
        layers.append(Take((2, 1, 0, *range(3, count))))
    if loading.normalize:
        mean, deviation = np.array(loading.normalize)
        if len(mean) not in (1, count):
            raise ConvtoolError(f"--normalize has values for {len(mean)} channels, but the input has {count}")
        layers.append(Rescale(1 / deviation, -mean / deviation))
    return layers


def _fitting(loading: Loading, size: Pair, target: Pair) -> list[Layer]:
    if size == target and loading.crop_share == 1:
        return []
    ratios = [wanted / length for wanted, length in zip(target, size, strict=True)]
    if loading.fit == "pad":
        rows, columns = (max(1, round(length * min(ratios))) for length in size)
        above, left = (target[0] - rows) // 2, (target[1] - columns) // 2
        pads = (above, target[0] - rows - above), (left, target[1] - columns - left)
        return [Resize((rows, columns), loading.resample), Pad(pads)]
    if loading.fit == "stretch":
        return [Resize(target, loading.resample)]
    # As torchvision: to whole pixels that cover the target, and then the middle of those.
    rows, columns = loading.size_before_crop()
    if loading.fit == "crop":  # some hub models squash instead, which changes the proportions
        zoom = max(rows / size[0], columns / size[1])
        rows, columns = (
            round(length * zoom) if loading.round_cover else math.floor(length * zoom + 1e-6)
            for length in size
        )
    step = size[0] / rows, size[1] / columns
    whole = math.floor if loading.floor_corner else round
    corner = whole((rows - target[0]) / 2) * step[0], whole((columns - target[1]) / 2) * step[1]
    return [Resize(target, loading.resample, Placement(corner, step))]
