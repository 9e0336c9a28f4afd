"""Valid correlation by FFT, for large kernels that are not separable.

The spectrum of a correlation is the input's spectrum times the conjugate of the kernel's, so the cost hardly
depends on the kernel's size. The input is cut into tiles that overlap by the kernel's extent less one. An FFT
wraps around at a tile's edge, so the outputs whose windows pass the edge are dropped, and the next tile
supplies them. This is called overlap-save.

The channels are summed in the frequency domain. A tile therefore takes C forward transforms and F inverse
ones, not F * C. Every transform has `norm="ortho"`, because NumPy stays in single precision only when the
transform is scaled.
"""

import math
from itertools import product
from typing import NamedTuple

import numpy as np

from convtool.arithmetic.kernels import Kernels
from convtool.arithmetic.windows import windows_covering
from convtool.terms import Pair

# An FFT is fastest on lengths that are 2, 3 or 5 times a power of two.
FAST_LENGTHS = sorted(factor * 2**power for factor in (2, 3, 5) for power in range(3, 13))
SPECTRA_BYTES = 48 << 20  # for the spectra of all the kernels
SPECTRUM_BYTES_PER_PIXEL = 4  # A real tile's spectrum has one complex64 for every two pixels.
BLOCK_BYTES = 1 << 20  # for the spectra of the maps that are transformed back together
# A window whose values are all below this share of its tile's largest would drown in rounding.
FAINT_SHARE = 1 / 64
HUGE = 2.0**64  # A transform of larger values could overflow.

# These costs are in nanoseconds.
TRANSFORM_NS = 0.125  # for each pixel, times log2 of the tile's area
MULTIPLY_NS = 0.4  # for each pixel, filter and channel
TILE_OVERHEAD_NS = 40_000


class Tiling(NamedTuple):
    """A size of tile, with its estimated cost."""

    cost: float  # nanoseconds for the whole output
    tile: Pair


