"""A bank of filters, the checks on its weights, and how several banks become one."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from isal import isal_zlib

from convtool import limits
from convtool.errors import ConvtoolError
from convtool.terms import LUMA, Pair, Shape

ZERO_SUM_SHARE = 1e-6  # A sum up to this share of the weights' absolute sum is zero but for rounding.


class Bank(NamedTuple):
    """Filters of one size, with what their source says about how to apply them.

    The weights are float32, as the user wrote them. Full filters have shape (F, C, h, w). 2-D kernels have
    shape (F, h, w), and are applied to the luma or to each channel alone.
    """

    weights: np.ndarray
    correlate: bool  # If true the kernels slide as written. Otherwise they are flipped, as in a convolution.
    bias: np.ndarray | None = None  # float32 (F,)
    names: tuple[str, ...] = ()
    activation: str = "none"

    @property
    def labels(self) -> tuple[str, ...]:
        """Return the filters' names, or "filter 0" and so on if they have none."""
        return self.names or tuple(f"filter {index}" for index in range(len(self.weights)))

    @property
    def convention(self) -> str:
        """Return the word that files use for `correlate`."""
        return "correlate" if self.correlate else "convolve"

    def as_full_filters(self, channels: int) -> "Bank":
        """Turn each 2-D kernel into one full filter for each channel, so that it can join full filters.

        Weights of shape (F, h, w) become (F * C, C, h, w), in which each filter is zero but for one channel.
        """
        if self.weights.ndim == 4:
            return self
        limits.check_bank(len(self.weights) * channels, channels, *self.weights.shape[1:])
        diagonal = self.weights[:, None, None] * np.eye(channels, dtype=np.float32)[:, :, None, None]
        return self._replace(
            weights=diagonal.reshape(-1, *diagonal.shape[2:]),
            bias=None if self.bias is None else self.bias.repeat(channels),
            names=tuple(f"{name} {channel}" for name in self.names for channel in range(channels)),
        )

    def with_unit_sums(self, per_channel: bool) -> "Bank":
        """Scale each filter, or each channel of it, to a sum of 1. One that sums to zero is left alone."""
        axes = (-2, -1) if per_channel or self.weights.ndim == 3 else (1, 2, 3)
        sums = self.weights.sum(axes, np.float64, keepdims=True)
        absolute_sums = np.abs(self.weights).sum(axes, np.float64, keepdims=True)
        sums[np.abs(sums) <= ZERO_SUM_SHARE * absolute_sums] = 1
        return self._replace(weights=(self.weights / sums).astype(np.float32))


def check_shape(shape: Shape) -> None:
    """Refuse a shape that is not (w,), (h, w), (F, h, w) or (F, C, h, w), or that is over the limits."""
    if not 1 <= len(shape) <= 4 or min(shape) < 1:
        raise ConvtoolError(f"weights of shape {shape} are not (h,w), (F,h,w) or (F,C,h,w)")
    filters = shape[0] if len(shape) >= 3 else 1
    channels = shape[1] if len(shape) == 4 else 1
    rows = shape[-2] if len(shape) >= 2 else 1
    limits.check_bank(filters, channels, rows, shape[-1])


def finite_floats(values: np.ndarray, what: str) -> np.ndarray:
    """Return the values as contiguous float32, and refuse any that are not finite. `what` names them."""
    with np.errstate(over="ignore"):
        floats = np.ascontiguousarray(values, np.float32)
    if not np.isfinite(floats).all():
        raise ConvtoolError(f"the {what} must be finite, and within float32's range")
    return floats


def from_array(weights: np.ndarray, correlate: bool, bias: np.ndarray | None = None) -> Bank:
    """Check weights of shape (w,), (h, w), (F, h, w) or (F, C, h, w), and return them as a bank."""
    check_shape(weights.shape)
    while weights.ndim < 3:
        weights = weights[None]
    weights = finite_floats(weights, "weights")
    return Bank(weights, correlate, None if bias is None else biases(bias, len(weights)))


def biases(values: np.ndarray, filters: int) -> np.ndarray:
    """Return float32 biases of shape (F,), from one value for each filter or one for them all."""
    if values.size not in (1, filters):
        raise ConvtoolError(f"there are {values.size} biases for {filters} filters")
    return finite_floats(np.broadcast_to(values.reshape(-1), filters), "biases")


