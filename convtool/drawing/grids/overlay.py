"""Each map over the input picture, where it lies on it."""

from collections.abc import Sequence

import numpy as np

from convtool.channels import Channels, Placement
from convtool.drawing.scale import fit_scale, settled_rule
from convtool.drawing.style import Style, palette
from convtool.engine import storing
from convtool.engine.applying import apply_all, select
from convtool.engine.maps import Maps
from convtool.engine.result import Result
from convtool.layers.channels import Rescale, Take, taking
from convtool.layers.layer import PIXEL, Layer, Part, Prepared, Window, require_maps
from convtool.layers.resizing import shrinking
from convtool.terms import Pair, Percent, Shape

OPACITY = 0.55
DEFAULT_CMAP = "inferno"  # it dims what is weak, and lights what is strong


class Overlay(Layer):
    """A picture, (3, H, W), to one tinted copy for each map."""

    levels: np.ndarray  # uint8 (maps, h, w)
    place: Placement  # of the maps on the picture
    colours: np.ndarray  # (3, 256), times the opacity

    def output_shape(self, shape: Shape) -> Shape:
        return 3 * len(self.levels), *shape[1:]

    def window(self, shape: Shape) -> Window:
        return PIXEL

    def output_channels(self, channels: Channels, shape: Shape) -> Channels:
        return Channels("colour", brightness=True)

    def part(self, maps: Sequence[int], shape: Shape) -> Part:
        tiles, tile_of = np.unique(np.floor_divide(maps, 3), return_inverse=True)
        wanted = (3 * tile_of + np.remainder(maps, 3)).tolist()
        return Part([self.replace(levels=self.levels[tiles]), *taking(wanted, 3 * len(tiles))], range(3))

    def forward(self, x: np.ndarray) -> np.ndarray:
        return self._tinted(x, (0, x.shape[2]))

    def prepare(self, shape: Shape, most_rows: int) -> Prepared:
        return Prepared(lambda x, rows, out: self._tinted(x, rows))

    def _tinted(self, picture: np.ndarray, rows: Pair) -> np.ndarray:
        levels = self._sampled(
            self._sampled(self.levels, 0, np.arange(*rows)), 1, np.arange(picture.shape[3])
        )
        tints = self.colours.take((levels + 0.5).astype(np.uint8), 1).swapaxes(0, 1)
        tints += np.nan_to_num(picture).clip(0, 1) * np.float32(1 - OPACITY)
        return np.asarray(tints.reshape(1, -1, *picture.shape[2:]))

    def _sampled(self, levels: np.ndarray, axis: int, pixels: np.ndarray) -> np.ndarray:
        """Linearly, at these pixels of the picture. Outside the maps, as where a model crops, it is 0."""
        length = levels.shape[axis + 1]
        at = (pixels + 0.5 - self.place.corner[axis]) / self.place.step[axis] - 0.5
        below, share = np.divmod(at.clip(0, length - 1), 1)
        inside = (at >= -1) & (at <= length)
        sides = [(below, 1 - share), (np.minimum(below + 1, length - 1), share)]
        shape = (-1, 1) if axis == 0 else (-1,)
        low, high = (
            levels.take(index.astype(np.intp), axis + 1) * (weight * inside).astype(np.float32).reshape(shape)
            for index, weight in sides
        )
        return np.asarray(low + high)


def overlaid(result: Result, picture: Maps, style: Style) -> tuple[Result, Style]:
    """The tinted pictures, at the size of their tiles, and the style that draws them as they are."""
    require_maps(result.shape)
    plain = style._replace(scale="auto", cmap=None, overlay=False)
    layout = plain.layout((3 * result.map_count, *picture.shape[1:]), Channels("colour", brightness=True), "")
    base = _as_brightness(apply_all(shrinking(picture.shape, layout.tile) if layout.shrunk else [], picture))
    size = min(result.shape[1], base.height), min(result.shape[2], base.width)
    rule, levels = settled_rule(result, style.scale), np.empty((result.map_count, *size), np.uint8)
    for run in result.partition():
        maps, scale = fit_scale(apply_all(shrinking(result.shape, size), result.part(run)), rule, planes=1)
        for top, bottom in maps.strips():
            levels[run.start : run.stop, top:bottom] = scale.levels(maps.read(top, bottom)[0], set())
    to_base = Placement(step=(base.height / picture.height, base.width / picture.width))
    place = to_base.then(maps.channels.placement)
    colours = palette(style.cmap or DEFAULT_CMAP).T * np.float32(OPACITY / 255)
    return Result(base, [Overlay(levels, place, colours)]), plain


def _as_brightness(picture: Maps) -> Maps:
    """Three channels from 0 to 1: the picture's colours, or else its first channel."""
    picture = select(picture, range(3) if picture.channels.has_luma(picture.map_count) else range(1))
    layers: list[Layer] = [] if picture.map_count == 3 else [Take((0, 0, 0))]
    if not picture.channels.brightness:
        picture, scale = fit_scale(picture, Percent(0.001), picture.map_count)
        gain = scale.gain[0, 0] / 255
        layers.insert(0, Rescale(gain, -scale.low[0, 0] * gain))
    picture = apply_all(layers, picture)
    return storing.stored(picture) if storing.is_small(picture.shape) else picture
