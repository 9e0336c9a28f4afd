"""The `explain` command, which works a small input through the layers step by step."""

import os
import sys
from typing import TYPE_CHECKING, BinaryIO

import click

from convtool import grammar
from convtool.cli import model_source, options
from convtool.cli.declaring import PATH, Parsed, first_typed, flag
from convtool.cli.messages import as_failure
from convtool.cli.model_source import ModelSource, load_model
from convtool.cli.options import BankOptions, LaterLayerOptions, LoadingOptions, SlidingOptions
from convtool.errors import ConvtoolError, about
from convtool.terms import FIGURE_FORMATS, FORMAT_OF, Pair

if TYPE_CHECKING:
    import numpy as np

    from convtool.batch.inputs import Input
    from convtool.drawing.explain.steps import ExplainedMap
    from convtool.layers.stage import Stage
    from convtool.network.model import Model

NOT_WITH_NET = (*BankOptions._fields, *SlidingOptions._fields, *LaterLayerOptions._fields)


def _read_index(text: str) -> int:
    return grammar.whole(text, 0)


def _read_position(text: str) -> Pair:
    if text.count(",") != 1:
        raise ConvtoolError(f"{text!r} is not ROW,COLUMN, such as 1,2")
    row, column = text.split(",")
    return _read_index(row), _read_index(column)


@click.command("explain")
@click.argument("path", metavar="INPUT", type=PATH)
@options.bank_and_seed
@options.per_channel
@options.sliding
@options.later_layers
@model_source.network
@flag("--as-dense", help="Also show each convolution as the sparse matrix that it equals.")
@click.option(
    "--layer",
    metavar="NAME",
    help="The convolution or pool to work out or draw. [default: the first; all, in a .gif]",
)
@click.option(
    "--map", "map_index", type=Parsed("N", _read_index), default=0, help="Which of its maps. [default: 0]"
)
@click.option(
    "--at",
    "position",
    type=Parsed("ROW,COLUMN", _read_position),
    help="Which value of that map, from 0. [default: 0,0]",
)
@click.option(
    "-o",
    "--output",
    type=PATH,
    metavar="FILE",
    help="Draw the window sliding (.gif), or one step (.png, .svg, .pdf). With --as-dense, draw the matrix, "
    "or save it for scipy.sparse.load_npz (.npz).",
)
@options.overwrite
@options.loading
def command(
    path: str,
    bank: BankOptions,
    seed: int,
    sliding: SlidingOptions,
    later_layers: LaterLayerOptions,
    source: ModelSource,
    as_dense: bool,
    layer: str | None,
    map_index: int,
    position: Pair | None,
    output: str | None,
    overwrite: bool,
    loading: LoadingOptions,
) -> None:
    """Print every stage of a small input as numbers, or draw the window sliding over it.

    \b
    Examples:
      convtool explain six.txt -k '1 -1 -1; -1 1 -1; -1 -1 1' --pool 2
      convtool explain six.txt -k sobel-x --padding 1 --stride 2 -o steps.gif
      convtool explain six.txt -k sobel-x --at 1,2 -o step.svg
      convtool explain six.txt -k sobel-x --as-dense
      convtool explain cat.png --gray --resize 8 --net 'conv:2,3 relu pool:2'
    """
    from convtool.batch.paths import ReadFiles, check_single_output
    from convtool.cli.building import convolution_model
    from convtool.drawing.explain.explanation import explain
    from convtool.drawing.explain.steps import compute_stages, maps_to_explain
    from convtool.engine.session import arithmetic
    from convtool.files.atomic import atomic_write

    output_format = "" if output is None else _output_format(output, as_dense, position)
    if isinstance(loading.frame, str):
        raise ConvtoolError("explain takes one frame; give its number")
    if source.net is None and source.weights is None:
        model = convolution_model(bank, sliding, later_layers, seed)
    elif misplaced := first_typed(NOT_WITH_NET):
        raise ConvtoolError(
            f"{misplaced} does not go with --net; put it in a layer, as in conv:2,3,mode=same"
        )
    else:
        model = load_model(source, seed, loading.resize)
    image_file = _one_input(path)
    image, stages = _read_with_stages(image_file, loading.frame or 0, model, loading)

    is_step_chosen = any((output, layer, map_index, position))
    position = position or (0, 0)
    with arithmetic():
        computed = compute_stages(image, stages)
        explained_maps = []
        if is_step_chosen:
            only_convolutions = as_dense and output is not None
            explained_maps = maps_to_explain(computed, layer, map_index, position, only_convolutions)
        if output is not None:
            check_single_output(output, overwrite, ReadFiles([image_file], model.files))
            with as_failure(), atomic_write(output, overwrite) as out:
                _write(out, output_format, explained_maps, position, as_dense)
        if output is None or output_format == "npz":
            chosen_step = explained_maps[0] if explained_maps else None
            click.echo("\n\n".join(explain(image, computed, as_dense, chosen_step, position)))
        else:
            click.echo(os.fsencode(output))


