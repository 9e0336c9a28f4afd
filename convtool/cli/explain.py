import sys
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from convtool.cli import options
from convtool.cli.messages import as_failure
from convtool.errors import ConvtoolError, about

if TYPE_CHECKING:
    from convtool.models.model import Stage


@click.command("explain")
@click.argument("path", metavar="INPUT", type=options.PATH)
@options.bank
@options.layer
@options.network
@options.flag("--as-dense", help="Also show each convolution as the sparse matrix that it equals.")
@click.option(
    "-o",
    "--output",
    type=options.PATH,
    metavar="FILE.npz",
    help="Save the first such matrix, for scipy.sparse.load_npz.",
)
@options.overwrite
@options.loading
def command(path: str, as_dense: bool, output: str | None, **given: Any) -> None:
    """Print every stage of a small input as numbers.

    \b
    Examples:
      convtool explain six.txt -k '1 -1 -1; -1 1 -1; -1 -1 1' --pool 2
      convtool explain six.txt -k sobel-x --as-dense
      convtool explain cat.png --gray --resize 8 --net 'conv:2,3 relu pool:2'
    """
    from convtool.batch.inputs import gather
    from convtool.batch.paths import check_single_output, identities
    from convtool.cli.building import filter_network, loading_of, model_of
    from convtool.engine.session import arithmetic
    from convtool.engine.workers import SERIAL
    from convtool.files import loading
    from convtool.files.formats import open_decoder
    from convtool.render.explanation import check_small, explain

    described = given["net"] is not None or given["weights"] is not None
    _check_options(described, as_dense, output, given["frame"])
    model, files = model_of(given) if described else (filter_network(given), given["kernels"])
    how, frame = loading_of(given, model), given["frame"] or 0
    sources = list(gather([path], False, sys.stdin.buffer))
    if len(sources) != 1 or sources[0].scanned:
        raise ConvtoolError(f"{path} is a folder; explain takes one image or matrix")
    with as_failure(), about(path), arithmetic(), open_decoder(sources[0].file) as decoder:
        form = loading.loaded_form(decoder, frame, how)
        check_small(form.shape, [])
        image = loading.to_maps(loading.decode(decoder, frame), how, SERIAL).to_array()[0]
    stages = model.stages(*form)
    check_small(image.shape, stages)
    with arithmetic():
        text = "\n\n".join(explain(image, stages, as_dense))
    if output is not None:
        check_single_output(output, given["overwrite"], identities(sources, files))
        _save_matrix(output, stages, given["overwrite"])
    click.echo(text)


def _check_options(described: bool, as_dense: bool, output: str | None, frame: int | str | None) -> None:
    from convtool.cli import filter, pool

    if output is not None and not (as_dense and output.lower().endswith(".npz")):
        raise ConvtoolError(
            "-o saves the matrix of --as-dense, as .npz; redirect standard output to keep the text"
        )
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


def _save_matrix(path: str, stages: "list[Stage]", overwrite: bool) -> None:
    from scipy import sparse

    from convtool.files.atomic import atomic_write
    from convtool.layers.convolution import Convolution
    from convtool.render.as_matrix import as_matrix

    for stage in stages:
        if isinstance(stage.layer, Convolution):
            with as_failure(), atomic_write(path, overwrite) as out:
                sparse.save_npz(out, as_matrix(stage.layer, stage.input))
            return
    raise ConvtoolError("the network has no convolution to save as a matrix")
