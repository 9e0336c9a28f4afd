"""The options that commands share, each declared once.

A group of options is a decorator and a record. For example, a command under `@options.batch` has the
parameter `batch: BatchOptions`. In a record, None stands for an option that was not given.
"""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import click
from click import option

from convtool import grammar, limits, terms
from convtool.cli.declaring import COUNT, LEVEL, PATH, SIZE, WINDOW, Parsed, flag, gathered, stacked
from convtool.files.nodata_text import typed_nodata
from convtool.network.table import LAYERS
from convtool.terms import MapChoice, Normalization, Pair, ScaleRule

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

MAX_JOBS = 1024

# Each of these options reaches a command as a parameter of its own, unless a group takes it in.

seed = option(
    "--seed",
    type=Parsed("S", grammar.seed),
    default=terms.DEFAULT_SEED,
    help=f"Seed of the random weights. [default: {terms.DEFAULT_SEED}]",
)
overwrite = flag("-f", "--overwrite", help="Replace outputs that exist.")
quiet = flag("-q", "--quiet", help="Print only errors.")
per_page = flag("--per-page", help="Give each slice of a Z stack its own mean or Otsu level.")
jobs = option(
    "-j",
    "--jobs",
    type=Parsed("N", lambda text: grammar.whole(text, 1, MAX_JOBS)),
    help="Workers. [default: the usable cores]",
)


def complete_kernel(ctx: click.Context, param: click.Parameter, start: str) -> "list[CompletionItem]":
    """Offer the shell the named kernels that start so, or else the names of files."""
    from click.shell_completion import CompletionItem

    from convtool.banks.catalogue import CATALOGUE

    names = [
        CompletionItem(name, help=entry.about) for name, entry in CATALOGUE.items() if name.startswith(start)
    ]
    return names or [CompletionItem(start, type="file")]


class BankOptions(NamedTuple):
    """Which filters a convolution has, and the activation that follows it."""

    filters: int | None = None
    size: Pair | None = None
    kernels: tuple[str, ...] = ()
    key: str | None = None
    bias: float | None = None
    unit_sum: bool = False
    activation: str | None = None
    correlate: bool = False


_in_bank = partial(gathered, "bank", BankOptions)
supplied_bank = _in_bank(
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
    option("--bias", type=Parsed("X", grammar.bias), help="Set every filter's bias."),
    flag("--unit-sum", help="Divide each kernel by its sum."),
    option(
        "--activation",
        type=click.Choice(terms.ACTIVATIONS),
        help="[default: sigmoid for a random bank, none for supplied kernels]",
    ),
    flag("--correlate", help="Slide kernels as written, as PyTorch and Keras do."),
)
bank_and_seed = stacked(
    _in_bank(
        option("--filters", type=COUNT, help=f"Number of random filters. [default: {terms.DEFAULT_FILTERS}]")
    ),
    seed,
    supplied_bank,
)


class SlidingOptions(NamedTuple):
    """How a convolution's kernels move over the input."""

    per_channel: bool = False
    mode: str | None = None
    stride: Pair | None = None
    dilation: Pair | None = None
    padding: Pair | None = None
    border: str | None = None


_in_sliding = partial(gathered, "sliding", SlidingOptions)
per_channel = _in_sliding(
    flag("--per-channel", help="Filter each channel alone, so that a photo stays in colour.")
)
sliding = _in_sliding(
    option(
        "--mode",
        type=click.Choice(terms.MODES),
        help="How far the kernel may hang over the edge. [default: valid; same for apply]",
    ),
    option("--stride", type=SIZE, help="Step between windows. [default: 1]"),
    option("--dilation", type=SIZE, help="Step between a kernel's taps. [default: 1]"),
    option(
        "--padding", type=Parsed("N|HxW", grammar.padding), help="Pixels on each side, in place of a mode."
    ),
    option(
        "--border",
        type=click.Choice(terms.BORDERS),
        help="What lies past the edge. [default: zero; edge for apply]",
    ),
)


class LaterLayerOptions(NamedTuple):
    """The layers that follow a convolution and its activation."""

    combine: Mapping[str, object] | None = None
    """The arguments of a `combine` layer, which the table of layers has read and checked."""
    threshold: float | str | None = None
    binary: bool = False
    per_page: bool = False
    pool: Pair | str | None = None


later_layers = gathered(
    "later_layers",
    LaterLayerOptions,
    option(
        "--combine",
        type=Parsed(
            "M[,every=N]", lambda text: grammar.read_arguments(text.split(","), LAYERS["combine"].keys)
        ),
        help=f"Reduce the maps, or each run of N, to one: {', '.join(terms.COMBINE_METHODS)}.",
    ),
    option("--threshold", type=LEVEL, help="Then zero the values below this level."),
    flag("--binary", help="Set the values that the threshold keeps to 1."),
    per_page,
    option("--pool", type=WINDOW, help="Then max-pool."),
)


