import json
import math
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import click

from convtool import grammar
from convtool.cli import labelled, options
from convtool.cli.help import GroupedHelp
from convtool.cli.messages import as_failure, complain, printable, progress_bar
from convtool.cli.options import Options
from convtool.errors import ConvtoolError, listing
from convtool.network.table import layers_help
from convtool.terms import FIGURE_FORMATS

if TYPE_CHECKING:
    from convtool.training.trainer import Epoch, Trainer
    from convtool.training.training_job import TrainingJob

USUAL_VALIDATION = 0.1


def _share_or_path(text: str) -> float | str:
    return text if os.path.exists(text) or text.strip("+-.%0123456789") else grammar.share(text)


@click.command("train", cls=GroupedHelp, epilog=layers_help())
@labelled.data
@options.network
@click.option(
    "-o", "--output", type=options.PATH, required=True, metavar="FILE.safetensors", help="The model to write."
)
@click.option("--epochs", type=options.COUNT, help="Passes over the data. [default: 5 to 60, by its amount]")
@click.option(
    "--batch-size", type=options.COUNT, help="Samples in a step. [default: 16 to 128, or 256 pixels]"
)
@click.option(
    "--learning-rate",
    type=options.Read("X", grammar.positive),
    help="Adam's peak rate. [default: 0.01, and less for batches under 32]",
)
@options.seed
@click.option(
    "--validation",
    type=options.Read("FRACTION|DATA", _share_or_path),
    help=f"What to judge each epoch on. [default: an .npz's test pair, or else {USUAL_VALIDATION}]",
)
@click.option(
    "--figure",
    type=options.PATH,
    metavar="FILE",
    help="Draw the curves and the first filters: .png, .svg, .pdf or .gif.",
)
@options.loading
@options.overwrite
@options.jobs
@options.flag("--json", help="Print a JSON line for each epoch.")
@options.quiet
def command(**given: Any) -> None:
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

    if given["net"] is None:
        raise ConvtoolError("describe the network, as in --net 'conv:8,3 relu pool:2 flatten dense:10'")
    if not given["output"].lower().endswith(".safetensors"):
        raise ConvtoolError("-o names the model, which ends in .safetensors")
    kind = labelled.figure_format(given["figure"], [*FIGURE_FORMATS, "gif"])
    with arithmetic():
        job = _prepare(given)
        with _stopping_gently(job.trainer), as_failure():
            _follow(job, given)
            _write(job, given, kind)


def _prepare(given: Options) -> "TrainingJob":
    from convtool.network.text import read_network
    from convtool.training.archives import has_test_pair
    from convtool.training.classification import classification_job
    from convtool.training.mask_files import MaskedImages
    from convtool.training.network_parts import learned_names
    from convtool.training.schedule import Settings
    from convtool.training.segmentation import segmentation_job
    from convtool.training.training_job import TRAINING_ARRAYS

    model = read_network(given["net"], given["seed"], given["weights"])
    learned_names(model.network)
    reading, workers = labelled.begin(given, model)
    reading = reading.with_arrays(TRAINING_ARRAYS)
    data, validation = labelled.open_inputs(given, reading, "train"), given["validation"]
    inputs, files = list(data.inputs), [*model.files, *given["inputs"], *filter(None, [given["weights"]])]
    if isinstance(data, MaskedImages):
        if isinstance(validation, str):
            raise ConvtoolError(
                "with --masks, --validation is a fraction; `evaluate --masks` judges other images"
            )
    elif isinstance(validation, str) or (validation is None and has_test_pair(data.path)):
        validation = labelled.open_data(validation or data.path, reading)
        inputs, files = [*inputs, *validation.inputs], [*files, validation.path]
    validation = USUAL_VALIDATION if validation is None else validation
    labelled.check_outputs([given["output"], given["figure"]], given["overwrite"], inputs, files)
    settings = Settings(*(given[key] for key in Settings._fields))
    if isinstance(data, MaskedImages):
        return segmentation_job(model, data, given["unmarked"], validation, settings, workers)
    return classification_job(model, data, validation, reading, settings, workers)


@contextmanager
def _stopping_gently(training: "Trainer") -> Iterator[None]:
    """The first signal ends the training, and takes its usual course once the model is written."""
    usual = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    received: list[int] = []

    def stop(number: int, frame: object) -> None:
        training.is_stopping = True
        received.append(number)

    for number in (number for number, handler in usual.items() if handler != signal.SIG_IGN):
        signal.signal(number, stop)
    try:
        yield
    finally:
        for number, handler in usual.items():
            signal.signal(number, handler)
    if received:
        signal.raise_signal(received[0])


def _follow(job: "TrainingJob", given: Options) -> None:
    from convtool.cores import usable_cores

    training, schedule, is_told = job.trainer, job.trainer.schedule, not (given["quiet"] or given["json"])
    if is_told:
        held = len(training.validation.items) if training.validation else 0
        _say(_classes(job))
        _say(f"training on {len(training.training.items):,} samples, and validating on {held:,}")
        _say(f"batches of {schedule.batch_size}, at a learning rate of up to {schedule.learning_rate:.2g}")
    steps, is_hidden = schedule.steps, given["quiet"] or not sys.stderr.isatty()
    with progress_bar(total=steps, unit="step", disable=is_hidden) as bar:
        for epoch in training.run(given["jobs"] or usable_cores(), bar.update):
            bar.clear()
            if given["json"]:
                _say(json.dumps(epoch._asdict()))
            elif is_told:
                _say(_described(epoch, schedule.epochs))


def _classes(job: "TrainingJob") -> str:
    """List the classes. Those of masks come with their shares, where a wrong reading of a mask shows."""
    names = list(job.classes)
    if job.masks is None:
        return f"{len(names)} classes: {listing(names, 12)}"
    shares = job.masks.shares
    text = ", ".join(f"{name} ({_percent(share)})" for name, share in zip(names, shares, strict=True))
    rest = 1 - math.fsum(shares)
    return f"{len(names)} classes: {text}" + f"; {_percent(rest)} of the pixels are unmarked" * (rest > 1e-12)


def _percent(share: float) -> str:
    return f"{share:.1%}" if share >= 0.0005 else "under 0.1%"


def _described(epoch: "Epoch", epochs: int) -> str:
    number = str(epoch.epoch).rjust(len(str(epochs)))
    text = f"epoch {number}/{epochs}: loss {epoch.loss:.4f}, accuracy {epoch.accuracy:.1%}"
    if epoch.validation_accuracy is None:
        return text
    return f"{text}; validation loss {epoch.validation_loss:.4f}, accuracy {epoch.validation_accuracy:.1%}"


def _say(text: str) -> None:
    """A reader that goes away, as `head` does, must not cost the model."""
    try:
        print(printable(text), flush=True)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _write(job: "TrainingJob", given: Options, kind: str) -> None:
    from convtool.drawing.figures.learning import write_history
    from convtool.files.atomic import atomic_write
    from convtool.network.saved import write_model

    with atomic_write(given["output"], given["overwrite"]) as out:
        write_model(out, job.model())
    if job.trainer.is_stopping and job.trainer.checkpoint:
        best = job.trainer.checkpoint.epoch.epoch
        complain(f"stopped; {given['output']} holds the best model so far, from epoch {best}")
    if given["figure"]:
        with atomic_write(given["figure"], given["overwrite"]) as out:
            write_history(out, kind, job.history())
    for path in () if given["quiet"] or given["json"] else filter(None, [given["output"], given["figure"]]):
        _say(path)
