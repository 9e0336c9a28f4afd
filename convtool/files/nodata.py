"""Find the samples that a nodata value stands for.

As in GDAL, a file records the value as text, so it need not fit the type of the samples.
"""

import math

import numpy as np

RELATIVE_TOLERANCE = 4 * float(np.finfo(np.float32).eps)  # GDAL uses this for floats of any width.
SMALLEST_NORMAL = np.finfo(np.float32).tiny  # Anything nearer to 0 may be read as 0.
# Writers round a type's largest value to a few digits, so all values beyond this share of it count as one.
EXTREME_SHARE = 0.999


def as_sample(nodata: float | None, dtype: np.dtype) -> float | None:
    """Return the nodata value as this type holds it, or None if no sample can equal it."""
    if nodata is None:
        return None
    if dtype.kind == "f":
        if not math.isfinite(nodata):
            return nodata
        largest = float(np.finfo(dtype).max)
        clamped = min(max(nodata, -largest), largest)
        return float(dtype.type(clamped))
    low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return int(nodata) if low <= nodata <= high else None


def is_nodata(samples: np.ndarray, value: float) -> np.ndarray:
    """Return a mask, in the shape of `samples`, of those that match a value from `as_sample`.

    NaN matches nothing. It need not, since a sample that is NaN is missing already.
    """
    if samples.dtype.kind != "f" or not math.isfinite(value):
        return np.asarray(samples == value)
    extreme = EXTREME_SHARE * float(np.finfo(samples.dtype).max)
    if abs(value) >= extreme:
        return samples >= extreme if value > 0 else samples <= -extreme
    tolerance = RELATIVE_TOLERANCE * abs(value)
    return np.asarray((samples >= value - tolerance) & (samples <= value + tolerance))


def nearest_valid_samples(value: float, dtype: np.dtype, full_scale: float) -> tuple[float, float]:
    """Return the nearest samples below and above the nodata value that are not taken for it.

    At an end of the type's range there is only one such sample, and it is returned twice.
    """
    if dtype.kind == "f":
        limits = np.finfo(dtype)
        if abs(value) >= EXTREME_SHARE * float(limits.max):
            inside = math.copysign(EXTREME_SHARE**2 * float(limits.max), value)
            return inside, inside
        relative_step = 2 * max(RELATIVE_TOLERANCE, float(limits.eps))
        smallest_step = float(max(limits.tiny, SMALLEST_NORMAL))
        step = max(relative_step * abs(value), smallest_step)
        return value - step, value + step
    if value >= full_scale:
        return value - 1, value - 1
    if value == np.iinfo(dtype).min:
        return value + 1, value + 1
    return value - 1, value + 1