def _output_format(output: str, as_dense: bool, position: Pair | None) -> str:
    """Return the format of `-o` by its extension, and check it against the other options."""
    extension = os.path.splitext(output)[1].lower()
    name = FORMAT_OF.get(extension, extension.removeprefix("."))
    if as_dense and name not in (*FIGURE_FORMATS, "npz"):
        raise ConvtoolError("with --as-dense, -o draws the matrix as .png, .svg or .pdf, or saves it as .npz")
    if not as_dense and name not in (*FIGURE_FORMATS, "gif"):
        raise ConvtoolError(
            "-o draws a .gif, .png, .svg or .pdf, or saves the matrix of --as-dense as .npz; "
            "redirect standard output to keep the text"
        )
    if position and name == "gif":
        raise ConvtoolError("--at picks one step, and a .gif shows them all; draw a .png, .svg or .pdf")
    return name


def _one_input(path: str) -> "Input":
    from convtool.batch.inputs import gather

    inputs = list(gather([path], False, sys.stdin.buffer))
    if len(inputs) != 1 or inputs[0].is_scanned:
        raise ConvtoolError(f"{path} is a folder; explain takes one image or matrix")
    return inputs[0]


def _read_with_stages(
    source: "Input", frame: int, model: "Model", loading_options: LoadingOptions
) -> "tuple[np.ndarray, list[Stage]]":
    """Return a frame as a (C, H, W) array, and the model's stages for it. Refuse either if it is large."""
    from convtool.cli.building import loading_for
    from convtool.drawing.explain.explanation import check_small
    from convtool.engine.maps import Maps
    from convtool.engine.session import arithmetic
    from convtool.engine.workers import SERIAL
    from convtool.files.formats import open_decoder
    from convtool.files.loading import decode, loaded_form, to_maps, volume

    loading = loading_for(model, loading_options)
    with as_failure(), about(source.file.path), arithmetic(), open_decoder(source.file) as decoder:
        form = loaded_form(decoder, frame, loading)
        check_small(form.shape, [])

        def maps_of(number: int) -> Maps:
            return to_maps(decode(decoder, number), loading, SERIAL)

        image = maps_of(frame).to_array()[0]
        if model.volume_nodes and len(slices := volume(decoder, frame)) > 1:
            model = model.for_volume(lambda: map(maps_of, slices))
    stages = model.stages(form)
    check_small(image.shape, stages)
    return image, stages


def _write(
    out: BinaryIO, output_format: str, explained_maps: "list[ExplainedMap]", position: Pair, as_dense: bool
) -> None:
    if output_format == "npz":
        from scipy import sparse

        from convtool.drawing.explain.as_matrix import as_matrix

        sparse.save_npz(out, as_matrix(explained_maps[0].convolution, explained_maps[0].input_shape))
    elif as_dense:
        from convtool.drawing.explain.matrix_picture import write_matrix

        write_matrix(out, output_format, explained_maps[0], position)
    elif output_format == "gif":
        from convtool.drawing.explain.animation import write_animation

        write_animation(out, explained_maps)
    else:
        from convtool.drawing.explain.step_picture import write_step

        write_step(out, output_format, explained_maps[0], position)