def best_tiling(kernels: Kernels, output_size: Pair, max_rows: int) -> Tiling:
    """Return the cheapest tiling for an unstrided output that is made in strips of up to about `max_rows`.

    The cost is infinite if no tile will do.
    """
    extent = kernels.extent
    # A tile much taller than a strip would be mostly padding.
    max_height = max(max_rows + extent[0], 2.5 * extent[0], 32)
    heights = [length for length in _tile_lengths(extent[0]) if length <= max_height]
    # A tile of four times the kernel's area is allowed, however much memory its spectra take.
    kernel_count = math.prod(kernels.weights.shape[:2])
    max_area = max(SPECTRA_BYTES // (SPECTRUM_BYTES_PER_PIXEL * kernel_count), 4 * math.prod(extent))
    tiles = [tile for tile in product(heights, _tile_lengths(extent[1])) if math.prod(tile) <= max_area]
    tilings = [Tiling(_cost(kernels, output_size, tile), tile) for tile in tiles]
    return min(tilings, default=Tiling(math.inf, (0, 0)))


def _tile_lengths(extent: int) -> list[int]:
    """List the lengths of a tile's side that are worth trying, for a kernel of this extent."""
    return [length for length in FAST_LENGTHS if extent < length <= max(8 * extent, 256)]


def _cost(kernels: Kernels, output_size: Pair, tile: Pair) -> float:
    """Estimate the nanoseconds for the whole output, with the transforms of the kernels themselves."""
    filters: int = kernels.weights.shape[0]
    channels: int = kernels.weights.shape[1]
    rows, columns = kernels.extent
    tiles_down = math.ceil(output_size[0] / (tile[0] - rows + 1))
    tiles_across = math.ceil(output_size[1] / (tile[1] - columns + 1))
    area = math.prod(tile)
    transform_ns = TRANSFORM_NS * math.log2(area)
    pixel_ns = (filters + channels) * transform_ns + MULTIPLY_NS * filters * channels
    tile_ns = area * pixel_ns + TILE_OVERHEAD_NS
    return tiles_down * tiles_across * tile_ns + area * filters * channels * transform_ns


class Fourier:
    """The `Method` that multiplies spectra, a tile at a time."""

    spreads_nan = True  # One NaN spoils its whole tile.

    def __init__(self, kernels: Kernels, tile: Pair) -> None:
        self.kernels = kernels
        self.tile = tile
        rows, columns = kernels.extent
        stride, dilation = kernels.stride, kernels.dilation
        dilated_weights = np.zeros((*kernels.weights.shape[:2], rows, columns), np.float32)
        dilated_weights[:, :, :: dilation[0], :: dilation[1]] = kernels.weights
        # The spectra are (F, C, tile rows, tile columns // 2 + 1). The square root undoes their scaling.
        self.spectra = np.fft.rfft2(dilated_weights, tile, norm="ortho").conj() * math.sqrt(math.prod(tile))
        self.tile_outputs: Pair = ((tile[0] - rows) // stride[0] + 1, (tile[1] - columns) // stride[1] + 1)
        self.row_unit = self.tile_outputs[0]

    def __call__(self, pixels: np.ndarray, out: np.ndarray | None) -> np.ndarray:
        """Correlate (N, C, H, W) into (N, F, h, w)."""
        out = self.kernels.output_for(pixels, out)
        output_rows, output_columns = self.tile_outputs
        stride = self.kernels.stride
        for image, maps in zip(pixels, out, strict=True):
            for top in range(0, out.shape[2], output_rows):
                for left in range(0, out.shape[3], output_columns):
                    region = image[:, top * stride[0] :, left * stride[1] :][
                        :, : self.tile[0], : self.tile[1]
                    ]
                    target = maps[:, top : top + output_rows, left : left + output_columns]
                    self._correlate_tile(region, target, wanted=np.True_)
        return self.kernels.add_bias(out)

    def _correlate_tile(self, region: np.ndarray, out: np.ndarray, wanted: np.ndarray | np.bool_) -> None:
        """Correlate one tile, (C, rows, columns), into (F, h, w), accurately wherever `wanted` is true.

        A transform's error is in proportion to the largest value anywhere in it. So the wanted windows that
        hold no large value are computed again, with the large values set to zero.
        """
        peak = max(region.max(), -region.min())
        if peak == 0:
            out[...] = 0
            return
        self._multiply_spectra(region if peak < HUGE else region / HUGE, out)
        if peak >= HUGE:
            out *= HUGE
        if not np.isfinite(peak):
            return
        size, dilation = self.kernels.size, self.kernels.dilation
        # Without dilation, every window holds one of these pixels. If all are large, no window is faint.
        samples = region[:, :: size[0], :: size[1]]
        if dilation == (1, 1) and np.abs(samples).max(0).min() > FAINT_SHARE * peak:
            return
        large_pixels = (np.abs(region) > FAINT_SHARE * peak).any(0)
        faint_windows = wanted & ~windows_covering(large_pixels, size, self.kernels.stride, dilation)
        if faint_windows.any():
            recomputed = np.empty(out.shape, np.float32)
            self._correlate_tile(np.where(large_pixels, 0, region), recomputed, faint_windows)
            np.copyto(out, recomputed, where=faint_windows)

    def _multiply_spectra(self, region: np.ndarray, out: np.ndarray) -> None:
        """Transform (C, rows, columns), apply the kernels' spectra, and transform back into (F, h, w)."""
        if region.shape[1:] != self.tile:
            # NumPy could pad it, but would then transform the rows one by one.
            padded = np.zeros((len(region), *self.tile), np.float32)
            padded[:, : region.shape[1], : region.shape[2]] = region
            region = padded
        spectrum = np.fft.rfft(region, norm="ortho")
        np.fft.fft(spectrum, axis=1, norm="ortho", out=spectrum)
        _, height, width = out.shape
        row_stride, column_stride = self.kernels.stride
        block_filters = max(1, BLOCK_BYTES // spectrum[0].nbytes)
        for first in range(0, len(out), block_filters):
            filters = slice(first, first + block_filters)
            kernel_spectra = self.spectra[filters]
            summed = kernel_spectra[:, 0] * spectrum[0]
            for channel in range(1, len(spectrum)):
                summed += kernel_spectra[:, channel] * spectrum[channel]
            # The inverse goes an axis at a time, so that its second half can skip the rows that are dropped.
            np.fft.ifft(summed, axis=1, norm="ortho", out=summed)
            rows = np.fft.irfft(summed[:, ::row_stride][:, :height], self.tile[1], norm="ortho")
            out[filters] = rows[..., ::column_stride][..., :width]
