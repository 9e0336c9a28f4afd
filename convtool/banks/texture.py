"""The classic texture banks, built from their definitions. The conventions are those of `classic.py`."""

import math

import numpy as np

from convtool import limits
from convtool.banks.classic import (
    NamedKernels,
    flipped,
    gaussian_weights,
    laplacian_of_gaussian,
    offsets,
    rotated_offsets,
)
from convtool.errors import ConvtoolError
from convtool.terms import Pair

NYQUIST_FREQUENCY = 0.5  # in cycles per pixel
# A Gabor filter has a bandwidth of one octave when its sigma times its frequency is this.
ONE_OCTAVE = 3 * math.sqrt(math.log(2) / 2) / math.pi
GABOR_RADIUS = 3  # in standard deviations
ELONGATION = 3  # An edge or bar filter is this many times as long as it is wide.
ORIENTATIONS = range(0, 180, 30)  # of the edge and bar filters, in degrees
# Laws named his vectors level, edge, spot, wave and ripple.
LAWS = {
    "L5": (1, 4, 6, 4, 1),
    "E5": (-1, -2, 0, 2, 1),
    "S5": (-1, 0, 2, 0, -1),
    "W5": (-1, 2, 0, -2, 1),
    "R5": (1, -4, 6, -4, 1),
}
SCHMID_MAX_TAU = {2: 1, 4: 2, 6: 3, 8: 3, 10: 4}  # For each sigma, tau runs from 1 to this.


def gabor(
    angles: int,
    frequencies: tuple[float, ...],
    phase: tuple[float, ...],
    angle: float,
    sigma: float | None,
    size: Pair | None,
) -> NamedKernels:
    """Build a Gabor filter for each frequency, each angle and each phase, in that order.

    There are `angles` angles, spread evenly over 180 degrees from `angle`. Each filter is the real part of
    scikit-image's `gabor_kernel`, and by default has the same size.
    """
    if max(frequencies) > NYQUIST_FREQUENCY:
        raise ConvtoolError(
            "frequencies are in cycles per pixel, 0.5 at most; separate several with /, as in 0.1/0.2"
        )
    largest_sigma = sigma or ONE_OCTAVE / min(frequencies)
    max_side = 2 * GABOR_RADIUS * largest_sigma + 3  # The 3 allows for the centre and for rounding up.
    limits.check_bank(angles * len(frequencies) * len(phase), 1, *(size or (max_side, max_side)))
    kernels = []
    for frequency in frequencies:
        envelope_sigma = sigma or ONE_OCTAVE / frequency
        frequency_label = f" f={frequency:g}" if len(frequencies) > 1 else ""
        for degrees in angle + np.arange(angles) * 180 / angles:
            kernel_size = size or _gabor_size(envelope_sigma, degrees)
            y, x = offsets(kernel_size)
            envelope = np.exp(-(x**2 + y**2) / (2 * envelope_sigma**2)) / (2 * math.pi * envelope_sigma**2)
            along, _ = rotated_offsets(kernel_size, degrees)
            for shift in phase:
                wave = np.cos(2 * math.pi * frequency * along + math.radians(shift))
                phase_label = f" phase={shift:g}" if len(phase) > 1 else ""
                kernels.append((f"gabor{frequency_label} {degrees:g}°{phase_label}", envelope * wave))
    return kernels


def _gabor_size(sigma: float, degrees: float) -> Pair:
    radians = math.radians(degrees)
    reach = GABOR_RADIUS * sigma
    radius = math.ceil(max(reach * abs(math.cos(radians)), reach * abs(math.sin(radians)), 1))
    return 2 * radius + 1, 2 * radius + 1


def laws() -> NamedKernels:
    """Build Laws's 25 masks, which are the outer products of his five vectors."""
    return [(down + across, flipped(np.outer(LAWS[down], LAWS[across]))) for down in LAWS for across in LAWS]


def leung_malik(size: Pair) -> NamedKernels:
    """Build the 48 Leung-Malik filters: 18 edges, 18 bars, 4 Gaussians and 8 Laplacians of Gaussian."""
    limits.check_bank(48, 1, *size)
    sigmas = [math.sqrt(2) ** power for power in (1, 2, 3, 4)]
    kernels = _edges_and_bars(sigmas[:3], size)
    for sigma in sigmas:
        kernels += _spots(sigma, [sigma, 3 * sigma], size)
    return kernels


def root_filter_set(size: Pair) -> NamedKernels:
    """Build the 38 filters behind MR8: 18 edges, 18 bars, a Gaussian and a Laplacian of Gaussian."""
    limits.check_bank(38, 1, *size)
    return _edges_and_bars([1, 2, 4], size) + _spots(10, [10], size)


def schmid(size: Pair) -> NamedKernels:
    """Build Schmid's 13 filters, each a circular wave under a Gaussian."""
    limits.check_bank(13, 1, *size)
    radius = np.hypot(*offsets(size))
    kernels = []
    for sigma, max_tau in SCHMID_MAX_TAU.items():
        for tau in range(1, max_tau + 1):
            weights = np.cos(math.pi * tau * radius / sigma) * gaussian_weights(sigma, size)
            kernels.append((f"schmid s={sigma} t={tau}", _normalised(weights)))
    return kernels


def _edges_and_bars(sigmas: list[float], size: Pair) -> NamedKernels:
    """Build the first derivatives (edges) and then the second (bars) across elongated Gaussians."""
    edges, bars = [], []
    for sigma in sigmas:
        for degrees in ORIENTATIONS:
            along, across = rotated_offsets(size, degrees)
            envelope = np.exp(-((along / ELONGATION) ** 2 + across**2) / (2 * sigma**2))
            edges.append((f"edge s={sigma:.2g} {degrees}°", _normalised(-across * envelope)))
            bars.append((f"bar s={sigma:.2g} {degrees}°", _normalised((across**2 - sigma**2) * envelope)))
    return edges + bars


def _spots(gaussian_sigma: float, laplacian_sigmas: list[float], size: Pair) -> NamedKernels:
    kernels = [(f"gaussian s={gaussian_sigma:.2g}", _normalised(gaussian_weights(gaussian_sigma, size)))]
    for sigma in laplacian_sigmas:
        kernels.append((f"log s={sigma:.2g}", _normalised(laplacian_of_gaussian(sigma, size))))
    return kernels


def _normalised(weights: np.ndarray) -> np.ndarray:
    """Shift and scale the weights to a mean of 0 and an absolute sum of 1."""
    centred = weights - weights.mean()
    return np.asarray(centred / (np.abs(centred).sum() or 1))
