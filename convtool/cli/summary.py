import re
from typing import Any

import click

from convtool import grammar
from convtool.cli import options
from convtool.cli.messages import complain
from convtool.errors import ConvtoolError
from convtool.terms import Shape, dimensions


@click.command("summary")
@options.network
@options.model
@click.option(
    "--input",
    "shape",
    type=options.Read("CxHxW", grammar.shape),
    help="The input's shape. [default: the model's own]",
)
@options.flag("--json", "as_json", help="Print a JSON list of name, shape, params and operator.")
def command(shape: Shape | None, as_json: bool, **given: Any) -> None:
    """Print each layer's shape, parameters and cost.

    The last column is the parameters that a dense layer with the same input and output would need. For a
    trained model, the last line says how a picture is prepared.

    \b
    Examples:
      convtool summary --net 'conv:25,3 relu pool:2 flatten dense:10' --input 1x28x28
      convtool summary --model digits.keras --json
    """
    import json

    from convtool.channels import PICTURE, Form
    from convtool.cli.building import loading_of, model_of
    from convtool.drawing.summary import feeding, summary_table

    model, _ = model_of(given | {"seed": None, "resize": shape and shape[1:]})
    if shape is None:
        if model.size is None:
            raise ConvtoolError("give the input's shape, as in --input 3x224x224")
        shape = (model.channels or 3, *model.size)
    is_channels_last = shape[2] in (1, 3, 4) and min(shape[:2]) > 4
    hint = f"channels come first; did you mean --input {dimensions((shape[2], *shape[:2]))}?"
    try:
        stages = model.stages(Form(shape, PICTURE))
    except ConvtoolError as error:
        # There is no picture to resize or to make grey here.
        cause = re.sub(r"; [^;]*--(gray|resize).*", "; check --input", str(error))
        raise ConvtoolError(hint if is_channels_last else cause) from error
    if is_channels_last:
        complain(hint)
    if as_json:
        rows = [
            {"name": each.name, "shape": each.shape, "params": each.cost.parameters}
            | ({"operator": each.operator} if each.operator else {})
            for each in stages
        ]
        click.echo(json.dumps(rows))
    else:
        click.echo(summary_table(stages, shape), nl=False)
        if given["model"] is not None:
            click.echo("\n" + feeding(loading_of(given, model), shape))
