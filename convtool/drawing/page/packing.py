"""Numbers as text for the page, within a budget of bytes. numbers.js unpacks them."""

import base64
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

MAP_BYTES = 8_700_000  # This is for the values of all the stages. Base64 adds a third to it.
MAX_EXACT_VALUES = 20_000  # A stage this small is the kind that people check by hand, so it is never rounded.
FLOAT_BYTES = 4
DTYPE_FOR_BYTES = {1: "<u1", 2: "<u2", FLOAT_BYTES: "<f4"}

Json = dict[str, Any]


class Allowance(NamedTuple):
    """A stage's share of `MAP_BYTES`."""

    value_count: int
    bytes_per_value: int


def allowances(value_counts: Sequence[int]) -> list[Allowance]:
    """Share the bytes among stages that have so many values.

    If they do not fit, precision gives way first, and then the size of the largest stages.
    """
    # Together, the exact stages take at most a quarter of the bytes.
    max_exact = min(MAX_EXACT_VALUES, MAP_BYTES // (4 * FLOAT_BYTES * len(value_counts)))
    large_counts = [count for count in value_counts if count > max_exact]
    free_bytes = MAP_BYTES - FLOAT_BYTES * (sum(value_counts) - sum(large_counts))
    bytes_per_value = _bytes_per_value(sum(large_counts), free_bytes)
    max_count = _common_limit(large_counts, free_bytes)
    return [
        Allowance(count, FLOAT_BYTES)
        if count <= max_exact
        else Allowance(min(count, max_count), bytes_per_value)
        for count in value_counts
    ]


def _bytes_per_value(value_count: int, free_bytes: int) -> int:
    """Choose the precision. More than a byte is spent only if that leaves half of the free bytes unused."""
    for size in (FLOAT_BYTES, 2):
        if size * value_count <= free_bytes // 2:
            return size
    return 1


def _common_limit(counts: Sequence[int], total: int) -> int:
    """Return the highest limit on each count that keeps their sum within a total."""
    for index, count in enumerate(sorted(counts)):
        equal_share = total // (len(counts) - index)
        if count > equal_share:
            return equal_share
        total -= count
    return max(counts, default=0)


def encoded(values: np.ndarray, dtype: str = "<f4") -> str:
    """Return the bytes of an array in base64."""
    return base64.b64encode(np.ascontiguousarray(values, dtype).tobytes()).decode()


def packed(arrays: np.ndarray, ranges: np.ndarray, bytes_per_value: int) -> Json:
    """Pack arrays of shape (N, ...), whose ranges are (N, 2).

    Four bytes hold a value exactly. With fewer, it is rounded to one of evenly spaced levels over its array's
    range, and the top level stands for a value that is not finite.
    """
    data = arrays.reshape(len(arrays), -1)
    if bytes_per_value < FLOAT_BYTES:
        top_level = 256**bytes_per_value - 1
        steps = top_level - 1
        low = ranges[:, :1]
        span = ranges[:, 1:] - low
        levels = np.rint((data - low) / np.where(span > 0, span, 1) * steps).clip(0, steps)
        data = np.where(np.isfinite(data), levels, top_level)
    return {
        "bytesPerValue": bytes_per_value,
        "data": encoded(data, DTYPE_FOR_BYTES[bytes_per_value]),
        "ranges": encoded(ranges),
    }
