"""Valid correlation by FFT: overlap-save on tiles, with the channels summed in the frequency domain."""

import math
from typing import NamedTuple

import numpy as np

from convtool.terms import Pair

FAST_LENGTHS = sorted(odd << power for odd in (2, 3, 5) for power in range(3, 13))
SPECTRA_BYTES = 48 << 20
BLOCK_BYTES = 1 << 20


class Tiling(NamedTuple):
    cost: float  # nanoseconds for the whole output
    tile: Pair


def best_tiling(filters: int, channels: int, extent: Pair, size: Pair, most_rows: int) -> Tiling:
    """The cheapest tile for an unstrided output of this size, in strips of about `most_rows` at most."""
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
            per_tile = area * ((filters + channels) * transform + 0.2 * filters * channels) + 40_000
            best = min(
                best, Tiling(tiles * per_tile + area * filters * channels * transform, (rows, columns))
            )
    return best


class Fourier:
    """(N, C, H, W) to (N, F, h, w)."""

    spreads_nan = True  # over a whole tile

    def __init__(self, weights: np.ndarray, stride: Pair, dilation: Pair, tile: Pair) -> None:
        self.stride, self.tile = stride, tile
        rows, columns = ((side - 1) * gap + 1 for side, gap in zip(weights.shape[2:], dilation, strict=True))
        spread = np.zeros((*weights.shape[:2], rows, columns), np.float32)
        spread[:, :, :: dilation[0], :: dilation[1]] = weights
        # NumPy stays in single precision only when the transform is scaled, hence `norm` throughout.
        self.spectra = np.fft.rfft2(spread, tile, norm="ortho").conj() * np.float32(
            math.sqrt(math.prod(tile))
        )
        self.outputs: Pair = ((tile[0] - rows) // stride[0] + 1, (tile[1] - columns) // stride[1] + 1)

    def strip_rows(self, wanted: int) -> int:
        return max(1, wanted // self.outputs[0]) * self.outputs[0]

    def __call__(self, pixels: np.ndarray, size: Pair, out: np.ndarray | None = None) -> np.ndarray:
        out = np.empty((len(pixels), len(self.spectra), *size), np.float32) if out is None else out
        (down, across), (rows, columns) = self.outputs, self.tile
        for item in range(len(pixels)):
            for top in range(0, size[0], down):
                for left in range(0, size[1], across):
                    region = pixels[item, :, top * self.stride[0] :, left * self.stride[1] :]
                    self._tile(
                        region[:, :rows, :columns], out[item, :, top : top + down, left : left + across]
                    )
        return out

    def _tile(self, region: np.ndarray, out: np.ndarray) -> None:
        if region.shape[1:] != self.tile:
            # NumPy would pad it, but then transforms the rows one by one.
            short, region = region, np.zeros((len(region), *self.tile), np.float32)
            region[:, : short.shape[1], : short.shape[2]] = short
        spectrum = np.fft.rfft(region, norm="ortho")
        np.fft.fft(spectrum, axis=1, norm="ortho", out=spectrum)
        block = max(1, BLOCK_BYTES // spectrum[0].nbytes)
        for first in range(0, len(out), block):
            spectra, target = self.spectra[first : first + block], out[first : first + block]
            summed = spectra[:, 0] * spectrum[0]
            for channel in range(1, len(spectrum)):
                summed += spectra[:, channel] * spectrum[channel]
            np.fft.ifft(summed, axis=1, norm="ortho", out=summed)
            wanted = summed[:, :: self.stride[0]][:, : target.shape[1]]
            lines = np.fft.irfft(wanted, self.tile[1], norm="ortho")
            target[...] = lines[..., :: self.stride[1]][..., : target.shape[2]]
