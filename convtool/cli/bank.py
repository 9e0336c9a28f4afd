import os
from typing import TYPE_CHECKING, Any

import click

from convtool.cli import options
from convtool.cli.messages import as_failure, complain
from convtool.errors import ConvtoolError
from convtool.terms import FIGURE_FORMATS, FORMAT_OF, dimensions

if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import BinaryIO

    from convtool.banks.bank import Bank

channels = click.option(
    "--channels",
    type=options.COUNT,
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
        click.echo(f"{name:<12} {shape:<9} {entry.about}" + f" ({defaults(name)})" * bool(entry.parameters))


@command.command("show")
@click.argument("specs", metavar="[SPEC]...", nargs=-1, shell_complete=options.complete_kernel)
@options.bank
@channels
@options.model
@click.option("--layer", metavar="NAME", help="The model's convolution to show. [default: the first]")
@click.option("-o", "--output", type=options.PATH, help="Draw the kernels to a .png, .svg or .pdf.")
@options.overwrite
def show(specs: tuple[str, ...], output: str | None, **given: Any) -> None:
    """Print a bank's weights, in a form that -k reads.

    \b
    Examples:
      convtool bank show -k gaussian:sigma=0.5
      convtool bank show -k leung-malik -o bank.png
      convtool bank show --model digits.keras --layer conv2d_1
    """
    given["kernels"] += specs
    if given["model"] is None and given["layer"] is None:
        bank, read = _bank_of(given), given["kernels"]
    else:
        bank, read = _bank_of_model(given)
    if output is None:
        from convtool.banks.text import to_text

        click.echo(to_text(bank, given["correlate"]), nl=False)
        return
    if (kind := FORMAT_OF.get(os.path.splitext(output)[1].lower(), "")) not in FIGURE_FORMATS:
        raise ConvtoolError("-o draws the kernels as .png, .svg or .pdf; `bank save` writes the numbers")
    from convtool.banks.catalogue import CATALOGUE
    from convtool.drawing.figures.figure import write_figure
    from convtool.drawing.figures.panels import bank_panel

    is_named = any(spec.partition(":")[0].lower() in CATALOGUE for spec in given["kernels"])
    # A model's later layers may have three channels that are no colours.
    panel = bank_panel(bank, in_colour=given["layer"] is None, is_one_layer=not is_named)
    _write(output, given["overwrite"], read, lambda out: write_figure(out, kind, "", [panel]))


@command.command("save")
@click.argument("output", metavar="OUT.npz", type=options.PATH)
@options.bank
@channels
@options.overwrite
def save(output: str, **given: Any) -> None:
    """Save a bank, with its biases, convention and activation.

    \b
    Examples:
      convtool bank save mine.npz --filters 8 --size 5 --seed 1
      convtool bank save edges.npz -k sobel -k laplacian --activation abs
    """
    from convtool.banks.saved import write_bank

    if not output.lower().endswith(".npz"):
        raise ConvtoolError(f"a bank is saved as .npz, not as {output}")
    bank = _bank_of(given)
    _write(output, given["overwrite"], given["kernels"], lambda out: write_bank(out, bank))


def _bank_of(given: options.Options) -> "Bank":
    from convtool.banks.random import UniformInitialiser
    from convtool.cli.building import bank_of

    choice = bank_of(given)
    bank = choice.bank(given["channels"], UniformInitialiser(given["seed"]))
    return bank._replace(activation=given["activation"] or choice.activation)


def _bank_of_model(given: options.Options) -> "tuple[Bank, list[str]]":
    """Also list the files that the model is read from."""
    from convtool.network.choice import open_model

    if given["model"] is None:
        raise ConvtoolError("--layer goes with --model; --key chooses among the tensors of a file")
    if given["kernels"]:
        raise ConvtoolError("give either kernels or --model")
    model = open_model(given["model"], None, complain)
    return model.bank(given["layer"]), model.files


def _write(path: str, overwrite: bool, read: list[str], write: "Callable[[BinaryIO], None]") -> None:
    from convtool.batch.paths import ReadFiles, check_single_output
    from convtool.files.atomic import atomic_write

    check_single_output(path, overwrite, ReadFiles([], read))
    with as_failure(), atomic_write(path, overwrite) as out:
        write(out)
    click.echo(os.fsencode(path))
