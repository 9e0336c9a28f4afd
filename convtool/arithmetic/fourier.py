"""Valid correlation by FFT: overlap-save on tiles, with the channels summed in the frequency domain."""

import math
from typing import NamedTuple

import numpy as np

from convtool.arithmetic.kernels import Kernels
from convtool.arithmetic.windows import covering
from convtool.terms import Pair

FAST_LENGTHS = sorted(odd << power for odd in (2, 3, 5) for power in range(3, 13))
SPECTRA_BYTES = 48 << 20
BLOCK_BYTES = 1 << 20
FAINT = 1 / 64  # a window whose values are all below this share of its tile's largest would drown in rounding
HUGE = 2.0**64  # a transform of larger values could overflow


class Tiling(NamedTuple):
    cost: float  # nanoseconds for the whole output
    tile: Pair


def best_tiling(kernels: Kernels, size: Pair, most_rows: int) -> Tiling:
    """The cheapest tile for an unstrided output of this size, in strips of about `most_rows` at most."""
    (filters, channels, _, _), extent = kernels.weights.shape, kernels.extent
    heights, widths = (
        [length for length in FAST_LENGTHS if reach < length <= max(8 * reach, 256)] for reach in extent
    )
    heights = [length for length in heights if length <= max(most_rows + extent[0], 2.5 * extent[0], 32)]
    best = Tiling(math.inf, (0, 0))
    for rows in heights:
        for columns in widths:
            area = rows * columns
            if 4 * area * filters * channels > max(
                SPECTRA_BYTES, 16 * math.prod(extent) * filters * channels
            ):
                continue
            tiles = math.ceil(size[0] / (rows - extent[0] + 1)) * math.ceil(
                size[1] / (columns - extent[1] + 1)
            )
            transform = 0.125 * math.log2(area)
            per_tile = area * ((filters + channels) * transform + 0.4 * filters * channels) + 40_000
            best = min(
                best, Tiling(tiles * per_tile + area * filters * channels * transform, (rows, columns))
            )
    return best


class Fourier:
    spreads_nan = True  # over a whole tile

    def __init__(self, kernels: Kernels, tile: Pair) -> None:
        self.kernels, self.tile = kernels, tile
        (weights, _, stride, dilation), (rows, columns) = kernels, kernels.extent
        spread = np.zeros((*weights.shape[:2], rows, columns), np.float32)
        spread[:, :, :: dilation[0], :: dilation[1]] = weights
        # NumPy stays in single precision only when the transform is scaled, hence `norm` throughout.
        self.spectra = np.fft.rfft2(spread, tile, norm="ortho").conj() * math.sqrt(math.prod(tile))
        self.outputs: Pair = ((tile[0] - rows) // stride[0] + 1, (tile[1] - columns) // stride[1] + 1)
        self.row_unit = self.outputs[0]

    def __call__(self, pixels: np.ndarray, out: np.ndarray | None) -> np.ndarray:
        out = self.kernels.output_for(pixels, out)
        (down, across), (rows, columns), stride = self.outputs, self.tile, self.kernels.stride
        for item, maps in zip(pixels, out, strict=True):
            for top in range(0, out.shape[2], down):
                for left in range(0, out.shape[3], across):
                    region = item[:, top * stride[0] :, left * stride[1] :][:, :rows, :columns]
                    self._tile(region, maps[:, top : top + down, left : left + across], np.True_)
        return self.kernels.add_bias(out)

    def _tile(self, region: np.ndarray, out: np.ndarray, wanted: np.ndarray | np.bool_) -> None:
        """A transform's error follows the largest value in it. So the wanted windows that hold no large
        value are done again without those values."""
        peak = max(region.max(), -region.min())
        if peak == 0:
            out[...] = 0
            return
        self._transform(region if peak < HUGE else region / HUGE, out)
        if peak >= HUGE:
            out *= HUGE
        if not np.isfinite(peak):
            return
        _, _, stride, dilation = self.kernels
        one_of_each_window = region[:, :: self.kernels.size[0], :: self.kernels.size[1]]
        if dilation == (1, 1) and np.abs(one_of_each_window).max(0).min() > FAINT * peak:
            return
        large = (np.abs(region) > FAINT * peak).any(0)
        faint = wanted & ~covering(large, self.kernels.size, stride, dilation)
        if faint.any():
            again = np.empty(out.shape, np.float32)
            self._tile(np.where(large, 0, region), again, faint)
            np.copyto(out, again, where=faint)

    def _transform(self, region: np.ndarray, out: np.ndarray) -> None:
        if region.shape[1:] != self.tile:
            # NumPy would pad it, but then transforms the rows one by one.
            short, region = region, np.zeros((len(region), *self.tile), np.float32)
            region[:, : short.shape[1], : short.shape[2]] = short
        spectrum = np.fft.rfft(region, norm="ortho")
        np.fft.fft(spectrum, axis=1, norm="ortho", out=spectrum)
        block, (down, across) = max(1, BLOCK_BYTES // spectrum[0].nbytes), self.kernels.stride
        for first in range(0, len(out), block):
            spectra, target = self.spectra[first : first + block], out[first : first + block]
            summed = spectra[:, 0] * spectrum[0]
            for channel in range(1, len(spectrum)):
                summed += spectra[:, channel] * spectrum[channel]
            np.fft.ifft(summed, axis=1, norm="ortho", out=summed)
            lines = np.fft.irfft(summed[:, ::down][:, : target.shape[1]], self.tile[1], norm="ortho")
            target[...] = lines[..., ::across][..., : target.shape[2]]
