"""From `gaussian:sigma=2` to a bank."""

from importlib import import_module

import numpy as np

from convtool import grammar
from convtool.banks.bank import Bank, from_array, join
from convtool.banks.catalogue import ALIASES, CATALOGUE
from convtool.errors import about
from convtool.terms import Pair


def named_bank(name: str, items: list[str], size: Pair | None = None) -> Bank:
    entry = CATALOGUE[name]
    module, function = entry.builder.split(".")
    items = [
        ALIASES.get(key, key) + equals + value
        for key, equals, value in (item.partition("=") for item in items)
    ]
    with about(name), np.errstate(all="ignore"):
        arguments = {key: default and read(default) for key, (read, default) in entry.parameters.items()}
        if size and "size" in arguments:
            arguments["size"] = size
        given = [item for item in items if not item.endswith("=auto")]
        arguments |= grammar.read_arguments(given, {key: read for key, (read, _) in entry.parameters.items()})
        kernels = getattr(import_module(f"convtool.banks.{module}"), function)(*entry.variant, **arguments)
        return join(
            [from_array(kernel, correlate=False)._replace(names=(label,)) for label, kernel in kernels]
        )
