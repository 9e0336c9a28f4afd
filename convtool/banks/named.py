"""Building the bank that a name such as `gaussian:sigma=2` stands for."""

from importlib import import_module
from typing import Any

import numpy as np

from convtool import grammar
from convtool.banks.bank import Bank, from_array, join
from convtool.banks.catalogue import ALIASES, CATALOGUE, Entry
from convtool.errors import about
from convtool.terms import Pair


def named_bank(name: str, items: list[str], size: Pair | None = None) -> Bank:
    """Build the bank of a name in the catalogue.

    `items` are the arguments after the colon, such as ["sigma=2"]. `size` is the value of `--size`, which
    replaces the default size but not one that is among the items.
    """
    entry = CATALOGUE[name]
    module_name, function_name = entry.builder.split(".")
    build = getattr(import_module(f"convtool.banks.{module_name}"), function_name)
    # Extreme parameters can overflow. NumPy need not warn of that, since `from_array` refuses such weights.
    with about(name), np.errstate(all="ignore"):
        kernels = build(*entry.fixed_arguments, **_arguments(entry, items, size))
        banks = [from_array(kernel, correlate=False)._replace(names=(label,)) for label, kernel in kernels]
        return join(banks)


def _arguments(entry: Entry, items: list[str], size: Pair | None) -> dict[str, Any]:
    """Return a value for every one of the entry's parameters."""
    readers = {}
    arguments = {}
    for key, (reader, default) in entry.parameters.items():
        readers[key] = reader
        arguments[key] = None if default is None else reader(default)
    if size and "size" in arguments:
        arguments["size"] = size
    # `bank list` shows a default of None as `auto`, so that word is accepted back.
    given = [_without_alias(item) for item in items if not item.endswith("=auto")]
    return arguments | grammar.read_arguments(given, readers)


def _without_alias(item: str) -> str:
    key, equals, value = item.partition("=")
    return ALIASES.get(key, key) + equals + value
