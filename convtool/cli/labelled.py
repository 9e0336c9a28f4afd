"""What `train` and `evaluate` share: their data, and the files that they write."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from convtool.cli import options
from convtool.cli.messages import complain
from convtool.cli.options import Options
from convtool.errors import ConvtoolError

if TYPE_CHECKING:
    from convtool.batch.inputs import Input
    from convtool.engine.workers import Workers
    from convtool.models.model import Model
    from convtool.training.data import Data, Reading
    from convtool.training.strokes import Strokes

data = options.group(
    click.argument("inputs", metavar="DATA|IMAGE...", nargs=-1, required=True, type=options.PATH),
    click.option(
        "--masks",
        type=options.PATH,
        help="The images' strokes: a file, a folder, or a template such as 'masks/{stem}.png'.",
    ),
    options.flag("-r", "--recursive", help="With --masks, take the images of subfolders too."),
)


def begin(given: Options, model: "Model") -> "tuple[Reading, Workers]":
    from convtool.cli.building import loading_of
    from convtool.cores import usable_cores
    from convtool.engine import memory
    from convtool.engine.workers import Workers
    from convtool.training.data import Reading

    memory.retain_freed_strips()
    return Reading(loading_of(given, model), given["frame"], complain), Workers(
        given["jobs"] or usable_cores()
    )


def open_inputs(given: Options, reading: "Reading", part: str | None) -> "Data | Strokes":
    from convtool.training.data import open_data
    from convtool.training.strokes import Strokes

    if given["masks"] is not None:
        return Strokes(given["inputs"], given["masks"], given["recursive"], reading)
    if len(given["inputs"]) > 1:
        raise ConvtoolError("give one folder, with a subfolder for each class, or one .npz; or add --masks")
    return open_data(given["inputs"][0], reading, part)


def figure_format(path: str | None, formats: Sequence[str]) -> str:
    kind = os.path.splitext(path or "")[1].lower()[1:]
    if path is not None and kind not in formats:
        raise ConvtoolError(f"--figure takes a file that ends in {', '.join(f'.{each}' for each in formats)}")
    return kind


def check_outputs(
    paths: Sequence[str | None], overwrite: bool, inputs: "Sequence[Input]", also_read: Sequence[str]
) -> None:
    """Before the work, which may be long."""
    from convtool.batch.paths import ReadFiles, check_single_output

    read = ReadFiles(inputs, also_read)
    for path in filter(None, paths):
        check_single_output(path, overwrite, read)
        folder = os.path.dirname(os.path.realpath(path))
        while not os.path.exists(folder):
            folder = os.path.dirname(folder)
        if not os.path.isdir(folder) or not os.access(folder, os.W_OK):
            raise ConvtoolError(f"cannot write {path}: {folder} is not a folder that you can write to")
