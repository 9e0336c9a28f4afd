"""The bank options, resolved as far as they can be before the input's channels are known."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from convtool import limits
from convtool.banks.bank import Bank, biases, join
from convtool.errors import ConvtoolError
from convtool.layers.layer import Initialiser
from convtool.terms import DEFAULT_FILTERS, DEFAULT_SIZE, Pair, dimensions

if TYPE_CHECKING:
    from convtool.banks.supplied import Supplied
    from convtool.banks.tensor_files import TensorFile


class BankChoice:
    """Either some supplied kernels, or the count and size of random filters."""

    def __init__(
        self,
        kernels: Sequence[str | Bank] = (),
        filters: int | None = None,
        size: Pair | None = None,
        key: str | None = None,
        bias: float | None = None,
        unit_sum: bool = False,
        correlate: bool = False,
        weights: "TensorFile | None" = None,
    ) -> None:
        self.bias, self.unit_sum, self.correlate = bias, unit_sum, correlate
        self.filters, self.size = filters or DEFAULT_FILTERS, size or DEFAULT_SIZE
        self.supplied: list[Supplied] = []
        if kernels or (key and weights):
            if weights and not kernels:
                from convtool.banks.kernel_files import from_tensors

                self.supplied = [from_tensors(weights, True, key)]
            else:
                from convtool.banks.supplied import supplied

                self.supplied = [supplied(spec, correlate, size, key) for spec in kernels]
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
        """The activation that `filter` applies by default."""
        defaults = {part.activation for part in self.supplied} or {"sigmoid"}
        return defaults.pop() if len(defaults) == 1 else "none"

    @property
    def recipe(self) -> list[str]:
        """Arguments that tell this choice from any other, with no file names."""
        items = [part.fingerprint for part in self.supplied] or [str(self.filters), dimensions(self.size)]
        if self.correlate and not self.supplied:
            items.append("correlate")
        if self.unit_sum:
            items.append("unit-sum")
        if self.bias is not None:
            items.append(f"bias={self.bias}")
        return items

    def bank(
        self, channels: int, initialiser: Initialiser, per_channel: bool = False, has_luma: bool = True
    ) -> Bank:
        """Return the bank for an input with this many channels."""
        if self.supplied:
            banks = [part.for_channels(channels) for part in self.supplied]
            mixes_planar_and_deep = len({bank.weights.ndim for bank in banks}) > 1
            if mixes_planar_and_deep and not (per_channel or has_luma):
                banks = [bank.as_full_filters(channels) for bank in banks]
            bank = join(banks, per_channel)
        else:
            limits.check_bank(self.filters, channels, *self.size)
            weights, bias = initialiser.weight_and_bias((self.filters, channels, *self.size))
            bank = Bank(weights, self.correlate, bias, activation=self.activation)
        if self.bias == 0:  # `bias=false` must leave nothing for training to learn.
            bank = bank._replace(bias=None)
        elif self.bias is not None:
            bank = bank._replace(bias=biases(np.array(self.bias), len(bank.weights)))
        return bank.with_unit_sums(per_channel) if self.unit_sum else bank
