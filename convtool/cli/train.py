"""The `train` command, which learns a described network from labelled data."""

import json
import math
import os
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

import click

from convtool import grammar
from convtool.cli import labelled, model_source, options
from convtool.cli.declaring import COUNT, PATH, Parsed, flag
from convtool.cli.help import GroupedHelp
from convtool.cli.labelled import DataOptions
from convtool.cli.messages import as_failure, complain, printable, progress_bar
from convtool.cli.model_source import ModelSource
from convtool.cli.options import LoadingOptions
from convtool.errors import ConvtoolError, listing
from convtool.network.table import layers_help
from convtool.terms import FIGURE_FORMATS

if TYPE_CHECKING:
    from convtool.engine.workers import Workers
    from convtool.network.model import Model
    from convtool.training.schedule import Settings
    from convtool.training.trainer import Epoch, Trainer
    from convtool.training.training_job import TrainingJob

DEFAULT_VALIDATION = 0.1
CLASSES_LISTED = 12
ROUNDING_ERROR = 1e-12  # Shares that add up to 1 may miss it by this much.
SMALLEST_SHOWN_SHARE = 0.0005  # Anything less would be printed as 0.0%.


def _share_or_path(text: str) -> float | str:
    is_number = not text.strip("+-.%0123456789")
    return grammar.share(text) if is_number and not os.path.exists(text) else text


@click.command("train", cls=GroupedHelp, epilog=layers_help())
@labelled.data
@model_source.network
@click.option(
    "-o", "--output", type=PATH, required=True, metavar="FILE.safetensors", help="The model to write."
)
@click.option("--epochs", type=COUNT, help="Passes over the data. [default: 5 to 60, by its amount]")
@click.option("--batch-size", type=COUNT, help="Samples in a step. [default: 16 to 128, or 256 pixels]")
@click.option(
    "--learning-rate",
    type=Parsed("X", grammar.positive),
    help="Adam's peak rate. [default: 0.01, and less for batches under 32]",
)
@options.seed
@click.option(
    "--validation",
    type=Parsed("FRACTION|DATA", _share_or_path),
    help=f"What to judge each epoch on. [default: an .npz's test pair, or else {DEFAULT_VALIDATION}]",
)
@click.option(
    "--figure",
    type=PATH,
    metavar="FILE",
    help="Draw the curves and the first filters: .png, .svg, .pdf or .gif.",
)
@options.loading
@options.overwrite
@options.jobs
@flag("--json", "as_json", help="Print a JSON line for each epoch.")
@options.quiet
def command(
    data: DataOptions,
    source: ModelSource,
    output: str,
    epochs: int | None,
    batch_size: int | None,
    learning_rate: float | None,
    seed: int,
    validation: float | str | None,
    figure: str | None,
    loading: LoadingOptions,
    overwrite: bool,
    jobs: int | None,
    as_json: bool,
    quiet: bool,
) -> None:
    """Learn filters, from images in classes or from masks and strokes.

    DATA is a folder with a subfolder for each class, or an .npz with x_train, y_train, x_test and y_test.
    Random layers learn; named and supplied kernels stay fixed. Ctrl-C keeps the best model so far.

    \b
    Examples:
      convtool train digits/ --net 'conv:25,3 relu pool:2 flatten dense:10' -o digits.safetensors
      convtool train cells.tif --masks strokes.png -o tissue.safetensors \\
        --net 'conv:laws,mode=same abs conv:gaussian,6,mode=same conv:16,1 relu conv:3,1'
    """
    from convtool.engine.session import arithmetic
    from convtool.network.text import read_network
    from convtool.training.network_parts import learned_names
    from convtool.training.schedule import Settings

    if source.net is None:
        raise ConvtoolError("describe the network, as in --net 'conv:8,3 relu pool:2 flatten dense:10'")
    if not output.lower().endswith(".safetensors"):
        raise ConvtoolError("-o names the model, which ends in .safetensors")
    figure_format = labelled.figure_format(figure, [*FIGURE_FORMATS, "gif"])
    outputs = [output, figure] if figure else [output]
    settings = Settings(seed, epochs, batch_size, learning_rate)
    with arithmetic():
        model = read_network(source.net, seed, source.weights)
        learned_names(model.network)  # This refuses a network that cannot learn, before any data is read.
        workers = labelled.start_workers(jobs)
        job = _prepare(model, data, validation, loading, settings, workers, outputs, overwrite)
        with _stopping_gently(job.trainer), as_failure():
            _train(job, workers.count, as_json, quiet)
            _write_model(job, output, overwrite)
            if figure:
                _write_figure(job, figure, figure_format, overwrite)
            if not (quiet or as_json):
                for path in outputs:
                    _print(path)


