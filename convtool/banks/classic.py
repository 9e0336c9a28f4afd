"""Blurs and derivatives, from their definitions. Named kernels are written for convolution."""

import math

import numpy as np

from convtool import limits
from convtool.errors import ConvtoolError
from convtool.terms import Pair

Kernels = list[tuple[str, np.ndarray]]

SMOOTHING = {"sobel": (1, 2, 1), "scharr": (3, 10, 3), "prewitt": (1, 1, 1)}
CROSS = np.array([[0, 1, 0], [1, -4, 1], [0, 1, 0]])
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


def turned(on_image: np.ndarray) -> np.ndarray:
    """The kernel whose convolution lays these weights on the image."""
    return on_image[::-1, ::-1]


def offsets(size: Pair) -> tuple[np.ndarray, np.ndarray]:
    """y downward and x to the right, from the centre."""
    limits.check_bank(1, 1, *size)
    return np.arange(size[0])[:, None] - (size[0] - 1) / 2, np.arange(size[1])[None] - (size[1] - 1) / 2


def _fitted(sigma: float) -> Pair:
    side = 2 * int(4 * sigma + 0.5) + 1  # as scipy.ndimage truncates
    return side, side


def bell(sigma: float, size: Pair) -> np.ndarray:
    y, x = offsets(size)
    squared = x**2 + y**2
    weights = np.exp((squared.min() - squared) / (2 * sigma**2))
    return np.asarray(weights / weights.sum())


def bell_laplacian(sigma: float, size: Pair) -> np.ndarray:
    y, x = offsets(size)
    weights = bell(sigma, size) * (x**2 + y**2 - 2 * sigma**2) / sigma**4
    return np.asarray(weights - weights.mean())  # truncation leaves a sum, which would answer to flat areas


def _impulse(size: Pair) -> np.ndarray:
    limits.check_bank(1, 1, *size)
    weights = np.zeros(size)
    weights[(size[0] - 1) // 2, (size[1] - 1) // 2] = 1
    return weights


def identity(size: Pair) -> Kernels:
    return [("identity", _impulse(size))]


def box(size: Pair) -> Kernels:
    return [("box", np.ones_like(_impulse(size)) / math.prod(size))]


def gaussian(sigma: float, size: Pair | None) -> Kernels:
    return [("gaussian", bell(sigma, size or _fitted(sigma)))]


def sharpen(amount: float) -> Kernels:
    return [("sharpen", _impulse((3, 3)) - amount * CROSS)]


def unsharp(sigma: float, amount: float, size: Pair | None) -> Kernels:
    size = size or _fitted(sigma)
    return [("unsharp", (1 + amount) * _impulse(size) - amount * bell(sigma, size))]


def emboss() -> Kernels:
    y, x = offsets((3, 3))
    return [("emboss", turned(x + y + _impulse((3, 3))))]


def motion(size: Pair, angle: float) -> Kernels:
    if size[0] != size[1]:
        raise ConvtoolError("its size is the length of the line: give one number")
    y, x = offsets(size)
    cosine, sine = math.cos(math.radians(angle)), math.sin(math.radians(angle))
    along, across = np.abs(x * cosine + y * sine), np.abs(y * cosine - x * sine)
    line = (np.clip(1 - across, 0, 1) * np.clip((size[0] + 1) / 2 - along, 0, 1)).round(12)
    return [("motion", line / line.sum())]


def laplacian(neighbours: str) -> Kernels:
    return [("laplacian", CROSS if neighbours == "4" else 1 - 9 * _impulse((3, 3)))]


def log(sigma: float, size: Pair | None) -> Kernels:
    return [("log", bell_laplacian(sigma, size or _fitted(sigma)))]


def dog(sigma: float, ratio: float, size: Pair | None) -> Kernels:
    size = size or _fitted(sigma * max(ratio, 1))
    return [("dog", bell(sigma, size) - bell(sigma * ratio, size))]


def gradient(family: str, axes: str) -> Kernels:
    rightward = np.outer(SMOOTHING[family], (-1, 0, 1))
    return [(f"{family}-{axis}", turned(rightward if axis == "x" else rightward.T)) for axis in axes]


def roberts() -> Kernels:
    down_right = np.diag([-1, 1])
    return [("roberts down-right", turned(down_right)), ("roberts down-left", turned(down_right[:, ::-1]))]


def kirsch() -> Kernels:
    ring, kernels = list(COMPASS.values()), []
    for index, direction in enumerate(COMPASS):
        weights = 3 * _impulse((3, 3)) - 3
        for neighbour in (index - 1, index, index + 1):
            weights[ring[neighbour % 8]] = 5
        kernels.append((f"kirsch {direction}", turned(weights)))
    return kernels
