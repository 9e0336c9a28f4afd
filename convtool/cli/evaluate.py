import json
from typing import TYPE_CHECKING, Any

import click

from convtool.cli import labelled, options
from convtool.cli.help import GroupedHelp
from convtool.cli.messages import as_failure, printable
from convtool.terms import DEFAULT_SEED, FIGURE_FORMATS

if TYPE_CHECKING:
    from convtool.training.evaluation import Evaluation


@click.command("evaluate", cls=GroupedHelp)
@labelled.data
@options.model
@options.network
@options.labels
@click.option(
    "--figure",
    type=options.PATH,
    metavar="FILE",
    help="Draw the confusion matrix and the worst mistakes: .png, .svg or .pdf.",
)
@options.loading
@options.overwrite
@options.jobs
@options.flag("--json", help="Print accuracy, count, classes and confusion as one JSON object.")
def command(**given: Any) -> None:
    """Measure how often a model is right.

    DATA is a folder with a subfolder for each class, or an .npz with x_test and y_test.

    \b
    Examples:
      convtool evaluate digits/ --model digits.safetensors --figure mistakes.png
      convtool evaluate cells.tif --masks labels.png --model tissue.safetensors
    """
    from convtool.cli.building import model_of
    from convtool.engine.session import arithmetic
    from convtool.files.atomic import atomic_write
    from convtool.render.confusion import write_confusion
    from convtool.training.evaluation import evaluate_classes, evaluate_strokes
    from convtool.training.strokes import Strokes

    kind = labelled.figure_format(given["figure"], FIGURE_FORMATS)
    model, files = model_of(given | {"seed": DEFAULT_SEED})
    reading, workers = labelled.begin(given, model)
    data = labelled.open_inputs(given, reading, None)
    labelled.check_outputs([given["figure"]], given["overwrite"], data.inputs, [*files, *given["inputs"]])
    with arithmetic():
        found = (
            evaluate_strokes(model, data, workers)
            if isinstance(data, Strokes)
            else evaluate_classes(model, data, reading, workers)
        )
    title = f"accuracy {found.accuracy:.2%}: {found.confusion.trace():,} of {found.total:,}"
    if given["figure"]:
        with as_failure(), atomic_write(given["figure"], given["overwrite"]) as out:
            write_confusion(out, kind, title, *found)
    if given["json"]:
        facts = {"accuracy": found.accuracy, "count": found.total, "classes": found.classes}
        click.echo(json.dumps(facts | {"confusion": found.confusion.tolist()}))
    else:
        click.echo("\n".join([title, *_by_class(found)]))


def _by_class(found: "Evaluation") -> list[str]:
    rows = [
        (printable(name), row[at], row.sum())
        for at, (name, row) in enumerate(zip(found.classes, found.confusion, strict=True))
        if row.any()
    ]
    width = max(len(name) for name, _, _ in rows)
    return [f"  {name:{width}} {right / count:7.1%} of {count:,}" for name, right, count in rows]
