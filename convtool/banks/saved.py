"""The `.npz` that `bank save` writes. docs/kernels.md gives the format."""

from typing import BinaryIO

import numpy as np

from convtool import grammar
from convtool.banks.bank import Bank, from_array
from convtool.banks.tensor_files import TensorFile
from convtool.errors import ConvtoolError
from convtool.terms import ACTIVATIONS, CONVENTIONS

VERSION = 1
VERSION_KEY = "convtool_bank"


def write_bank(out: BinaryIO, bank: Bank) -> None:
    """Write a bank as an `.npz` archive. A bank with no bias is given zeros."""
    np.savez(
        out,
        convtool_bank=VERSION,
        weights=bank.weights,
        biases=np.zeros(len(bank.weights), np.float32) if bank.bias is None else bank.bias,
        names=bank.labels,
        convention=bank.convention,
        activation=bank.activation,
    )


def read_bank(file: TensorFile) -> Bank:
    """Read and check a bank that `write_bank` wrote."""
    version = file.read(VERSION_KEY).tolist()
    if version != VERSION:
        raise ConvtoolError(f"this bank is in format {version}, from a newer convtool; upgrade to read it")
    convention = grammar.one_of("convention", CONVENTIONS)(str(file.read("convention")))
    bank = from_array(file.numbers("weights"), convention == "correlate", file.numbers("biases"))
    names = tuple(map(str, file.read("names").reshape(-1)))
    if len(names) != len(bank.weights):
        raise ConvtoolError(f"it has {len(names)} names for {len(bank.weights)} filters")
    activation = grammar.one_of("activation", ACTIVATIONS)(str(file.read("activation")))
    return bank._replace(names=names, activation=activation)
