"""What `train` and `evaluate` share: their data, and the files that they write."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from convtool.cli import options
from convtool.cli.messages import complain
from convtool.cli.options import Options
from convtool.errors import ConvtoolError, about

if TYPE_CHECKING:
    from convtool.batch.inputs import Input
    from convtool.engine.workers import Workers
    from convtool.network.model import Model
    from convtool.training.data import Data, Reading
    from convtool.training.mask_files import MaskedImages

data = options.group(
    click.argument("inputs", metavar="DATA|IMAGE...", nargs=-1, required=True, type=options.PATH),
    click.option(
        "--masks",
        type=options.PATH,
        help="The images' masks or strokes: a file, a folder, or a template such as 'masks/{stem}.png'.",
    ),
    click.option(
        "--unmarked",
        type=click.Choice(["0", "255", "none"]),
        help="With --masks, the value that marks nothing. [default: void and transparent pixels, "
        "and 0 if it is not a class]",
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


def open_inputs(given: Options, reading: "Reading", part: str | None) -> "Data | MaskedImages":
    from convtool.training.mask_files import MaskedImages

    if given["masks"] is not None:
        return MaskedImages(given["inputs"], given["masks"], given["recursive"], reading)
    if given["unmarked"] is not None:
        raise ConvtoolError("--unmarked goes with --masks")
    if len(given["inputs"]) > 1:
        raise ConvtoolError("give one folder, with a subfolder for each class, or one .npz; or add --masks")
    return open_data(given["inputs"][0], reading, part)


def open_data(path: str, reading: "Reading", part: str | None = None) -> "Data":
    """Open a folder of classes, or the pair `part` of an `.npz`: by default its test pair, if it has one."""
    from convtool.banks.tensor_files import TensorFile, kind_of
    from convtool.training.archives import Archive
    from convtool.training.data import Folders

    if os.path.isdir(path):
        return Folders(path, reading)
    with about(path):
        if kind_of(path) != "npz":
            raise ConvtoolError(
                "it is neither a folder of classes nor an .npz; for an image with a mask, add --masks"
            )
        file = TensorFile(path)
    has_only_train = "x_train" in file.shapes and "x_test" not in file.shapes
    return Archive(file, path, part or ("train" if has_only_train else "test"))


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
