"""The options that commands share, each declared once."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import click

from convtool import grammar, limits, terms
from convtool.errors import ConvtoolError
from convtool.files.nodata_text import typed_nodata
from convtool.network.table import LAYERS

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
per_page = flag("--per-page", help="Give each slice of a Z stack its own mean or Otsu level.")
jobs = option(
    "-j",
    "--jobs",
    type=Read("N", lambda text: grammar.whole(text, 1, 1024)),
    help="Workers. [default: the usable cores]",
)

supplied_bank = group(
    option(
        "--size",
        type=SIZE,
        help=f"Size of a named kernel, or of random filters. [random default: {terms.DEFAULT_SIZE[0]}]",
    ),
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
    option("--bias", type=Read("X", grammar.bias), help="Set every filter's bias."),
    flag("--unit-sum", help="Divide each kernel by its sum."),
    option(
        "--activation",
        type=click.Choice(terms.ACTIVATIONS),
        help="[default: sigmoid for a random bank, none for supplied kernels]",
    ),
    flag("--correlate", help="Slide kernels as written, as PyTorch and Keras do."),
)

bank = group(
    option("--filters", type=COUNT, help=f"Number of random filters. [default: {terms.DEFAULT_FILTERS}]"),
    seed,
    supplied_bank,
)

sliding = group(
    option(
        "--mode",
        type=click.Choice(terms.MODES),
        help="How far the kernel may hang over the edge. [default: valid; same for apply]",
    ),
    option("--stride", type=SIZE, help="Step between windows. [default: 1]"),
    option("--dilation", type=SIZE, help="Step between a kernel's taps. [default: 1]"),
    option("--padding", type=Read("N|HxW", grammar.padding), help="Pixels on each side, in place of a mode."),
    option(
        "--border",
        type=click.Choice(terms.BORDERS),
        help="What lies past the edge. [default: zero; edge for apply]",
    ),
)
layer = group(
    flag("--per-channel", help="Filter each channel alone, so that a photo stays in colour."),
    sliding,
    option(
        "--combine",
        type=Read(
            "M[,every=N]", lambda text: grammar.read_arguments(text.split(","), LAYERS["combine"].keys)
        ),
        help=f"Reduce the maps, or each run of N, to one: {', '.join(terms.COMBINE_METHODS)}.",
    ),
    option("--threshold", type=LEVEL, help="Then zero the values below this level."),
    flag("--binary", help="Set the values that the threshold keeps to 1."),
    per_page,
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

labels = option("--labels", type=PATH, metavar="FILE", help="The classes' names, one a line.")

reading = group(
    option(
        "--divide-by",
        type=Read("N", grammar.positive),
        help="Divide stored samples by N. [default: a picture's white; a measurement keeps its units]",
    ),
    option(
        "--nodata",
        type=Read("X|none", typed_nodata),
        help="The stored value of missing pixels, which become NaN. [default: a TIFF's own]",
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
loading = group(
    reading,
    flag("--gray", help="Load one luma channel."),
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
)

batch = group(
    click.argument("inputs", metavar="INPUT...", nargs=-1, type=PATH),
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
        "or - for standard output. [default: {stem}_{command}, here]",
    ),
    option(
        "--format",
        type=Read("FORMAT", grammar.output_format),
        help=f"{', '.join(terms.FORMATS)}. [default: by the extension of -o]",
    ),
    option(
        "--quality",
        type=Read("1-100", lambda text: grammar.whole(text, 1, 100)),
        help=f"Of JPEG and WebP. [default: {terms.DEFAULT_QUALITY}]",
    ),
    overwrite,
    flag("--skip-existing", help="Resume a run: leave the outputs that it made."),
    jobs,
    option("--cluster", metavar="ADDRESS", help="Run on the workers of a Dask scheduler."),
    flag("--dry-run", help="Print the plan, and write nothing."),
    flag("--fail-fast", help="Stop at the first failure."),
    flag("--json", help="Print a JSON line for each input."),
    quiet,
)

cmap = option(
    "--cmap", metavar="NAME", help="A matplotlib colour map. [default: grey; inferno over a picture]"
)
tile_size = option(
    "--tile-size",
    type=Read("auto|full|N", grammar.tile_size),
    default="auto",
    help="The longer side of a tile. [default: auto]",
)
drawing = group(
    option(
        "--maps",
        type=Read("3,5-8|top:N", grammar.maps),
        help="Only these maps, from 0; or the N with the largest mean.",
    ),
    option(
        "--scale",
        type=Read("RULE", grammar.scale),
        default="auto",
        help="What is black and white: auto, map, shared, signed, LO:HI, or P% to clip that share at "
        "each end. [default: auto]",
    ),
    option("--columns", type=COUNT, help="Tiles in a row. [default: a square grid]"),
    option(
        "--gap",
        type=Read("PX", grammar.gap),
        default=terms.DEFAULT_GAP,
        help=f"Pixels between tiles. [default: {terms.DEFAULT_GAP}]",
    ),
    cmap,
    tile_size,
    flag("--overlay", help="Draw each map over the input picture, in place."),
    flag("--split", help="Write a file for each map."),
    flag("--figure", help="Draw a labelled figure of every stage."),
)

images = group(batch, loading, drawing)
