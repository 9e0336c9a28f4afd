"""Numbers as text for the page, within a budget of bytes."""

import base64
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

MAP_BYTES = 8_700_000  # base64 adds a third
EXACT_VALUES = 20_000  # a stage this small is the kind that people check by hand
TYPES = {1: "<u1", 2: "<u2", 4: "<f4"}

Json = dict[str, Any]


class Allowance(NamedTuple):
    values: int
    width: int  # bytes for each


def allowances(counts: Sequence[int]) -> list[Allowance]:
    """For stages of so many values. Precision gives way first, and then the size of the largest stages."""
    is_exact = [count <= min(EXACT_VALUES, MAP_BYTES // (16 * len(counts))) for count in counts]
    others = sorted(count for count, exact in zip(counts, is_exact, strict=True) if not exact)
    room = MAP_BYTES - 4 * (sum(counts) - sum(others))
    width = next((width for width in (4, 2) if width * sum(others) <= room // 2), 1)
    most = max(counts)
    for done, count in enumerate(others):
        if count > (share := room // (len(others) - done)):
            most = share
            break
        room -= count
    return [
        Allowance(count, 4) if exact else Allowance(min(count, most), width)
        for count, exact in zip(counts, is_exact, strict=True)
    ]


def encoded(values: np.ndarray, kind: str = "<f4") -> str:
    return base64.b64encode(np.ascontiguousarray(values, kind).tobytes()).decode()


def packed(maps: np.ndarray, ranges: np.ndarray, width: int) -> Json:
    """(N, ...) values, as float32 or as even steps over each one's range. The top level is for no number."""
    data = maps.reshape(len(maps), -1)
    if width < 4:
        steps, low, span = 256**width - 2, ranges[:, :1], ranges[:, 1:] - ranges[:, :1]
        levels = np.rint((data - low) / np.where(span > 0, span, 1) * steps).clip(0, steps)
        data = np.where(np.isfinite(data), levels, steps + 1)
    return {"width": width, "data": encoded(data, TYPES[width]), "ranges": encoded(ranges)}
