import json
from typing import TYPE_CHECKING, Any

import click

from convtool.cli import labelled, options
from convtool.cli.help import GroupedHelp
from convtool.cli.messages import as_failure, printable
from convtool.errors import listing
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
@options.flag(
    "--json",
    help="Print one JSON object: accuracy, count, classes, confusion; with --masks, iou and mean_iou.",
)
def command(**given: Any) -> None:
    """Measure how often a model is right.

    DATA is a folder with a subfolder for each class, or an .npz with x_test and y_test.

    \b
    Examples:
      convtool evaluate digits/ --model digits.safetensors --figure mistakes.png
      convtool evaluate cells.tif --masks labels.png --model tissue.safetensors
    """
    from convtool.cli.building import model_of
    from convtool.drawing.figures.confusion import write_confusion
    from convtool.engine.session import arithmetic
    from convtool.files.atomic import atomic_write
    from convtool.training.evaluation import evaluate_classes
    from convtool.training.mask_files import MaskedImages
    from convtool.training.pixel_evaluation import evaluate_pixels

    kind = labelled.figure_format(given["figure"], FIGURE_FORMATS)
    model, files = model_of(given | {"seed": DEFAULT_SEED})
    reading, workers = labelled.begin(given, model)
    data = labelled.open_inputs(given, reading, None)
    labelled.check_outputs([given["figure"]], given["overwrite"], data.inputs, [*files, *given["inputs"]])
    with arithmetic():
        found = (
            evaluate_pixels(model, data, given["unmarked"], workers)
            if isinstance(data, MaskedImages)
            else evaluate_classes(model, data, reading, workers)
        )
    title = f"accuracy {found.accuracy:.2%}: {found.confusion.trace():,} of {found.total:,}"
    has_masks = isinstance(data, MaskedImages)
    if has_masks:
        title += f"; mean IoU {found.mean_iou:.3f}"
    if given["figure"]:
        with as_failure(), atomic_write(given["figure"], given["overwrite"]) as out:
            write_confusion(out, kind, title, *found)
    if given["json"]:
        facts = {"accuracy": found.accuracy, "count": found.total, "classes": found.classes}
        overlaps = {"iou": found.iou, "mean_iou": found.mean_iou} if has_masks else {}
        click.echo(json.dumps(facts | {"confusion": found.confusion.tolist()} | overlaps))
    else:
        click.echo("\n".join([title, *_by_class(found, has_masks)]))


def _by_class(found: "Evaluation", with_iou: bool) -> list[str]:
    """Give each class a line, since the overall accuracy hides a rare class that is never found."""
    rows, absent = [], []
    for at, (name, iou) in enumerate(zip(map(printable, found.classes), found.iou, strict=True)):
        right, count = found.confusion[at, at], found.confusion[at].sum()
        if count:
            rows.append((name, f"{right / count:7.1%} of {count:,}", iou))
        elif with_iou and iou is not None:
            rows.append((name, " not in the masks", iou))
        else:
            absent.append(name)
    names, results = (max(len(str(row[column])) for row in rows) for column in (0, 1))
    if not with_iou:
        return [f"  {name:{names}} {result}" for name, result, _ in rows]
    lines = [f"  {name:{names}} {result:{results}}  IoU {iou:.3f}" for name, result, iou in rows]
    if absent:
        lines.append(f"  neither marked nor found, so not judged: {listing(absent)}")
    return lines
