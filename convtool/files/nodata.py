"""Which samples a nodata value stands for. As in GDAL, it is text, and need not fit their type."""

import math

import numpy as np

CLOSE = 4 * float(np.finfo(np.float32).eps)  # GDAL's tolerance, for floats of any width
SMALLEST = np.finfo(np.float32).tiny  # Anything nearer to 0 may be read as 0.
EXTREME = 0.999  # of a type's largest value, which writers round to a few digits


def as_sample(nodata: float | None, dtype: np.dtype) -> float | None:
    """The value as this type holds it, or None if no sample can be it."""
    if nodata is None:
        return None
    if dtype.kind == "f":
        largest = float(np.finfo(dtype).max)
        return float(dtype.type(min(max(nodata, -largest), largest))) if math.isfinite(nodata) else nodata
    low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return int(nodata) if low <= nodata <= high else None


def is_nodata(samples: np.ndarray, value: float) -> np.ndarray:
    """`value` is from `as_sample`. NaN matches nothing, and need not: it is missing already."""
    if samples.dtype.kind != "f" or not math.isfinite(value):
        return np.asarray(samples == value)
    extreme = EXTREME * float(np.finfo(samples.dtype).max)
    if abs(value) >= extreme:
        return samples >= extreme if value > 0 else samples <= -extreme
    return np.asarray((samples >= value - CLOSE * abs(value)) & (samples <= value + CLOSE * abs(value)))


def beside_nodata(value: float, dtype: np.dtype, full_scale: float) -> tuple[float, float]:
    """Give the nearest samples below and above that are not taken for it, or twice the one that the type
    has."""
    if dtype.kind == "f":
        limits = np.finfo(dtype)
        if abs(value) >= EXTREME * float(limits.max):
            inside = math.copysign(EXTREME**2 * float(limits.max), value)
            return inside, inside
        step = max(2 * max(CLOSE, float(limits.eps)) * abs(value), float(max(limits.tiny, SMALLEST)))
        return value - step, value + step
    if value >= full_scale:
        return value - 1, value - 1
    return (value + 1 if value == np.iinfo(dtype).min else value - 1), value + 1
