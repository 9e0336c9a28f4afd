"""The classic texture banks, from their definitions."""

import math

import numpy as np

from convtool import limits
from convtool.banks.classic import Kernels, bell, bell_laplacian, offsets, turned
from convtool.errors import ConvtoolError
from convtool.terms import Pair

ONE_OCTAVE = 3 * math.sqrt(math.log(2) / 2) / math.pi  # sigma times frequency, for that bandwidth
LAWS = {
    "L5": (1, 4, 6, 4, 1),
    "E5": (-1, -2, 0, 2, 1),
    "S5": (-1, 0, 2, 0, -1),
    "W5": (-1, 2, 0, -2, 1),
    "R5": (1, -4, 6, -4, 1),
}
SCHMID_CYCLES = {2: 1, 4: 2, 6: 3, 8: 3, 10: 4}  # for each sigma, tau runs from 1 to this


def gabor(
    angles: int,
    frequencies: tuple[float, ...],
    phase: tuple[float, ...],
    angle: float,
    sigma: float | None,
    size: Pair | None,
) -> Kernels:
    """The real part of scikit-image's `gabor_kernel`, at its support."""
    if max(frequencies) > 0.5:
        raise ConvtoolError(
            "frequencies are in cycles per pixel, 0.5 at most; separate several with /, as in 0.1/0.2"
        )
    side = 6 * (sigma or ONE_OCTAVE / min(frequencies)) + 3
    limits.check_bank(angles * len(frequencies) * len(phase), 1, *(size or (side, side)))
    kernels = []
    for frequency in frequencies:
        width = sigma or ONE_OCTAVE / frequency
        for degrees in angle + np.arange(angles) * 180 / angles:
            cosine, sine = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
            radius = math.ceil(max(3 * width * abs(cosine), 3 * width * abs(sine), 1))
            y, x = offsets(size or (2 * radius + 1,) * 2)
            envelope = np.exp(-(x**2 + y**2) / (2 * width**2)) / (2 * math.pi * width**2)
            name = "gabor" + f" f={frequency:g}" * (len(frequencies) > 1) + f" {degrees:g}°"
            for shift in phase:
                wave = np.cos(2 * math.pi * frequency * (x * cosine + y * sine) + math.radians(shift))
                kernels.append((name + f" phase={shift:g}" * (len(phase) > 1), envelope * wave))
    return kernels


def laws() -> Kernels:
    return [(down + across, turned(np.outer(LAWS[down], LAWS[across]))) for down in LAWS for across in LAWS]


def leung_malik(size: Pair) -> Kernels:
    limits.check_bank(48, 1, *size)
    scales = [math.sqrt(2) ** power for power in (1, 2, 3, 4)]
    kernels = _edges_and_bars(scales[:3], size)
    for sigma in scales:
        kernels += _spots(sigma, [sigma, 3 * sigma], size)
    return kernels


def root_filter_set(size: Pair) -> Kernels:
    limits.check_bank(38, 1, *size)
    return _edges_and_bars([1, 2, 4], size) + _spots(10, [10], size)


def schmid(size: Pair) -> Kernels:
    limits.check_bank(13, 1, *size)
    radius = np.hypot(*offsets(size))
    return [
        (f"schmid s={sigma} t={tau}", _normalised(np.cos(math.pi * tau * radius / sigma) * bell(sigma, size)))
        for sigma, cycles in SCHMID_CYCLES.items()
        for tau in range(1, cycles + 1)
    ]


def _edges_and_bars(scales: list[float], size: Pair) -> Kernels:
    """First and second derivatives across a Gaussian that is three times as long as wide."""
    y, x = offsets(size)
    edges, bars = [], []
    for sigma in scales:
        for degrees in range(0, 180, 30):
            cosine, sine = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
            along, across = x * cosine + y * sine, y * cosine - x * sine
            envelope = np.exp(-((along / 3) ** 2 + across**2) / (2 * sigma**2))
            edges.append((f"edge s={sigma:.2g} {degrees}°", _normalised(-across * envelope)))
            bars.append((f"bar s={sigma:.2g} {degrees}°", _normalised((across**2 - sigma**2) * envelope)))
    return edges + bars


def _spots(sigma: float, laplacians: list[float], size: Pair) -> Kernels:
    rings = [(f"log s={width:.2g}", _normalised(bell_laplacian(width, size))) for width in laplacians]
    return [(f"gaussian s={sigma:.2g}", _normalised(bell(sigma, size))), *rings]


def _normalised(weights: np.ndarray) -> np.ndarray:
    """Zero mean, and an absolute sum of 1."""
    centred = weights - weights.mean()
    return np.asarray(centred / (np.abs(centred).sum() or 1))