class LoadingOptions(NamedTuple):
    """Which frames of a file are read, and how each is prepared for the first layer."""

    divide_by: float | None = None
    nodata: float | str | None = None
    frame: int | str | None = None
    max_megapixels: float | None = None
    gray: bool = False
    alpha: str | None = None
    invert: bool = False
    resize: Pair | None = None
    fit: str | None = None
    resample: str | None = None
    bgr: bool = False
    normalize: Normalization | None = None


_in_loading = partial(gathered, "loading", LoadingOptions)
_gray = flag("--gray", help="Load one luma channel.")
_alpha = option(
    "--alpha", type=click.Choice(terms.ALPHA_RULES), help="What becomes of transparency. [default: white]"
)
_invert_to_normalize = stacked(
    flag("--invert", help="Swap black and white."),
    option("--resize", type=SIZE, help="Bring to this size first."),
    option("--fit", type=click.Choice(terms.FITS), help="How to reach that size. [default: stretch]"),
    option("--resample", type=click.Choice(terms.RESAMPLINGS), help="[default: bilinear]"),
    flag("--bgr", help="Put the channels in blue, green, red order."),
    option(
        "--normalize",
        type=Parsed("imagenet|MEAN,STD", grammar.normalization),
        help="Subtract a mean, then divide by a deviation.",
    ),
)
_divide_by = option(
    "--divide-by",
    type=Parsed("N", grammar.positive),
    help="Divide stored samples by N. [default: a picture's white; a measurement keeps its units]",
)
reading = _in_loading(
    _divide_by,
    option(
        "--nodata",
        type=Parsed("X|none", typed_nodata),
        help="The stored value of missing pixels, which become NaN. [default: a TIFF's own]",
    ),
    option(
        "--frame",
        type=Parsed("N|all", grammar.frame),
        help="Which frame, from 0. [default: all of a stack, the first of an animation]",
    ),
    option(
        "--max-megapixels",
        type=Parsed("N", grammar.positive),
        default=limits.MEGAPIXELS,
        help=f"Refuse larger images. [default: {limits.MEGAPIXELS}]",
    ),
)
"""The part of `loading` that concerns the file, and leaves the picture as it is."""
preparing = _in_loading(_divide_by, _gray, _invert_to_normalize)
"""The part of `loading` that an exported model records."""
loading = stacked(reading, _in_loading(_gray, _alpha, _invert_to_normalize))


class BatchOptions(NamedTuple):
    """The inputs of a run, where its outputs go, where it runs, and what it prints."""

    inputs: tuple[str, ...] = ()
    recursive: bool = False
    files_from: str | None = None
    null: bool = False
    output: str | None = None
    format: str | None = None
    quality: int | None = None
    overwrite: bool = False
    skip_existing: bool = False
    jobs: int | None = None
    cluster: str | None = None
    dry_run: bool = False
    fail_fast: bool = False
    json: bool = False
    quiet: bool = False


batch = gathered(
    "batch",
    BatchOptions,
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
        type=Parsed("FORMAT", grammar.output_format),
        help=f"{', '.join(terms.FORMATS)}. [default: by the extension of -o]",
    ),
    option(
        "--quality",
        type=Parsed("1-100", lambda text: grammar.whole(text, 1, 100)),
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


class DrawingOptions(NamedTuple):
    """Which maps are written, and how they are drawn."""

    maps: MapChoice | None = None
    scale: ScaleRule = "auto"
    columns: int | None = None
    gap: int = terms.DEFAULT_GAP
    cmap: str | None = None
    tile_size: str | int = "auto"
    overlay: bool = False
    split: bool = False
    figure: bool = False


_in_drawing = partial(gathered, "drawing", DrawingOptions)
tile_drawing = _in_drawing(
    option("--cmap", metavar="NAME", help="A matplotlib colour map. [default: grey; inferno over a picture]"),
    option(
        "--tile-size",
        type=Parsed("auto|full|N", grammar.tile_size),
        default="auto",
        help="The longer side of a tile. [default: auto]",
    ),
)
"""The part of `drawing` that applies to a single map."""
drawing = stacked(
    _in_drawing(
        option(
            "--maps",
            type=Parsed("3,5-8|top:N", grammar.maps),
            help="Only these maps, from 0; or the N with the largest mean.",
        ),
        option(
            "--scale",
            type=Parsed("RULE", grammar.scale),
            default="auto",
            help="What is black and white: auto, map, shared, signed, LO:HI, or P% to clip that share at "
            "each end. [default: auto]",
        ),
        option("--columns", type=COUNT, help="Tiles in a row. [default: a square grid]"),
        option(
            "--gap",
            type=Parsed("PX", grammar.gap),
            default=terms.DEFAULT_GAP,
            help=f"Pixels between tiles. [default: {terms.DEFAULT_GAP}]",
        ),
    ),
    tile_drawing,
    _in_drawing(
        flag("--overlay", help="Draw each map over the input picture, in place."),
        flag("--split", help="Write a file for each map."),
        flag("--figure", help="Draw a labelled figure of every stage."),
    ),
)
