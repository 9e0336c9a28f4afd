"""Resolving a `--kernel` value, which is a name, typed numbers or a file, into a bank."""

import os
import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from convtool import grammar
from convtool.banks.bank import Bank, checksum
from convtool.banks.catalogue import CATALOGUE, HINTS
from convtool.banks.named import named_bank
from convtool.errors import ConvtoolError, about, unknown
from convtool.terms import Pair

# A value that is no file and no known name gets the error for what it looks like. A path ends in an
# extension, or starts with /, ./ or ~/.
LOOKS_LIKE_PATH = r"[^\n\[;]*\.[A-Za-z][A-Za-z0-9]+|[~.]*/\S*"
LOOKS_LIKE_NAME = r"[A-Za-z][\w-]*(:[\w=,./+-]*)?"


class Supplied(NamedTuple):
    """What one `--kernel` gives before the input is known."""

    for_channels: Callable[[int], Bank]
    """Return the bank for an input of this many channels, which may decide between a file's tensors."""
    fingerprint: str
    """Text that tells these weights from any others, without naming a file."""
    activation: str = "none"
    takes_size: bool = False
    """Whether `--size` applies to it."""
    takes_key: bool = False
    """Whether `--key` chose its weights."""
    is_trained: bool = False
    """Whether the weights were learned or drawn at random, and so are made for pixels from 0 to 1."""


def supplied(spec: str | Bank, correlate: bool, size: Pair | None, key: str | None) -> Supplied:
    """Resolve one `--kernel` value, trying it as a name, then as a file, and then as typed numbers.

    The other arguments are the values of `--correlate`, `--size` and `--key`.
    """
    if isinstance(spec, Bank):
        return from_bank(spec)
    typed_name, items = grammar.split_call(spec)
    name = typed_name.lower()
    if name in CATALOGUE:
        bank = named_bank(name, items, size)
        return from_bank(bank, label=name)._replace(takes_size="size" in CATALOGUE[name].parameters)
    if "\0" not in spec and os.path.exists(spec):
        from convtool.banks.kernel_files import from_file

        with about(spec):
            return from_file(spec, correlate, key)
    if re.fullmatch(LOOKS_LIKE_PATH, spec):
        raise ConvtoolError(f"{spec}: no such kernel file")
    if name in HINTS:
        raise ConvtoolError(f"unknown kernel {typed_name!r}; {HINTS[name]}")
    if re.fullmatch(LOOKS_LIKE_NAME, spec):
        raise unknown("kernel", typed_name, CATALOGUE)
    return _from_typed_numbers(spec, correlate)


def from_bank(bank: Bank, label: str = "weights") -> Supplied:
    """Wrap a bank that is the same for every input."""
    fingerprint = f"{label}@{checksum(bank.weights, bank.bias, np.array([bank.correlate]))}"
    # A saved bank does not say where it came from. But only random and trained banks have full filters
    # together with a sigmoid or a bias.
    has_bias = bank.bias is not None and bool(bank.bias.any())
    is_trained = bank.weights.ndim == 4 and (bank.activation == "sigmoid" or has_bias)
    return Supplied(lambda channels: bank, fingerprint, bank.activation, is_trained=is_trained)


def _from_typed_numbers(text: str, correlate: bool) -> Supplied:
    from convtool.banks.text import from_matrices
    from convtool.files.matrices.text import parse_matrices

    with about("the typed kernel"):
        return from_bank(from_matrices(parse_matrices(text), correlate))
