import os
import sys
from typing import TYPE_CHECKING, Any, BinaryIO

import click
from click.core import ParameterSource

from convtool import grammar
from convtool.cli import options
from convtool.cli.messages import as_failure
from convtool.errors import ConvtoolError, about
from convtool.terms import FIGURE_FORMATS, FORMAT_OF, Pair

if TYPE_CHECKING:
    from convtool.drawing.explain.steps import Slide


def _from_zero(text: str) -> int:
    return grammar.whole(text, 0)


def _place(text: str) -> tuple[int, ...]:
    if text.count(",") != 1:
        raise ConvtoolError(f"{text!r} is not ROW,COLUMN, such as 1,2")
    return tuple(map(_from_zero, text.split(",")))


@click.command("explain")
@click.argument("path", metavar="INPUT", type=options.PATH)
@options.bank
@options.layer
@options.network
@options.flag("--as-dense", help="Also show each convolution as the sparse matrix that it equals.")
@click.option(
    "--layer",
    metavar="NAME",
    help="The convolution or pool to work out or draw. [default: the first; all, in a .gif]",
)
@click.option(
    "--map",
    "map_number",
    type=options.Read("N", _from_zero),
    default=0,
    help="Which of its maps. [default: 0]",
)
@click.option(
    "--at", type=options.Read("ROW,COLUMN", _place), help="Which value of that map, from 0. [default: 0,0]"
)
@click.option(
    "-o",
    "--output",
    type=options.PATH,
    metavar="FILE",
    help="Draw the window sliding (.gif), or one step (.png, .svg, .pdf). With --as-dense, draw the matrix, "
    "or save it for scipy.sparse.load_npz (.npz).",
)
@options.overwrite
@options.loading
def command(path: str, as_dense: bool, output: str | None, **given: Any) -> None:
    """Print every stage of a small input as numbers, or draw the window sliding over it.

    \b
    Examples:
      convtool explain six.txt -k '1 -1 -1; -1 1 -1; -1 -1 1' --pool 2
      convtool explain six.txt -k sobel-x --padding 1 --stride 2 -o steps.gif
      convtool explain six.txt -k sobel-x --at 1,2 -o step.svg
      convtool explain six.txt -k sobel-x --as-dense
      convtool explain cat.png --gray --resize 8 --net 'conv:2,3 relu pool:2'
    """
    from convtool.batch.inputs import gather
    from convtool.batch.paths import ReadFiles, check_single_output
    from convtool.cli.building import filter_network, loading_of, model_of
    from convtool.drawing.explain.explanation import check_small, explain
    from convtool.drawing.explain.steps import chosen_slides, visits_of
    from convtool.engine.maps import Maps
    from convtool.engine.session import arithmetic
    from convtool.engine.workers import SERIAL
    from convtool.files import loading
    from convtool.files.atomic import atomic_write
    from convtool.files.formats import open_decoder

    described = given["net"] is not None or given["weights"] is not None
    kind = _output_kind(output, as_dense, given["at"])
    _check_options(described, given["frame"])
    model, files = model_of(given) if described else (filter_network(given), given["kernels"])
    how, frame = loading_of(given, model), given["frame"] or 0
    sources = list(gather([path], False, sys.stdin.buffer))
    if len(sources) != 1 or sources[0].scanned:
        raise ConvtoolError(f"{path} is a folder; explain takes one image or matrix")
    with as_failure(), about(path), arithmetic(), open_decoder(sources[0].file) as decoder:
        form = loading.loaded_form(decoder, frame, how)
        check_small(form.shape, [])

        def maps_of(number: int) -> Maps:
            return loading.to_maps(loading.decode(decoder, number), how, SERIAL)

        image = maps_of(frame).to_array()[0]
        if model.volume_nodes and len(volume := loading.volume(decoder, frame)) > 1:
            model = model.for_volume(lambda: map(maps_of, volume))
    stages = model.stages(form)
    check_small(image.shape, stages)
    with arithmetic():
        visits, at = visits_of(image, stages), given["at"] or (0, 0)
        is_asked = any((output, given["layer"], given["map_number"], given["at"]))
        choice = given["layer"], given["map_number"], at, as_dense and output is not None
        slides = chosen_slides(visits, *choice) if is_asked else []
        if output is not None:
            check_single_output(output, given["overwrite"], ReadFiles(sources, files))
            with as_failure(), atomic_write(output, given["overwrite"]) as out:
                _write(out, kind, slides, at, as_dense)
        if kind in ("", "npz"):
            click.echo("\n\n".join(explain(image, visits, as_dense, slides[0] if slides else None, at)))
        else:
            click.echo(os.fsencode(output or ""))


def _output_kind(output: str | None, as_dense: bool, at: Pair | None) -> str:
    if output is None:
        return ""
    extension = os.path.splitext(output)[1].lower()
    kind = FORMAT_OF.get(extension, extension[1:])
    if as_dense and kind not in (*FIGURE_FORMATS, "npz"):
        raise ConvtoolError("with --as-dense, -o draws the matrix as .png, .svg or .pdf, or saves it as .npz")
    if not as_dense and kind not in (*FIGURE_FORMATS, "gif"):
        raise ConvtoolError(
            "-o draws a .gif, .png, .svg or .pdf, or saves the matrix of --as-dense as .npz; "
            "redirect standard output to keep the text"
        )
    if at and kind == "gif":
        raise ConvtoolError("--at picks one step, and a .gif shows them all; draw a .png, .svg or .pdf")
    return kind


def _check_options(described: bool, frame: int | str | None) -> None:
    from convtool.cli import filter, pool

    if frame == "all":
        raise ConvtoolError("explain takes one frame; give its number")
    context = click.get_current_context()
    shared = {each.name for each in pool.command.params} - {"size", "stride", "mode"} | {"seed"}
    for parameter in filter.command.params if described else ():
        if (
            parameter.name not in shared
            and context.get_parameter_source(parameter.name or "") is ParameterSource.COMMANDLINE
        ):
            raise ConvtoolError(
                f"{parameter.opts[-1]} does not go with --net; put it in a layer, as in conv:2,3,mode=same"
            )


def _write(out: BinaryIO, kind: str, slides: "list[Slide]", at: Pair, as_dense: bool) -> None:
    if kind == "npz":
        from scipy import sparse

        from convtool.drawing.explain.as_matrix import as_matrix

        sparse.save_npz(out, as_matrix(slides[0].convolution, slides[0].input_shape))
    elif as_dense:
        from convtool.drawing.explain.matrix_picture import write_matrix

        write_matrix(out, kind, slides[0], at)
    elif kind == "gif":
        from convtool.drawing.explain.animation import write_animation

        write_animation(out, slides)
    else:
        from convtool.drawing.explain.step_picture import write_step

        write_step(out, kind, slides[0], at)
