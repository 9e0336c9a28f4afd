"""The bank options, resolved as far as they can be before the input's channels are known."""

from collections.abc import Sequence

import numpy as np

from convtool import limits
from convtool.banks.bank import Bank, biases, join
from convtool.banks.random import Draws
from convtool.banks.supplied import Supplied, from_tensors, supplied
from convtool.banks.tensor_files import TensorFile
from convtool.errors import ConvtoolError
from convtool.terms import DEFAULT_FILTERS, DEFAULT_SIZE, Pair, dimensions


class BankChoice:
    def __init__(
        self,
        kernels: Sequence[str | Bank] = (),
        filters: int | None = None,
        size: Pair | None = None,
        key: str | None = None,
        bias: float | None = None,
        unit_sum: bool = False,
        correlate: bool = False,
        weights: TensorFile | None = None,
    ) -> None:
        self.bias, self.unit_sum, self.correlate = bias, unit_sum, correlate
        self.filters, self.size = filters or DEFAULT_FILTERS, size or DEFAULT_SIZE
        self.supplied: list[Supplied] = []
        if kernels or (key and weights):
            self.supplied = [supplied(spec, correlate, size, key) for spec in kernels]
            if weights and not kernels:
                self.supplied = [from_tensors(weights, True, key)]
            if filters is not None:
                raise ConvtoolError(
                    "--filters counts random filters, so it does not go with a supplied kernel"
                )
            if size is not None and not any(part.takes_size for part in self.supplied):
                raise ConvtoolError(
                    "--size sizes random filters and named kernels such as box; these have their own size"
                )
        else:
            limits.check_bank(self.filters, 1, *self.size)
        if key is not None and not any(part.takes_key for part in self.supplied):
            raise ConvtoolError(
                "a key names a layer of a weight file; pass one with --kernel, or --weights for --net"
            )

    @property
    def activation(self) -> str:
        defaults = {part.activation for part in self.supplied} or {"sigmoid"}
        return defaults.pop() if len(defaults) == 1 else "none"

    @property
    def recipe(self) -> list[str]:
        """Enough to tell this choice from any other, with no file names."""
        items = [part.fingerprint for part in self.supplied] or [str(self.filters), dimensions(self.size)]
        items += ["correlate"] * (self.correlate and not self.supplied) + ["unit-sum"] * self.unit_sum
        return items + ([] if self.bias is None else [f"bias={self.bias}"])

    def bank(self, channels: int, draws: Draws, per_channel: bool = False, has_luma: bool = True) -> Bank:
        if self.supplied:
            banks = [part.for_channels(channels) for part in self.supplied]
            if len({each.weights.ndim for each in banks}) > 1 and not (per_channel or has_luma):
                banks = [each.one_by_one(channels) for each in banks]
            bank = join(banks, per_channel)
        else:
            limits.check_bank(self.filters, channels, *self.size)
            weights, bias = draws.layer((self.filters, channels, *self.size))
            bank = Bank(weights, self.correlate, bias, activation=self.activation)
        if self.bias == 0:  # `bias=false` must leave nothing for training to learn.
            bank = bank._replace(bias=None)
        elif self.bias is not None:
            bank = bank._replace(bias=biases(np.array(self.bias), len(bank.weights)))
        return bank.with_unit_sums(per_channel) if self.unit_sum else bank
