"""The options that commands share, each declared once."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import click

from convtool import grammar, limits, terms
from convtool.errors import ConvtoolError
from convtool.files.nodata_text import typed_nodata

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

Command = TypeVar("Command", bound=Callable[..., Any])
Options = dict[str, Any]


class Read(click.ParamType):  # type: ignore[type-arg]
    """A value that one of the grammar's readers checks."""

    def __init__(self, name: str, reader: grammar.Reader) -> None:
        self.name, self.reader = name, reader

    def get_metavar(self, param: click.Parameter, ctx: click.Context) -> str:
        return self.name

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return self.reader(value) if isinstance(value, str) else value
        except ConvtoolError as error:
            self.fail(str(error), param, ctx)


def complete_kernel(ctx: click.Context, param: click.Parameter, start: str) -> "list[CompletionItem]":
    from click.shell_completion import CompletionItem

    from convtool.banks.catalogue import CATALOGUE

    names = [
        CompletionItem(name, help=entry.about) for name, entry in CATALOGUE.items() if name.startswith(start)
    ]
    return names or [CompletionItem(start, type="file")]


def group(*decorators: Callable[[Command], Command]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def flag(*names: str, help: str) -> Callable[[Command], Command]:
    return click.option(*names, is_flag=True, help=help)


option = click.option
PATH = click.Path(readable=False)
COUNT = Read("N", grammar.whole)
SIZE = Read("N|HxW", grammar.size)
WINDOW = Read("N|HxW|global", grammar.window)
LEVEL = Read("mean|otsu|X", grammar.level)

seed = option(
    "--seed",
    type=Read("S", grammar.seed),
    default=terms.DEFAULT_SEED,
    help=f"Seed of the random weights. [default: {terms.DEFAULT_SEED}]",
)
overwrite = flag("-f", "--overwrite", help="Replace outputs that exist.")
quiet = flag("-q", "--quiet", help="Print only errors.")
jobs = option(
    "-j",
    "--jobs",
    type=Read("N", lambda text: grammar.whole(text, 1, 1024)),
    help="Workers. [default: the usable cores]",
)

bank = group(
    option("--filters", type=COUNT, help=f"Number of random filters. [default: {terms.DEFAULT_FILTERS}]"),
    option(
        "--size",
        type=SIZE,
        help=f"Size of the random filters, or of a named kernel. [default: {terms.DEFAULT_SIZE[0]}]",
    ),
    seed,
    option(
        "-k",
        "--kernel",
        "kernels",
        multiple=True,
        metavar="SPEC",
        shell_complete=complete_kernel,
        help="A name (see `bank list`), numbers such as '1 0 -1; 2 0 -2; 1 0 -1', or a file. Repeatable.",
    ),
    option("--key", metavar="NAME", help="Which layer of a weight file."),
    option("--bias", type=Read("X", grammar.number), help="Set every filter's bias."),
    flag("--unit-sum", help="Divide each kernel by its sum."),
    option(
        "--activation",
        type=click.Choice(terms.ACTIVATIONS),
        help="[default: sigmoid for a random bank, none for supplied kernels]",
    ),
    flag("--correlate", help="Slide kernels as written, as PyTorch and Keras do."),
)

layer = group(
    flag("--per-channel", help="Filter each channel alone, so that a photo stays in colour."),
    option(
        "--mode",
        type=click.Choice(terms.MODES),
        help="How far the kernel may hang over the edge. [default: valid]",
    ),
    option("--stride", type=SIZE, help="Step between windows. [default: 1]"),
    option("--dilation", type=SIZE, help="Step between a kernel's taps. [default: 1]"),
    option("--padding", type=Read("N|HxW", grammar.padding), help="Pixels on each side, in place of a mode."),
    option("--border", type=click.Choice(terms.BORDERS), help="What lies past the edge. [default: zero]"),
    option("--threshold", type=LEVEL, help="Then zero the values below this level."),
    option("--pool", type=WINDOW, help="Then max-pool."),
)

network = group(
    option("--net", type=PATH, metavar="TEXT|FILE", help="Layers, such as 'conv:8,3 relu pool:2'."),
    option(
        "--weights",
        type=PATH,
        metavar="FILE",
        help="Tensors for the layers of --net that have a key: safetensors or .npz.",
    ),
)
model = option(
    "--model",
    type=PATH,
    metavar="MODEL",
    help="A file from `train`; a .keras, .h5 or .onnx file; hf:OWNER/NAME; or such a model's folder.",
)

loading = group(
    flag("--gray", help="Load one luma channel."),
    option(
        "--divide-by",
        type=Read("N", grammar.positive),
        help="Divide stored samples by N. [default: their type's largest value]",
    ),
    option(
        "--nodata",
        type=Read("X|none", typed_nodata),
        help="The stored value of missing pixels, which become NaN. [default: a TIFF's own]",
    ),
    option(
        "--alpha", type=click.Choice(terms.ALPHA_RULES), help="What becomes of transparency. [default: white]"
    ),
    flag("--invert", help="Swap black and white."),
    option("--resize", type=SIZE, help="Bring to this size first."),
    option("--fit", type=click.Choice(terms.FITS), help="How to reach that size. [default: stretch]"),
    option("--resample", type=click.Choice(terms.RESAMPLINGS), help="[default: bilinear]"),
    flag("--bgr", help="Put the channels in blue, green, red order."),
    option(
        "--normalize",
        type=Read("imagenet|MEAN,STD", grammar.normalization),
        help="Subtract a mean, then divide by a deviation.",
    ),
    option(
        "--frame",
        type=Read("N|all", grammar.frame),
        help="Which frame, from 0. [default: all of a stack, the first of an animation]",
    ),
    option(
        "--max-megapixels",
        type=Read("N", grammar.positive),
        default=limits.MEGAPIXELS,
        help=f"Refuse larger images. [default: {limits.MEGAPIXELS}]",
    ),
)

images = group(
    click.argument("inputs", metavar="INPUT...", nargs=-1, type=PATH),
    loading,
    flag("-r", "--recursive", help="Take subfolders too."),
    option(
        "--files-from",
        type=PATH,
        metavar="FILE",
        help="Read input names from a file, or from - for standard input.",
    ),
    flag("-0", "--null", help="The names in the list end in NUL, as from `find -print0`."),
    option(
        "-o",
        "--output",
        type=PATH,
        help="A file, a folder/, a template with {stem}, {parent}, {ext} or {frame}, "
        "or - for standard output. [default: {stem}_{command}.png]",
    ),
    option("--format", type=click.Choice(terms.FORMATS), help="[default: by the extension of -o]"),
    option(
        "--scale",
        type=Read("auto|map|shared|signed|LO:HI", grammar.scale),
        default="auto",
        help="Which values are black and white. [default: auto]",
    ),
    option("--columns", type=COUNT, help="Tiles in a row. [default: a square grid]"),
    option(
        "--gap",
        type=Read("PX", grammar.gap),
        default=terms.DEFAULT_GAP,
        help=f"Pixels between tiles. [default: {terms.DEFAULT_GAP}]",
    ),
    option("--cmap", metavar="NAME", help="A matplotlib colour map. [default: grey]"),
    option(
        "--tile-size",
        type=Read("auto|full|N", grammar.tile_size),
        default="auto",
        help="The longer side of a tile. [default: auto]",
    ),
    flag("--split", help="Write a file for each map."),
    flag("--figure", help="Draw a labelled figure of every stage: .png, .svg or .pdf."),
    overwrite,
    flag("--skip-existing", help="Resume a run: leave the outputs that it made."),
    jobs,
    option("--cluster", metavar="ADDRESS", help="Run on the workers of a Dask scheduler."),
    flag("--dry-run", help="Print the plan, and write nothing."),
    flag("--fail-fast", help="Stop at the first failure."),
    flag("--json", help="Print a JSON line for each input."),
    quiet,
)