def join(banks: Sequence[Bank], per_channel: bool = False) -> Bank:
    """Put the filters of several banks, which may differ in size and convention, into one bank.

    Each kernel is padded with zeros so that in `same` mode it gives the map that it would give alone. Beside
    full filters, a 2-D kernel is repeated for every channel. If those are three, and are not filtered
    `per_channel`, it is weighted so that it still sees the luma.
    """
    if len(banks) == 1:
        return banks[0]
    correlate, reach = _common_window(banks)
    weights = _stacked_weights(banks, reach, per_channel)
    if not correlate:
        weights = weights[..., ::-1, ::-1].copy()
    activations = {bank.activation for bank in banks}
    activation = activations.pop() if len(activations) == 1 else "none"
    return Bank(weights, correlate, _joined_biases(banks), _joined_names(banks), activation)


def _reach(bank: Bank) -> list[Pair]:
    """Return how far the sliding kernel reaches before and after its output pixel, on each axis.

    An even side reaches one pixel further after it in a correlation, and before it in a convolution.
    """
    halves = [((side - 1) // 2, side // 2) for side in bank.weights.shape[-2:]]
    return halves if bank.correlate else [(longer, shorter) for shorter, longer in halves]


def _common_window(banks: Sequence[Bank]) -> tuple[bool, np.ndarray]:
    """Return whether the joined bank correlates, and its reach as an array of (axis, before or after)."""
    reach = np.array([_reach(bank) for bank in banks]).max(0)
    # The lean is 0 on an odd side. On an even side it is 1 for a correlation and -1 for a convolution.
    lean = reach[:, 1] - reach[:, 0]
    correlate = bool(lean.sum() > 0) if lean.any() else all(bank.correlate for bank in banks)
    # A side that leans against the chosen convention grows by a pixel, which makes it odd.
    leans_wrongly = lean == (-1 if correlate else 1)
    reach[leans_wrongly] = reach[leans_wrongly].max(1, keepdims=True)
    return correlate, reach


def _stacked_weights(banks: Sequence[Bank], reach: np.ndarray, per_channel: bool) -> np.ndarray:
    """Return all the kernels as they lie on the image, each placed in a window of this reach."""
    channel_counts = {bank.weights.shape[1] for bank in banks if bank.weights.ndim == 4}
    if len(channel_counts) > 1:
        raise ConvtoolError(f"the kernels differ in their number of channels: {sorted(channel_counts)}")
    filters = sum(len(bank.weights) for bank in banks)
    rows, columns = reach.sum(1) + 1
    limits.check_bank(filters, max(channel_counts, default=1), int(rows), int(columns))
    # If all the kernels are 2-D, the set is empty and there is no axis of channels.
    weights = np.zeros((filters, *channel_counts, rows, columns), np.float32)
    first = 0
    for bank in banks:
        kernels = bank.weights if bank.correlate else bank.weights[..., ::-1, ::-1]
        if kernels.ndim < weights.ndim:
            kernels = kernels[:, None]
            if channel_counts == {3} and not per_channel:
                kernels = kernels * np.reshape(LUMA, (3, 1, 1))
        top, left = (reach - _reach(bank))[:, 0]
        height, width = kernels.shape[-2:]
        weights[first : first + len(kernels), ..., top : top + height, left : left + width] = kernels
        first += len(kernels)
    return weights


def _joined_biases(banks: Sequence[Bank]) -> np.ndarray | None:
    if all(bank.bias is None for bank in banks):
        return None
    return np.concatenate(
        [np.zeros(len(bank.weights), np.float32) if bank.bias is None else bank.bias for bank in banks]
    )


def _joined_names(banks: Sequence[Bank]) -> tuple[str, ...]:
    """Return every filter's name. One that has none is named for its index in the joined bank."""
    names: list[str] = []
    for bank in banks:
        names += bank.names or [""] * len(bank.weights)
    return tuple(name or f"filter {index}" for index, name in enumerate(names))


def checksum(*arrays: np.ndarray | None) -> str:
    """Return the CRC-32 of the arrays' shapes and bytes, as eight hexadecimal digits. None is skipped."""
    crc = 0
    for array in arrays:
        if array is not None:
            crc = isal_zlib.crc32(str(array.shape).encode(), crc)
            crc = isal_zlib.crc32(np.ascontiguousarray(array).data, crc)
    return f"{crc:08x}"
