"""The `export` command, which writes a network or a model as an ONNX file."""

import os

import click

from convtool import grammar
from convtool.cli import model_source, options
from convtool.cli.declaring import PATH, Parsed
from convtool.cli.help import GroupedHelp
from convtool.cli.messages import as_failure, complain
from convtool.cli.model_source import ModelSource, load_model
from convtool.cli.options import LoadingOptions
from convtool.errors import ConvtoolError
from convtool.terms import Shape


@click.command("export", cls=GroupedHelp)
@model_source.network
@model_source.model
@click.option("-o", "--output", type=PATH, required=True, metavar="FILE.onnx", help="The file to write.")
@options.overwrite
@click.option("--layer", metavar="NAME", help="End the file at this stage. [default: the last]")
@click.option(
    "--input",
    "shape",
    type=Parsed("CxHxW", grammar.shape),
    help="The input's shape. [default: the model's own, or else 3 channels of any size]",
)
@model_source.labels
@options.seed
@options.preparing
def command(
    source: ModelSource,
    output: str,
    overwrite: bool,
    layer: str | None,
    shape: Shape | None,
    seed: int,
    loading: LoadingOptions,
) -> None:
    """Write a network or a model as one ONNX file.

    The file takes (N,C,H,W) float32 pixels from 0 to 1, and does any normalising itself. It records its size,
    fit and class names, so `run` needs no options for it.

    \b
    Examples:
      convtool export --model digits.safetensors -o digits.onnx
      convtool export --model hf:timm/resnet18.a1_in1k -o resnet.onnx
      convtool export --net 'conv:sobel,mode=same combine:magnitude' --gray -o edges.onnx
    """
    from convtool.cli.building import loading_for
    from convtool.cli.labelled import check_outputs
    from convtool.engine.session import arithmetic
    from convtool.files.atomic import atomic_write
    from convtool.network.export import export

    if not output.lower().endswith(".onnx"):
        raise ConvtoolError("-o names the file, which ends in .onnx")
    if shape is not None:
        loading = _with_shape(loading, shape)
    model = load_model(source, seed, loading.resize)
    check_outputs([output], overwrite, [], model.files)
    stage = model.network.node(layer).name if layer else None
    with arithmetic():
        content, notes = export(model, loading_for(model, loading), shape[0] if shape else None, stage)
    with as_failure(), atomic_write(output, overwrite) as out:
        out.write(content)
    for note in notes:
        complain(f"{output}: {note}")
    click.echo(os.fsencode(output))


def _with_shape(loading: LoadingOptions, shape: Shape) -> LoadingOptions:
    channels, height, width = shape
    if loading.resize not in (None, (height, width)) or (loading.gray and channels != 1):
        raise ConvtoolError("--input gives both the channels and the size; leave out --gray and --resize")
    return loading._replace(resize=(height, width))
