"""A bank of filters, and how several become one."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from isal import isal_zlib

from convtool import limits
from convtool.errors import ConvtoolError
from convtool.terms import LUMA, Pair


class Bank(NamedTuple):
    weights: np.ndarray  # float32 as written: (F, C, h, w), or (F, h, w) for kernels that see the luma
    correlate: bool  # slide as written, without the half turn
    bias: np.ndarray | None = None
    names: tuple[str, ...] = ()
    activation: str = "none"

    @property
    def labels(self) -> tuple[str, ...]:
        return self.names or tuple(f"filter {index}" for index in range(len(self.weights)))

    def one_by_one(self, channels: int) -> "Bank":
        """With each 2-D kernel as a filter for each channel, so that it can stand beside full filters."""
        if self.weights.ndim == 4:
            return self
        limits.check_bank(len(self.weights) * channels, channels, *self.weights.shape[1:])
        apart = self.weights[:, None, None] * np.eye(channels, dtype=np.float32)[:, :, None, None]
        return self._replace(
            weights=apart.reshape(-1, *apart.shape[2:]),
            bias=None if self.bias is None else self.bias.repeat(channels),
            names=tuple(f"{name} {channel}" for name in self.names for channel in range(channels)),
        )

    def with_unit_sums(self, per_channel: bool) -> "Bank":
        axes = (-2, -1) if per_channel or self.weights.ndim == 3 else (1, 2, 3)
        sums = self.weights.sum(axes, np.float64, keepdims=True)
        sums[np.abs(sums) <= 1e-6 * np.abs(self.weights).sum(axes, np.float64, keepdims=True)] = 1
        return self._replace(weights=(self.weights / sums).astype(np.float32))


def check_shape(shape: tuple[int, ...]) -> None:
    if not 1 <= len(shape) <= 4 or min(shape) < 1:
        raise ConvtoolError(f"weights of shape {shape} are not (h,w), (F,h,w) or (F,C,h,w)")
    limits.check_bank(*((1, 1, 1, *shape)[-4:] if len(shape) != 3 else (shape[0], 1, *shape[1:])))


def finite_floats(values: np.ndarray, what: str) -> np.ndarray:
    with np.errstate(over="ignore"):
        floats = np.ascontiguousarray(values, np.float32)
    if not np.isfinite(floats).all():
        raise ConvtoolError(f"the {what} must be finite, and within float32's range")
    return floats


def from_array(weights: np.ndarray, correlate: bool, bias: np.ndarray | None = None) -> Bank:
    check_shape(weights.shape)
    weights = finite_floats(weights[(None,) * max(0, 3 - weights.ndim)], "weights")
    return Bank(weights, correlate, None if bias is None else biases(bias, len(weights)))


def biases(values: np.ndarray, filters: int) -> np.ndarray:
    if values.size not in (1, filters):
        raise ConvtoolError(f"there are {values.size} biases for {filters} filters")
    return finite_floats(np.broadcast_to(values.reshape(-1), filters), "biases")


def join(banks: Sequence[Bank], per_channel: bool = False) -> Bank:
    """Each kernel centred in the largest, so that in `same` mode it gives the map it would alone."""
    if len(banks) == 1:
        return banks[0]
    reaches = np.array([_reach(bank) for bank in banks])  # (bank, axis, before or after)
    # Only an even side tells the two conventions apart, by the side on which it reaches further.
    widest = reaches.max(0)
    leaning = widest[:, 1] - widest[:, 0]
    correlate = bool(leaning.sum() > 0) if leaning.any() else all(bank.correlate for bank in banks)
    widest[leaning == (-1 if correlate else 1)] = widest[leaning == (-1 if correlate else 1)].max(
        1, keepdims=True
    )
    depths = {bank.weights.shape[1] for bank in banks if bank.weights.ndim == 4}
    if len(depths) > 1:
        raise ConvtoolError(f"the kernels differ in their number of channels: {sorted(depths)}")
    filters, (rows, columns) = sum(len(bank.weights) for bank in banks), widest.sum(1) + 1
    limits.check_bank(filters, max(depths, default=1), int(rows), int(columns))
    weights = np.zeros((filters, *depths, rows, columns), np.float32)
    first = 0
    for bank, reach in zip(banks, reaches, strict=True):
        sliding = bank.weights if bank.correlate else bank.weights[..., ::-1, ::-1]
        if sliding.ndim < weights.ndim:
            sliding = sliding[:, None] * (
                np.reshape(LUMA, (3, 1, 1)) if depths == {3} and not per_channel else 1
            )
        (top, left), (height, width) = widest[:, 0] - reach[:, 0], sliding.shape[-2:]
        weights[first : first + len(sliding), ..., top : top + height, left : left + width] = sliding
        first += len(sliding)
    bias = np.concatenate(
        [np.zeros(len(bank.weights), np.float32) if bank.bias is None else bank.bias for bank in banks]
    )
    names = [name for bank in banks for name in bank.names or [""] * len(bank.weights)]
    activations = {bank.activation for bank in banks}
    return Bank(
        weights if correlate else weights[..., ::-1, ::-1].copy(),
        correlate,
        None if all(bank.bias is None for bank in banks) else bias,
        tuple(name or f"filter {index}" for index, name in enumerate(names)),
        activations.pop() if len(activations) == 1 else "none",
    )


def _reach(bank: Bank) -> list[Pair]:
    """How far the sliding kernel reaches before and after its output pixel, on each axis."""
    halves = [((side - 1) // 2, side // 2) for side in bank.weights.shape[-2:]]
    return halves if bank.correlate else [(more, less) for less, more in halves]


def checksum(*arrays: np.ndarray | None) -> str:
    crc = 0
    for array in arrays:
        if array is not None:
            crc = isal_zlib.crc32(
                np.ascontiguousarray(array).data, isal_zlib.crc32(str(array.shape).encode(), crc)
            )
    return f"{crc:08x}"
