"""A bank as text. What `bank show` prints, `-k` reads back."""

import numpy as np

from convtool import grammar
from convtool.banks.bank import Bank, biases, from_array, join
from convtool.errors import about
from convtool.files.matrices.text import Matrices
from convtool.terms import ACTIVATIONS, CONVENTIONS, dimensions

# The text may give these on a line that starts with `# convtool:`.
SETTINGS: dict[str, grammar.Reader] = {
    "convention": grammar.one_of("convention", CONVENTIONS),
    "activation": grammar.one_of("activation", ACTIVATIONS),
    "bias": grammar.numbers,
}


def from_matrices(matrices: Matrices, correlate: bool) -> Bank:
    """Return a bank with one filter for each matrix. A convention in the text overrides `correlate`."""
    with about("the `# convtool:` line"):
        settings = grammar.read_arguments(matrices.settings.split(), SETTINGS)
    if "convention" in settings:
        correlate = settings["convention"] == "correlate"
    bank = join([from_array(array[None], correlate) for array in matrices.arrays])
    bias = biases(np.array(settings["bias"]), len(bank.weights)) if "bias" in settings else None
    return bank._replace(bias=bias, activation=settings.get("activation", "none"))


def to_text(bank: Bank, correlate: bool) -> str:
    """Return text that gives the same maps in `-k`.

    `correlate` tells whether --correlate was passed. If so, the text states its convention, so that it means
    the same with that option as without it.
    """
    rows, columns = bank.weights.shape[-2:]
    # Only square 2-D kernels can be separated by empty lines without ambiguity. All others need brackets.
    is_plain = bank.weights.ndim == 3 and rows == columns > 1
    blocks = []
    for label, kernel in zip(bank.labels, bank.weights, strict=True):
        one_line_label = " ".join(label.split())
        numbers = _plain_text(kernel) if is_plain else _bracketed_text(kernel)
        blocks.append(f"# {one_line_label} ({dimensions(kernel.shape)})\n{numbers}")
    body = "\n\n".join(blocks) if is_plain else "[\n" + ",\n".join(blocks) + "\n]"
    return _settings_line(bank, correlate) + body + "\n"


def _settings_line(bank: Bank, correlate: bool) -> str:
    settings = []
    if bank.correlate or correlate:
        settings.append(f"convention={bank.convention}")
    if bank.activation != "none":
        settings.append(f"activation={bank.activation}")
    if bank.bias is not None and bank.bias.any():
        settings.append("bias=" + ",".join(map(_number_text, bank.bias)))
    return f"# convtool: {' '.join(settings)}\n" if settings else ""


def _number_text(value: np.float32) -> str:
    """Return the shortest text that reads back as the same float32. Adding zero turns -0 into 0."""
    return str(value + np.float32(0)).removesuffix(".0")


def _aligned_rows(kernel: np.ndarray, separator: str) -> list[str]:
    cells = [[_number_text(value) for value in row] for row in kernel]
    width = max(len(cell) for row in cells for cell in row)
    return [separator.join(cell.rjust(width) for cell in row) for row in cells]


def _plain_text(kernel: np.ndarray) -> str:
    return "\n".join(_aligned_rows(kernel, " "))


def _bracketed_text(kernel: np.ndarray) -> str:
    """Write a kernel of shape (h, w) or (C, h, w) as nested lists."""
    if kernel.ndim == 2:
        return "[[" + "],\n [".join(_aligned_rows(kernel, ", ")) + "]]"
    indented_channels = [_bracketed_text(channel).replace("\n", "\n ") for channel in kernel]
    return "[" + ",\n\n ".join(indented_channels) + "]"
