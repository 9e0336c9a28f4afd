"""The `summary` command, which measures a model without running it."""

import json
import re
from typing import TYPE_CHECKING

import click

from convtool import grammar
from convtool.cli import model_source
from convtool.cli.declaring import Parsed, flag
from convtool.cli.messages import complain
from convtool.cli.model_source import ModelSource, load_model
from convtool.cli.options import LoadingOptions
from convtool.errors import ConvtoolError
from convtool.terms import Shape, dimensions

if TYPE_CHECKING:
    from convtool.layers.stage import Stage
    from convtool.network.model import Model

PICTURE_CHANNELS = (1, 3, 4)


@click.command("summary")
@model_source.network
@model_source.model
@click.option(
    "--input",
    "shape",
    type=Parsed("CxHxW", grammar.shape),
    help="The input's shape. [default: the model's own]",
)
@flag("--json", "as_json", help="Print a JSON list of name, shape, params and operator.")
def command(source: ModelSource, shape: Shape | None, as_json: bool) -> None:
    """Print each layer's shape, parameters and cost.

    The last column is the parameters that a dense layer with the same input and output would need. For a
    trained model, the last line says how a picture is prepared.

    \b
    Examples:
      convtool summary --net 'conv:25,3 relu pool:2 flatten dense:10' --input 1x28x28
      convtool summary --model digits.keras --json
    """
    from convtool.cli.building import loading_for
    from convtool.drawing.summary import preparation_in_words, summary_table

    model = load_model(source, seed=None, size=(shape[1], shape[2]) if shape else None)
    if shape is None:
        if model.size is None:
            raise ConvtoolError("give the input's shape, as in --input 3x224x224")
        shape = (model.channels or 3, *model.size)
    stages = _stages(model, shape)
    if as_json:
        click.echo(json.dumps([_json_row(stage) for stage in stages]))
        return
    click.echo(summary_table(stages, shape), nl=False)
    if source.model is not None:
        click.echo("\n" + preparation_in_words(loading_for(model, LoadingOptions()), shape))


def _stages(model: "Model", shape: Shape) -> "list[Stage]":
    """Describe the stages for this input, and say so if its shape seems to have the channels last."""
    from convtool.channels import PICTURE, Form

    is_channels_last = shape[2] in PICTURE_CHANNELS and min(shape[:2]) > max(PICTURE_CHANNELS)
    hint = f"channels come first; did you mean --input {dimensions((shape[2], *shape[:2]))}?"
    try:
        stages = model.stages(Form(shape, PICTURE))
    except ConvtoolError as error:
        # There is no picture to resize or to make grey here.
        cause = re.sub(r"; [^;]*--(gray|resize).*", "; check --input", str(error))
        raise ConvtoolError(hint if is_channels_last else cause) from error
    if is_channels_last:
        complain(hint)
    return stages


def _json_row(stage: "Stage") -> dict[str, object]:
    row: dict[str, object] = {"name": stage.name, "shape": stage.shape, "params": stage.cost.parameters}
    if stage.operator:
        row["operator"] = stage.operator
    return row
