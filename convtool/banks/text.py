"""A bank as text: what `-k` reads is what `bank show` prints."""

import numpy as np

from convtool import grammar
from convtool.banks.bank import Bank, biases, from_array, join
from convtool.errors import about
from convtool.files.matrix_text import Matrices
from convtool.terms import ACTIVATIONS, CONVENTIONS, dimensions

SETTINGS: dict[str, grammar.Reader] = {
    "convention": grammar.one_of("convention", CONVENTIONS),
    "activation": grammar.one_of("activation", ACTIVATIONS),
    "bias": grammar.numbers,
}


def from_matrices(matrices: Matrices, correlate: bool) -> Bank:
    with about("the `# convtool:` line"):
        settings = grammar.read_arguments(matrices.settings.split(), SETTINGS)
    correlate = bool(CONVENTIONS.index(settings.get("convention", CONVENTIONS[correlate])))
    bank = join([from_array(array[None], correlate) for array in matrices.arrays])
    bias = biases(np.array(settings["bias"]), len(bank.weights)) if "bias" in settings else None
    return bank._replace(bias=bias, activation=settings.get("activation", "none"))


def to_text(bank: Bank, correlate: bool) -> str:
    """Text that gives the same maps in `-k`, whether or not --correlate is then passed as it was here."""
    settings = []
    if bank.correlate or correlate:
        settings.append(f"convention={CONVENTIONS[bank.correlate]}")
    if bank.activation != "none":
        settings.append(f"activation={bank.activation}")
    if bank.bias is not None and bank.bias.any():
        settings.append("bias=" + ",".join(map(_shortest, bank.bias)))
    heading = f"# convtool: {' '.join(settings)}\n" if settings else ""
    rows, columns = bank.weights.shape[-2:]
    # Empty lines part only square kernels without doubt; all else takes brackets.
    plain = bank.weights.ndim == 3 and rows == columns > 1
    blocks = [
        f"# {' '.join(label.split())} ({dimensions(kernel.shape)})\n" + _matrix(kernel, plain)
        for label, kernel in zip(bank.labels, bank.weights, strict=True)
    ]
    return heading + ("\n\n".join(blocks) if plain else "[\n" + ",\n".join(blocks) + "\n]") + "\n"


def _shortest(value: np.float32) -> str:
    return str(value + np.float32(0)).removesuffix(".0")


def _matrix(kernel: np.ndarray, plain: bool) -> str:
    if kernel.ndim == 3:
        return "[" + ",\n\n ".join(_matrix(plane, plain).replace("\n", "\n ") for plane in kernel) + "]"
    cells = [[_shortest(value) for value in row] for row in kernel]
    width = max(len(cell) for row in cells for cell in row)
    lines = [(" " if plain else ", ").join(cell.rjust(width) for cell in row) for row in cells]
    return "\n".join(lines) if plain else "[[" + "],\n [".join(lines) + "]]"