def _prepare(
    model: "Model",
    data: DataOptions,
    validation: float | str | None,
    loading: LoadingOptions,
    settings: "Settings",
    workers: "Workers",
    outputs: Sequence[str],
    overwrite: bool,
) -> "TrainingJob":
    """Open the datasets, check the outputs against all their files, and only then read the samples."""
    from convtool.training.archives import has_test_set
    from convtool.training.classification import classification_job
    from convtool.training.mask_files import MaskedImages
    from convtool.training.segmentation import segmentation_job
    from convtool.training.training_job import TRAINING_ARRAYS

    reading = labelled.reading_for(model, loading).with_arrays(TRAINING_ARRAYS)
    dataset = labelled.open_dataset(data, reading, "train")
    images = list(dataset.inputs)
    also_read = [*model.files, *data.inputs]
    share = validation if isinstance(validation, int | float) else DEFAULT_VALIDATION

    if isinstance(dataset, MaskedImages):
        if isinstance(validation, str):
            raise ConvtoolError(
                "with --masks, --validation is a fraction; `evaluate --masks` judges other images"
            )
        labelled.check_outputs(outputs, overwrite, images, also_read)
        return segmentation_job(model, dataset, data.unmarked, share, settings, workers)

    if validation is None and has_test_set(dataset.path):
        validation = dataset.path
    validation_set = None
    if isinstance(validation, str):
        validation_set = labelled.open_classes(validation, reading)
        images += validation_set.inputs
        also_read.append(validation_set.path)
    labelled.check_outputs(outputs, overwrite, images, also_read)
    held_out = share if validation_set is None else validation_set
    return classification_job(model, dataset, held_out, reading, settings, workers)


@contextmanager
def _stopping_gently(trainer: "Trainer") -> Iterator[None]:
    """Let a signal end the training, and take its usual course only once the model is written."""
    usual_handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    received: list[int] = []

    def stop(number: int, frame: object) -> None:
        trainer.is_stopping = True
        received.append(number)

    for number, handler in usual_handlers.items():
        if handler != signal.SIG_IGN:
            signal.signal(number, stop)
    try:
        yield
    finally:
        for number, handler in usual_handlers.items():
            signal.signal(number, handler)
    if received:
        signal.raise_signal(received[0])


def _train(job: "TrainingJob", worker_count: int, as_json: bool, quiet: bool) -> None:
    """Run the epochs, and report each."""
    trainer, schedule = job.trainer, job.trainer.schedule
    if not (quiet or as_json):
        held_out = len(trainer.validation.items) if trainer.validation else 0
        _print(_classes_line(job))
        _print(f"training on {len(trainer.training.items):,} samples, and validating on {held_out:,}")
        _print(f"batches of {schedule.batch_size}, at a learning rate of up to {schedule.learning_rate:.2g}")
    with progress_bar(total=schedule.steps, unit="step", disable=quiet or not sys.stderr.isatty()) as bar:
        for epoch in trainer.run(worker_count, bar.update):
            bar.clear()
            if as_json:
                _print(json.dumps(epoch._asdict()))
            elif not quiet:
                _print(_epoch_line(epoch, schedule.epochs))


def _classes_line(job: "TrainingJob") -> str:
    """List the classes. Those of masks come with their shares, where a wrong reading of a mask shows."""
    names = list(job.classes)
    if job.masks is None:
        return f"{len(names)} classes: {listing(names, CLASSES_LISTED)}"
    shares = job.masks.shares
    text = ", ".join(f"{name} ({_percent(share)})" for name, share in zip(names, shares, strict=True))
    unmarked = 1 - math.fsum(shares)
    if unmarked > ROUNDING_ERROR:
        text += f"; {_percent(unmarked)} of the pixels are unmarked"
    return f"{len(names)} classes: {text}"


def _percent(share: float) -> str:
    return f"{share:.1%}" if share >= SMALLEST_SHOWN_SHARE else "under 0.1%"


def _epoch_line(epoch: "Epoch", epochs: int) -> str:
    number = str(epoch.epoch).rjust(len(str(epochs)))
    text = f"epoch {number}/{epochs}: loss {epoch.loss:.4f}, accuracy {epoch.accuracy:.1%}"
    if epoch.validation_accuracy is None:
        return text
    return f"{text}; validation loss {epoch.validation_loss:.4f}, accuracy {epoch.validation_accuracy:.1%}"


def _print(text: str) -> None:
    """Print a line. A reader that goes away, as `head` does, must not cost the model."""
    try:
        print(printable(text), flush=True)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _write_model(job: "TrainingJob", path: str, overwrite: bool) -> None:
    from convtool.files.atomic import atomic_write
    from convtool.network.saved import write_model

    with atomic_write(path, overwrite) as out:
        write_model(out, job.model())
    if job.trainer.is_stopping and job.trainer.checkpoint:
        best = job.trainer.checkpoint.epoch.epoch
        complain(f"stopped; {path} holds the best model so far, from epoch {best}")


def _write_figure(job: "TrainingJob", path: str, figure_format: str, overwrite: bool) -> None:
    from convtool.drawing.figures.learning import write_history
    from convtool.files.atomic import atomic_write

    with atomic_write(path, overwrite) as out:
        write_history(out, figure_format, job.history())
