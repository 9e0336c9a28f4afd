"""Drawing each feature map as a tint over the part of the input picture that it came from."""

from collections.abc import Sequence

import numpy as np

from convtool.channels import Channels, Placement
from convtool.drawing.scale import fit_scale, resolve_rule
from convtool.drawing.style import Style, palette
from convtool.engine import storing
from convtool.engine.applying import apply_all, select
from convtool.engine.maps import Maps
from convtool.engine.result import Result
from convtool.layers.channels import Rescale, Take, layers_to_take
from convtool.layers.layer import Layer, Part, Prepared, require_maps
from convtool.layers.resizing import shrinking
from convtool.layers.window import PIXEL, Window
from convtool.terms import Pair, Percent, ScaleRule, Shape

OPACITY = 0.55
DEFAULT_CMAP = "inferno"  # It dims what is weak, and lights what is strong.
RGB_PICTURE = Channels("colour", brightness=True)
STRETCH = Percent(0.001)  # for an input whose values are not brightness from 0 to 1


class Overlay(Layer):
    """A layer that turns a picture, (3, H, W), into one tinted copy for each map, (3 * maps, H, W)."""

    levels: np.ndarray  # uint8 (maps, h, w)
    on_picture: Placement  # where the maps lie on the picture
    colours: np.ndarray  # (3, 256), each level's colour from 0 to 1, times the opacity

    def output_shape(self, shape: Shape) -> Shape:
        return 3 * len(self.levels), *shape[1:]

    def window(self, shape: Shape) -> Window:
        return PIXEL

    def output_channels(self, channels: Channels, shape: Shape) -> Channels:
        return RGB_PICTURE

    def part(self, maps: Sequence[int], shape: Shape) -> Part:
        """Tint only the tiles that these output channels belong to, and then pick the channels from them."""
        tiles, tile_positions = np.unique(np.floor_divide(maps, 3), return_inverse=True)
        wanted = (3 * tile_positions + np.remainder(maps, 3)).tolist()
        return Part(
            [self.replace(levels=self.levels[tiles]), *layers_to_take(wanted, 3 * len(tiles))], range(3)
        )

    def forward(self, x: np.ndarray) -> np.ndarray:
        return self._tinted(x, (0, x.shape[2]))

    def prepare(self, shape: Shape, max_rows: int) -> Prepared:
        return Prepared(lambda x, rows, out: self._tinted(x, rows))

    def _tinted(self, strip: np.ndarray, rows: Pair) -> np.ndarray:
        """Tint the strip, (1, 3, rows, W), that holds these rows of the picture."""
        levels = self._interpolated(self.levels, 0, np.arange(*rows))
        levels = self._interpolated(levels, 1, np.arange(strip.shape[3]))
        tints = self.colours.take((levels + 0.5).astype(np.uint8), 1).swapaxes(0, 1)  # (maps, 3, rows, W)
        tints += np.nan_to_num(strip).clip(0, 1) * np.float32(1 - OPACITY)
        return np.asarray(tints.reshape(1, -1, *strip.shape[2:]))

    def _interpolated(self, levels: np.ndarray, axis: int, pixels: np.ndarray) -> np.ndarray:
        """Interpolate (maps, h, w) linearly at these rows (axis 0) or columns (axis 1) of the picture.

        Outside the maps, as where a model crops its input, the level is 0.
        """
        length = levels.shape[axis + 1]
        positions = (pixels + 0.5 - self.on_picture.corner[axis]) / self.on_picture.step[axis] - 0.5
        is_inside = (positions >= -1) & (positions <= length)
        before, fraction = np.divmod(positions.clip(0, length - 1), 1)
        after = np.minimum(before + 1, length - 1)

        def weighted(indices: np.ndarray, weights: np.ndarray) -> np.ndarray:
            weights = (weights * is_inside).astype(np.float32)
            if axis == 0:
                weights = weights[:, None]
            return np.asarray(levels.take(indices.astype(np.intp), axis + 1) * weights)

        return np.asarray(weighted(before, 1 - fraction) + weighted(after, fraction))


def overlaid(result: Result, picture: Maps, style: Style) -> tuple[Result, Style]:
    """Return a tinted copy of the picture for each map, and the style that draws those copies as they are.

    If the grid will shrink its tiles, the picture is shrunk first, so that no more is tinted than is shown.
    """
    require_maps(result.shape)
    plain_style = style._replace(scale="auto", cmap=None, overlay=False)
    layout = plain_style.layout((3 * result.map_count, *picture.shape[1:]), RGB_PICTURE, recipe="")
    shrink = shrinking(picture.shape, layout.tile) if layout.shrunk else []
    background = _as_rgb(apply_all(shrink, picture))
    size = min(result.shape[1], background.height), min(result.shape[2], background.width)
    levels, on_picture = _map_levels(result, size, style.scale)
    to_background = Placement(step=(background.height / picture.height, background.width / picture.width))
    colours = palette(style.cmap or DEFAULT_CMAP).T * np.float32(OPACITY / 255)
    return Result(background, [Overlay(levels, to_background.then(on_picture), colours)]), plain_style


def _map_levels(result: Result, size: Pair, rule: ScaleRule) -> tuple[np.ndarray, Placement]:
    """Shrink the maps, and return their levels, as uint8 (maps, *size), and their place on the input."""
    rule = resolve_rule(result, rule)
    levels = np.empty((result.map_count, *size), np.uint8)
    for indices in result.partition():
        maps, scale = fit_scale(
            apply_all(shrinking(result.shape, size), result.part(indices)), rule, planes=1
        )
        for top, bottom in maps.strips():
            levels[indices.start : indices.stop, top:bottom] = scale.levels(maps.read(top, bottom)[0], set())
    return levels, maps.channels.placement


def _as_rgb(picture: Maps) -> Maps:
    """Return three channels from 0 to 1, which are the picture's colours or else its first channel thrice."""
    has_colours = picture.channels.has_luma(picture.map_count)
    picture = select(picture, range(3) if has_colours else range(1))
    layers: list[Layer] = []
    if not picture.channels.brightness:
        picture, scale = fit_scale(picture, STRETCH, picture.map_count)
        gain = scale.gain[0, 0] / 255
        layers.append(Rescale(gain, -scale.low[0, 0] * gain))
    if picture.map_count != 3:
        layers.append(Take((0, 0, 0)))
    picture = apply_all(layers, picture)
    return storing.stored(picture) if storing.is_small(picture.shape) else picture
