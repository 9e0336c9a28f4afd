import os
from typing import Any

import click

from convtool import grammar
from convtool.cli import options
from convtool.cli.messages import as_failure


@click.command("export")
@options.network
@options.model
@options.seed
@options.labels
@click.option("--layer")
@click.option("--input", "shape", type=options.Read("CxHxW", grammar.shape))
@click.option("-o", "--output", required=True)
@options.overwrite
@options.loading
def command(**given: Any) -> None:
    """Export."""
    from convtool.cli.building import loading_of, model_of
    from convtool.engine.session import arithmetic
    from convtool.files.atomic import atomic_write
    from convtool.network.export import export

    if given["shape"]:
        given["resize"] = given["shape"][1:]
    model, _ = model_of(given)
    with arithmetic():
        content = export(
            model, loading_of(given, model), given["shape"] and given["shape"][0], given["layer"]
        )
    with as_failure(), atomic_write(given["output"], given["overwrite"]) as out:
        out.write(content)
    click.echo(os.fsencode(given["output"]))
