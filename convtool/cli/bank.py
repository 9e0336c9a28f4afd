"""The `bank` commands, which list, show and save banks of filters."""

import os
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, BinaryIO

import click

from convtool.cli import model_source, options
from convtool.cli.declaring import COUNT, PATH
from convtool.cli.messages import as_failure, complain
from convtool.cli.model_source import ModelSource
from convtool.cli.options import BankOptions
from convtool.errors import ConvtoolError
from convtool.terms import FIGURE_FORMATS, FORMAT_OF, dimensions

if TYPE_CHECKING:
    from convtool.banks.bank import Bank

channels_option = click.option(
    "--channels",
    type=COUNT,
    default=3,
    help="Channels of the input that the bank is for. [default: 3]",
)


@click.group("bank")
def command() -> None:
    """List, show and save banks of filters.

    \b
    Examples:
      convtool bank list
      convtool bank show -k sobel
      convtool bank save mine.npz --filters 8 --size 5
    """


@command.command("list")
def list_kernels() -> None:
    """List the named kernels, with their parameters' defaults.

    \b
    Example:
      convtool bank list
    """
    from convtool.banks.catalogue import CATALOGUE, defaults
    from convtool.banks.named import named_bank

    for name, entry in CATALOGUE.items():
        shape = dimensions(named_bank(name, []).weights.shape)
        parameters = f" ({defaults(name)})" if entry.parameters else ""
        click.echo(f"{name:<12} {shape:<9} {entry.about}{parameters}")


@command.command("show")
@click.argument("specs", metavar="[SPEC]...", nargs=-1, shell_complete=options.complete_kernel)
@options.bank_and_seed
@channels_option
@model_source.model
@click.option("--layer", metavar="NAME", help="The model's convolution to show. [default: the first]")
@click.option("-o", "--output", type=PATH, help="Draw the kernels to a .png, .svg or .pdf.")
@options.overwrite
def show(
    specs: tuple[str, ...],
    bank: BankOptions,
    seed: int,
    channels: int,
    source: ModelSource,
    layer: str | None,
    output: str | None,
    overwrite: bool,
) -> None:
    """Print a bank's weights, in a form that -k reads.

    \b
    Examples:
      convtool bank show -k gaussian:sigma=0.5
      convtool bank show -k leung-malik -o bank.png
      convtool bank show --model digits.keras --layer conv2d_1
    """
    bank = bank._replace(kernels=bank.kernels + specs)
    if source.model is None:
        if layer is not None:
            raise ConvtoolError("--layer goes with --model; --key chooses among the tensors of a file")
        filters = _build_bank(bank, channels, seed)
        files_read = list(bank.kernels)
    else:
        from convtool.network.choice import open_model

        if bank.kernels:
            raise ConvtoolError("give either kernels or --model")
        model = open_model(source.model, None, complain)
        filters = model.bank(layer)
        files_read = model.files

    if output is None:
        from convtool.banks.text import to_text

        click.echo(to_text(filters, bank.correlate), nl=False)
        return
    figure_format = FORMAT_OF.get(os.path.splitext(output)[1].lower(), "")
    if figure_format not in FIGURE_FORMATS:
        raise ConvtoolError("-o draws the kernels as .png, .svg or .pdf; `bank save` writes the numbers")
    from convtool.banks.catalogue import CATALOGUE
    from convtool.drawing.figures.figure import write_figure
    from convtool.drawing.figures.panels import bank_panel

    has_named_kernel = any(spec.partition(":")[0].lower() in CATALOGUE for spec in bank.kernels)
    # A model's later layers may have three channels that are no colours.
    panel = bank_panel(filters, in_colour=layer is None, is_one_layer=not has_named_kernel)
    _write(output, overwrite, files_read, lambda out: write_figure(out, figure_format, "", [panel]))


@command.command("save")
@click.argument("output", metavar="OUT.npz", type=PATH)
@options.bank_and_seed
@channels_option
@options.overwrite
def save(output: str, bank: BankOptions, seed: int, channels: int, overwrite: bool) -> None:
    """Save a bank, with its biases, convention and activation.

    \b
    Examples:
      convtool bank save mine.npz --filters 8 --size 5 --seed 1
      convtool bank save edges.npz -k sobel -k laplacian --activation abs
    """
    from convtool.banks.saved import write_bank

    if not output.lower().endswith(".npz"):
        raise ConvtoolError(f"a bank is saved as .npz, not as {output}")
    filters = _build_bank(bank, channels, seed)
    _write(output, overwrite, bank.kernels, lambda out: write_bank(out, filters))


def _build_bank(bank: BankOptions, channels: int, seed: int) -> "Bank":
    from convtool.banks.random import UniformInitialiser
    from convtool.cli.building import bank_choice

    choice = bank_choice(bank)
    filters = choice.bank(channels, UniformInitialiser(seed))
    return filters._replace(activation=bank.activation or choice.activation)


def _write(path: str, overwrite: bool, files_read: Sequence[str], write: Callable[[BinaryIO], None]) -> None:
    """Check an output against the files that were read, write it, and print its path."""
    from convtool.batch.paths import ReadFiles, check_single_output
    from convtool.files.atomic import atomic_write

    check_single_output(path, overwrite, ReadFiles([], files_read))
    with as_failure(), atomic_write(path, overwrite) as out:
        write(out)
    click.echo(os.fsencode(path))
