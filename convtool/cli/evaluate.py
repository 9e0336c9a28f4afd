"""The `evaluate` command, which judges a model on labelled data."""

import json
from typing import TYPE_CHECKING

import click

from convtool.cli import labelled, model_source, options
from convtool.cli.declaring import PATH, flag
from convtool.cli.help import GroupedHelp
from convtool.cli.labelled import DataOptions
from convtool.cli.messages import as_failure, printable
from convtool.cli.model_source import ModelSource, load_model
from convtool.cli.options import LoadingOptions
from convtool.errors import listing
from convtool.terms import DEFAULT_SEED, FIGURE_FORMATS

if TYPE_CHECKING:
    from convtool.training.evaluation import Evaluation


@click.command("evaluate", cls=GroupedHelp)
@labelled.data
@model_source.model
@model_source.network
@model_source.labels
@click.option(
    "--figure",
    type=PATH,
    metavar="FILE",
    help="Draw the confusion matrix and the worst mistakes: .png, .svg or .pdf.",
)
@options.loading
@options.overwrite
@options.jobs
@flag(
    "--json",
    "as_json",
    help="Print one JSON object: accuracy, count, classes, confusion; with --masks, iou and mean_iou.",
)
def command(
    data: DataOptions,
    source: ModelSource,
    figure: str | None,
    loading: LoadingOptions,
    overwrite: bool,
    jobs: int | None,
    as_json: bool,
) -> None:
    """Measure how often a model is right.

    DATA is a folder with a subfolder for each class, or an .npz with x_test and y_test.

    \b
    Examples:
      convtool evaluate digits/ --model digits.safetensors --figure mistakes.png
      convtool evaluate cells.tif --masks labels.png --model tissue.safetensors
    """
    from convtool.drawing.figures.confusion import write_confusion
    from convtool.engine.session import arithmetic
    from convtool.files.atomic import atomic_write
    from convtool.training.evaluation import evaluate_classes
    from convtool.training.mask_files import MaskedImages
    from convtool.training.pixel_evaluation import evaluate_pixels

    figure_format = labelled.figure_format(figure, FIGURE_FORMATS)
    model = load_model(source, DEFAULT_SEED, loading.resize)
    workers = labelled.start_workers(jobs)
    reading = labelled.reading_for(model, loading)
    dataset = labelled.open_dataset(data, reading)
    labelled.check_outputs([figure], overwrite, dataset.inputs, [*model.files, *data.inputs])
    with arithmetic():
        if isinstance(dataset, MaskedImages):
            evaluation = evaluate_pixels(model, dataset, data.unmarked, workers)
        else:
            evaluation = evaluate_classes(model, dataset, reading, workers)

    with_iou = isinstance(dataset, MaskedImages)
    title = f"accuracy {evaluation.accuracy:.2%}: {evaluation.confusion.trace():,} of {evaluation.total:,}"
    if with_iou:
        title += f"; mean IoU {evaluation.mean_iou:.3f}"
    if figure:
        with as_failure(), atomic_write(figure, overwrite) as out:
            write_confusion(out, figure_format, title, *evaluation)
    if as_json:
        click.echo(json.dumps(_json_record(evaluation, with_iou)))
    else:
        click.echo("\n".join([title, *_class_lines(evaluation, with_iou)]))


def _json_record(evaluation: "Evaluation", with_iou: bool) -> dict[str, object]:
    record: dict[str, object] = {
        "accuracy": evaluation.accuracy,
        "count": evaluation.total,
        "classes": evaluation.classes,
        "confusion": evaluation.confusion.tolist(),
    }
    if with_iou:
        record |= {"iou": evaluation.iou, "mean_iou": evaluation.mean_iou}
    return record


def _class_lines(evaluation: "Evaluation", with_iou: bool) -> list[str]:
    """Give each class a line, since the overall accuracy hides a rare class that is never found."""
    rows = []
    absent = []
    names = map(printable, evaluation.classes)
    for index, (name, iou) in enumerate(zip(names, evaluation.iou, strict=True)):
        answers = evaluation.confusion[index]
        if count := answers.sum():
            rows.append((name, f"{answers[index] / count:7.1%} of {count:,}", iou))
        elif with_iou and iou is not None:
            rows.append((name, " not in the masks", iou))
        else:
            absent.append(name)
    name_width = max(len(name) for name, _, _ in rows)
    if not with_iou:
        return [f"  {name:{name_width}} {recall}" for name, recall, _ in rows]
    recall_width = max(len(recall) for _, recall, _ in rows)
    lines = [f"  {name:{name_width}} {recall:{recall_width}}  IoU {iou:.3f}" for name, recall, iou in rows]
    if absent:
        lines.append(f"  neither marked nor found, so not judged: {listing(absent)}")
    return lines
