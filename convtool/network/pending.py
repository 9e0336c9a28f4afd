"""The layers whose weights wait for the shape of their input."""

from typing import Any

import numpy as np

from convtool import limits
from convtool.banks.bank import biases, checksum, finite_floats
from convtool.banks.choice import BankChoice
from convtool.banks.random import Draws
from convtool.banks.tensor_files import TensorFile
from convtool.channels import Channels
from convtool.errors import ConvtoolError
from convtool.grammar import written
from convtool.layers.convolution import Convolution
from convtool.layers.dense import Dense, require_flat
from convtool.layers.layer import Layer, require_maps
from convtool.layers.sliding import Sliding
from convtool.terms import Shape


class Pending:
    arguments: list[str]  # enough to tell it from any other, with no file names
    is_random: bool
    is_trained = True  # whether its supplied weights were learned or drawn at random, rather than designed

    def layer(self, shape: Shape, channels: Channels, draws: Draws) -> Layer:
        raise NotImplementedError


class PendingConvolution(Pending):
    def __init__(self, **settings: Any) -> None:
        moves = {key: settings.pop(key) for key in Sliding._fields if key in settings and key != "correlate"}
        self.sliding, self.choice = Sliding(**moves), BankChoice(**settings)
        self.sliding.check()
        self.is_random = not self.choice.supplied
        self.is_trained = any(part.is_trained for part in self.choice.supplied)
        usual, moves = Sliding()._asdict(), self.sliding._asdict()
        changed = {key: value for key, value in moves.items() if value not in (usual[key], "valid")}
        self.arguments = [*self.choice.recipe, *(written(key, value) for key, value in changed.items())]

    def layer(self, shape: Shape, channels: Channels, draws: Draws) -> Layer:
        require_maps(shape)
        has_luma = channels.has_luma(shape[0]) or shape[0] == 1
        bank = self.choice.bank(shape[0], draws, self.sliding.per_channel, has_luma)
        one_by_one = self.sliding.per_channel or (bank.weights.ndim == 3 and not has_luma)
        sliding = self.sliding._replace(correlate=bank.correlate, per_channel=one_by_one)
        return Convolution(bank.weights, bank.bias, sliding, bank.names)


class PendingDense(Pending):
    def __init__(
        self, units: int | None = None, key: str | None = None, weights: TensorFile | None = None
    ) -> None:
        self.supplied: Dense | None = None
        self.units, self.is_random, self.arguments = units or 0, key is None, [str(units)]
        if key is None and units is None:
            raise ConvtoolError("give its number of units, as in dense:10, or a key")
        if key is not None:
            if weights is None:
                raise ConvtoolError("a key names a layer of a weight file; pass one with --weights")
            self.supplied = _dense_of(*weights.layer(key), key, units)
            self.arguments = [f"weights@{checksum(self.supplied.weight, self.supplied.bias)}"]

    def layer(self, shape: Shape, channels: Channels, draws: Draws) -> Layer:
        require_flat(shape)
        if self.supplied is not None:
            return self.supplied
        what = f"its number of weights, {self.units} by {shape[0]},"
        if draws.seed is not None:
            limits.check(what, self.units * shape[0], limits.WEIGHTS, "pool first")
        return Dense(*draws.layer((self.units, shape[0])))


def _dense_of(matrix: np.ndarray, bias: np.ndarray | None, key: str, units: int | None) -> Dense:
    if matrix.ndim != 2 or not matrix.size or units not in (None, len(matrix)):
        raise ConvtoolError(f"{key} has shape {matrix.shape}, not ({units or 'outputs'}, inputs)")
    return Dense(finite_floats(matrix, "weights"), None if bias is None else biases(bias, len(matrix)))
