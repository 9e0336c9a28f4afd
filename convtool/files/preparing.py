"""Hold the options that prepare an input, and build the layers that they stand for."""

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
from convtool.layers.layer import Layer
from convtool.layers.resizing import AsBytes, Pad, Resize
from convtool.terms import LUMA, Normalization, Pair, Shape, dimensions

FLOOR_MARGIN = 1e-6  # This keeps a whole number that was computed a little too small from losing a pixel.


class Loading(NamedTuple):
    """How a decoded picture becomes the input of the first layer.

    The names of the fields are written into stored grids and stamps, so they must not change.
    """

    gray: bool = False
    divide_by: float | None = None
    resize: Pair | None = None
    normalize: Normalization | None = None
    max_megapixels: float = limits.MEGAPIXELS
    white: float = 1
    """The value that a model wants white to be."""
    nodata: float | str | None = None
    """A value replaces the file's nodata value, and "none" says that no pixel is missing."""
    arrays: ArrayReading | None = None
    """What a model expects of an array."""
    alpha: str = "white"
    invert: bool = False
    bgr: bool = False
    fit: str = "stretch"
    resample: str = "bilinear"
    crop_share: float = 1
    """The share of the picture's side that a crop keeps."""
    round_cover: bool = False
    """Whether the resized sides are rounded to the nearest pixel before a crop, instead of down."""
    floor_corner: bool = False
    """Whether a crop's top left corner is rounded down, instead of to the nearest pixel with ties to even."""
    as_bytes: bool = False
    """Whether values are rounded to 8 bits after each pass of a resize, as the hub's libraries do."""
    zero_to_one: bool = False
    """Whether a measurement is scaled as a picture is, for weights that were made for values of 0 to 1."""

    def size_before_crop(self) -> Shape:
        """Return the height and width that a picture is resized to cover, or () if it is not resized."""
        return tuple(math.floor(side / self.crop_share + FLOOR_MARGIN) for side in self.resize or ())

    def overridden_by(self, given: "Loading") -> "Loading":
        """Return these options, but with those of `given` that are not at their defaults."""
        changed = {key: value for key, value in given._asdict().items() if value != self._field_defaults[key]}
        return self._replace(**changed)

    def check_size(self, shape: Shape) -> None:
        """Refuse an input of shape (C, H, W) that is over the limit on megapixels."""
        megapixels = shape[1] * shape[2] * max(1, shape[0] / limits.SAMPLES_PER_PIXEL) / 1e6
        if megapixels > self.max_megapixels:
            raise ConvtoolError(
                f"{dimensions(shape[1:])} is {megapixels:,.6g} megapixels, over the limit of "
                f"{self.max_megapixels:g}; --max-megapixels raises it"
            )

    def with_alpha(self, form: Form) -> Form:
        """Add the channel that `--alpha channel` asks for.

        An opaque picture gets it too, so that all the pictures of a folder have the same channels.
        """
        count, *size = form.shape
        if self.alpha != "channel" or not form.channels.is_picture or count != 3:
            return form
        names = ("red", "green", "blue", "alpha")
        channels = form.channels._replace(kind="maps", equal_planes=False, alpha=True, names=names)
        return Form((4, *size), channels)

    def layers(self, form: Form) -> list[Layer]:
        """Return the layers that prepare maps of this form. The list is shared, so it must not be changed."""
        return _build_layers(self, form.shape, form.channels.alpha)

    def form_after(self, stored: Form) -> Form:
        """Return the form that a stored picture has once it is prepared, and check its size."""
        return _form_after(self, stored)


@lru_cache(8)
def _form_after(loading: Loading, stored: Form) -> Form:
    form = loading.with_alpha(stored)
    for layer in loading.layers(form):
        form = layer.output_form(form)
    loading.check_size(form.shape)
    return form


# Equal inputs get the very same layers, so that a batch prepares them once.
@lru_cache(8)
def _build_layers(loading: Loading, shape: Shape, has_alpha: bool) -> list[Layer]:
    layers: list[Layer] = []
    count = shape[0]
    if loading.gray and has_alpha:
        weights = np.array([[*LUMA, 0], [0, 0, 0, 1]])[..., None, None]
        layers.append(Convolution(weights, labels=("gray", "alpha")))
        count = 2
    elif loading.gray:
        layers.append(Gray())
        count = 1
    if loading.resize:
        layers += _resizing_layers(loading, shape, loading.resize)
    if loading.bgr and count >= 3:
        layers.append(Take((2, 1, 0, *range(3, count))))
    if loading.normalize:
        mean, deviation = np.array(loading.normalize)
        if len(mean) not in (1, count):
            raise ConvtoolError(f"--normalize has values for {len(mean)} channels, but the input has {count}")
        layers.append(Rescale(1 / deviation, -mean / deviation))
    return layers


def _resizing_layers(loading: Loading, shape: Shape, target: Pair) -> list[Layer]:
    size = shape[1], shape[2]
    if size == target and loading.crop_share == 1:
        return []
    padding: list[Layer] = []
    if loading.fit == "stretch":
        resize = Resize(target, loading.resample)
    elif loading.fit == "pad":
        inner_size = _size_within(size, target)
        resize = Resize(inner_size, loading.resample)
        padding = [_centring_pad(inner_size, target)]
    else:
        resize = Resize(target, loading.resample, _crop_placement(loading, size, target))
    if not loading.as_bytes:
        return [resize, *padding]
    resize_columns, resize_rows = resize.columns_then_rows(shape)
    return [resize_columns, AsBytes(), resize_rows, AsBytes(), *padding]


def _size_within(size: Pair, target: Pair) -> Pair:
    """Return the largest size of the same proportions that fits inside the target."""
    zoom = min(target[0] / size[0], target[1] / size[1])
    return max(1, round(size[0] * zoom)), max(1, round(size[1] * zoom))


def _centring_pad(size: Pair, target: Pair) -> Pad:
    spare_rows = target[0] - size[0]
    spare_columns = target[1] - size[1]
    above, left = spare_rows // 2, spare_columns // 2
    return Pad(((above, spare_rows - above), (left, spare_columns - left)))


def _crop_placement(loading: Loading, size: Pair, target: Pair) -> Placement:
    """Place a crop as torchvision does: resize to whole pixels that cover the target, and take the middle."""
    rows, columns = loading.size_before_crop()
    if loading.fit == "crop":  # Some hub models squash instead, which changes the proportions.
        zoom = max(rows / size[0], columns / size[1])
        if loading.round_cover:
            rows, columns = (round(side * zoom) for side in size)
        else:
            rows, columns = (math.floor(side * zoom + FLOOR_MARGIN) for side in size)
    row_step, column_step = size[0] / rows, size[1] / columns
    round_corner = math.floor if loading.floor_corner else round
    top = round_corner((rows - target[0]) / 2) * row_step
    left = round_corner((columns - target[1]) / 2) * column_step
    return Placement((top, left), (row_step, column_step))
