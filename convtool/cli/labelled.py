"""What `train` and `evaluate` share: their data, and the files that they write."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import click

from convtool.cli.declaring import PATH, flag, gathered
from convtool.cli.messages import complain
from convtool.cli.options import LoadingOptions
from convtool.errors import ConvtoolError, about

if TYPE_CHECKING:
    from convtool.batch.inputs import Input
    from convtool.engine.workers import Workers
    from convtool.network.model import Model
    from convtool.training.datasets import Dataset, ImageReader
    from convtool.training.mask_files import MaskedImages


class DataOptions(NamedTuple):
    """Either one dataset of classes, or images with their masks."""

    inputs: tuple[str, ...] = ()
    masks: str | None = None
    unmarked: str | None = None
    recursive: bool = False


data = gathered(
    "data",
    DataOptions,
    click.argument("inputs", metavar="DATA|IMAGE...", nargs=-1, required=True, type=PATH),
    click.option(
        "--masks",
        type=PATH,
        help="The images' masks or strokes: a file, a folder, or a template such as 'masks/{stem}.png'.",
    ),
    click.option(
        "--unmarked",
        type=click.Choice(["0", "255", "none"]),
        help="With --masks, the value that marks nothing. [default: void and transparent pixels, "
        "and 0 if it is not a class]",
    ),
    flag("-r", "--recursive", help="With --masks, take the images of subfolders too."),
)


def reading_for(model: "Model", loading: LoadingOptions) -> "ImageReader":
    """Return how a dataset's files are read for this model."""
    from convtool.cli.building import loading_for
    from convtool.training.datasets import ImageReader

    return ImageReader(loading_for(model, loading), loading.frame, complain)


def start_workers(jobs: int | None) -> "Workers":
    """Set the process up for work on many images, and return as many workers as `--jobs` asks for."""
    from convtool.cores import usable_cores
    from convtool.engine import memory
    from convtool.engine.workers import Workers

    memory.retain_freed_strips()
    return Workers(jobs or usable_cores())


def open_dataset(
    options: DataOptions, reading: "ImageReader", part: str | None = None
) -> "Dataset | MaskedImages":
    """Open the dataset that the options name. `part` is as for `open_classes`."""
    from convtool.training.mask_files import MaskedImages

    if options.masks is not None:
        return MaskedImages(options.inputs, options.masks, options.recursive, reading)
    if options.unmarked is not None:
        raise ConvtoolError("--unmarked goes with --masks")
    if len(options.inputs) > 1:
        raise ConvtoolError("give one folder, with a subfolder for each class, or one .npz; or add --masks")
    return open_classes(options.inputs[0], reading, part)


def open_classes(path: str, reading: "ImageReader", part: str | None = None) -> "Dataset":
    """Open a folder of classes, or the pair `part` of an `.npz`: by default its test pair, if it has one."""
    from convtool.banks.tensor_files import TensorFile, kind_of
    from convtool.training.archives import ArchiveDataset
    from convtool.training.datasets import FolderDataset

    if os.path.isdir(path):
        return FolderDataset(path, reading)
    with about(path):
        if kind_of(path) != "npz":
            raise ConvtoolError(
                "it is neither a folder of classes nor an .npz; for an image with a mask, add --masks"
            )
        file = TensorFile(path)
    if part is None:
        has_only_train = "x_train" in file.shapes and "x_test" not in file.shapes
        part = "train" if has_only_train else "test"
    return ArchiveDataset(file, path, part)


def figure_format(path: str | None, formats: Sequence[str]) -> str:
    """Return the format of `--figure` by its extension, which must be one of these, or "" without a path."""
    if path is None:
        return ""
    name = os.path.splitext(path)[1].lower().removeprefix(".")
    if name not in formats:
        raise ConvtoolError(f"--figure takes a file that ends in {', '.join(f'.{each}' for each in formats)}")
    return name


def check_outputs(
    paths: Sequence[str | None], overwrite: bool, images: "Sequence[Input]", also_read: Sequence[str]
) -> None:
    """Refuse an output that could not be written, so that this is not found out after long work."""
    from convtool.batch.paths import ReadFiles, check_single_output

    inputs = ReadFiles(images, also_read)
    for path in filter(None, paths):
        check_single_output(path, overwrite, inputs)
        folder = os.path.dirname(os.path.realpath(path))
        while not os.path.exists(folder):
            folder = os.path.dirname(folder)
        if not os.path.isdir(folder) or not os.access(folder, os.W_OK):
            raise ConvtoolError(f"cannot write {path}: {folder} is not a folder that you can write to")
