"""Blurs and derivatives, built from their definitions.

`catalogue.py` names the builders, and gives their parameters. Every named kernel is written for convolution,
which flips it. Angles are in degrees, clockwise from the x axis.
"""

import math

import numpy as np

from convtool import limits
from convtool.errors import ConvtoolError
from convtool.terms import Pair

NamedKernels = list[tuple[str, np.ndarray]]
"""What a builder returns: each kernel's name, and its weights of shape (h, w)."""

GAUSSIAN_RADIUS = 4  # in standard deviations, which is where scipy.ndimage truncates
SMOOTHING = {"sobel": (1, 2, 1), "scharr": (3, 10, 3), "prewitt": (1, 1, 1)}
FOUR_NEIGHBOUR_LAPLACIAN = np.array([[0, 1, 0], [1, -4, 1], [0, 1, 0]])
# These are the row and column of each outer cell of a 3x3 kernel, clockwise.
COMPASS = {
    "E": (1, 2),
    "SE": (2, 2),
    "S": (2, 1),
    "SW": (2, 0),
    "W": (1, 0),
    "NW": (0, 0),
    "N": (0, 1),
    "NE": (0, 2),
}


def flipped(on_image: np.ndarray) -> np.ndarray:
    """Return the kernel whose convolution lays these weights, (h, w), on the image."""
    return on_image[::-1, ::-1]


def offsets(size: Pair) -> tuple[np.ndarray, np.ndarray]:
    """Return the offsets from a kernel's centre: y downward as (h, 1), and x to the right as (1, w)."""
    limits.check_bank(1, 1, *size)
    rows, columns = size
    y = np.arange(rows)[:, None] - (rows - 1) / 2
    x = np.arange(columns)[None] - (columns - 1) / 2
    return y, x


def rotated_offsets(size: Pair, degrees: float) -> tuple[np.ndarray, np.ndarray]:
    """Return each cell's offsets, (h, w), along and across a line through the centre at this angle."""
    y, x = offsets(size)
    cosine, sine = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    return x * cosine + y * sine, y * cosine - x * sine


def gaussian_weights(sigma: float, size: Pair) -> np.ndarray:
    """Return a Gaussian of shape (h, w) that sums to 1."""
    y, x = offsets(size)
    squared_radius = x**2 + y**2
    # Measuring from the nearest cell keeps a tiny sigma from making every weight zero.
    weights = np.exp((squared_radius.min() - squared_radius) / (2 * sigma**2))
    return np.asarray(weights / weights.sum())


def laplacian_of_gaussian(sigma: float, size: Pair) -> np.ndarray:
    """Return the Laplacian of a Gaussian, of shape (h, w), which sums to 0."""
    y, x = offsets(size)
    weights = gaussian_weights(sigma, size) * (x**2 + y**2 - 2 * sigma**2) / sigma**4
    # Truncation leaves a small sum, which would make the kernel respond to flat areas.
    return np.asarray(weights - weights.mean())


def _gaussian_size(sigma: float) -> Pair:
    side = 2 * int(GAUSSIAN_RADIUS * sigma + 0.5) + 1
    return side, side


def _impulse(size: Pair) -> np.ndarray:
    limits.check_bank(1, 1, *size)
    weights = np.zeros(size)
    weights[(size[0] - 1) // 2, (size[1] - 1) // 2] = 1
    return weights


def identity(size: Pair) -> NamedKernels:
    """Build the kernel that leaves an image as it is."""
    return [("identity", _impulse(size))]


def box(size: Pair) -> NamedKernels:
    """Build the kernel that takes the mean of its window."""
    limits.check_bank(1, 1, *size)
    return [("box", np.ones(size) / math.prod(size))]


def gaussian(sigma: float, size: Pair | None) -> NamedKernels:
    """Build a Gaussian blur."""
    return [("gaussian", gaussian_weights(sigma, size or _gaussian_size(sigma)))]


def sharpen(amount: float) -> NamedKernels:
    """Build the kernel that subtracts `amount` times the Laplacian from an image."""
    return [("sharpen", _impulse((3, 3)) - amount * FOUR_NEIGHBOUR_LAPLACIAN)]


def unsharp(sigma: float, amount: float, size: Pair | None) -> NamedKernels:
    """Build the kernel that adds `amount` times the difference between an image and its blur."""
    size = size or _gaussian_size(sigma)
    return [("unsharp", (1 + amount) * _impulse(size) - amount * gaussian_weights(sigma, size))]


def emboss() -> NamedKernels:
    """Build the kernel that adds to an image its gradient towards the lower right."""
    y, x = offsets((3, 3))
    return [("emboss", flipped(x + y + _impulse((3, 3))))]


def motion(size: Pair, angle: float) -> NamedKernels:
    """Build an antialiased line, one pixel wide and as long as the kernel's side."""
    if size[0] != size[1]:
        raise ConvtoolError("its size is the length of the line: give one number")
    along, across = rotated_offsets(size, angle)
    within_width = np.clip(1 - np.abs(across), 0, 1)
    within_length = np.clip((size[0] + 1) / 2 - np.abs(along), 0, 1)
    line = (within_width * within_length).round(12)  # Otherwise cos(90°) would leave weights of 1e-16.
    return [("motion", line / line.sum())]


def laplacian(neighbours: str) -> NamedKernels:
    """Build the 3x3 Laplacian over "4" or "8" neighbours."""
    if neighbours == "4":
        return [("laplacian", FOUR_NEIGHBOUR_LAPLACIAN)]
    return [("laplacian", np.array([[1, 1, 1], [1, -8, 1], [1, 1, 1]]))]


def log(sigma: float, size: Pair | None) -> NamedKernels:
    """Build a Laplacian of Gaussian."""
    return [("log", laplacian_of_gaussian(sigma, size or _gaussian_size(sigma)))]


def dog(sigma: float, ratio: float, size: Pair | None) -> NamedKernels:
    """Build a difference of Gaussians, the second of which is `ratio` times as wide."""
    size = size or _gaussian_size(sigma * max(ratio, 1))
    return [("dog", gaussian_weights(sigma, size) - gaussian_weights(sigma * ratio, size))]


def gradient(family: str, axes: str) -> NamedKernels:
    """Build a 3x3 gradient of a family in `SMOOTHING` for each of the axes, which are "x", "y" or "xy"."""
    rightward = np.outer(SMOOTHING[family], (-1, 0, 1))
    return [(f"{family}-{axis}", flipped(rightward if axis == "x" else rightward.T)) for axis in axes]


def roberts() -> NamedKernels:
    """Build Roberts's two diagonal gradients, of 2x2."""
    down_right = np.diag([-1, 1])
    return [("roberts down-right", flipped(down_right)), ("roberts down-left", flipped(down_right[:, ::-1]))]


def kirsch() -> NamedKernels:
    """Build Kirsch's eight edge kernels. Each has 5 in three neighbouring outer cells, and -3 in the rest."""
    ring = list(COMPASS.values())
    kernels = []
    for index, direction in enumerate(COMPASS):
        weights = np.full((3, 3), -3.0)
        weights[1, 1] = 0
        for neighbour in (index - 1, index, index + 1):
            weights[ring[neighbour % len(ring)]] = 5
        kernels.append((f"kirsch {direction}", flipped(weights)))
    return kernels
