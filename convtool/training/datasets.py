"""Datasets of images with their classes. The usual one is a folder with a subfolder for each class."""

import io
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import groupby, islice
from typing import NamedTuple, TypeVar

import numpy as np

from convtool.batch.inputs import Input, gather
from convtool.engine.workers import SERIAL, Workers
from convtool.errors import ConvtoolError, about, describe, listing
from convtool.files import loading
from convtool.files.array_reading import ArrayReading, images_of
from convtool.files.formats import open_decoder
from convtool.files.picture import Decoder, Picture
from convtool.files.preparing import Loading
from convtool.training import layouts

Value = TypeVar("Value")

# The time for files smaller than this goes to Python itself, which threads cannot share.
TINY_FILE_BYTES = 16_000
FILE_BYTES_PER_TASK = 1 << 18
BATCH_BYTES = 1 << 20


def class_name(stored: str | bytes) -> str:
    """Turn a folder's name or an array's bytes into text that can be saved and printed."""
    return os.fsencode(stored).decode(errors="backslashreplace")


def find_images(paths: Sequence[str], recursive: bool) -> list[Input]:
    """List the image files that these files and folders stand for. Standard input is not read."""
    return list(gather(paths, recursive, io.BytesIO()))


class Batch(NamedTuple):
    """N images that are stored alike, and so can be prepared together."""

    picture: Picture
    targets: np.ndarray
    """The number of each image's class, of shape (N,)."""
    names: Sequence[str]

    def split(self, size: int) -> Iterator["Batch"]:
        """Yield batches of at most `size` images."""
        for start in range(0, len(self.targets), size):
            part = slice(start, start + size)
            yield Batch(images_of(self.picture, part), self.targets[part], self.names[part])


class Frame(NamedTuple):
    """One decoded frame of a file."""

    name: str
    number: int
    picture: Picture


class ImageReader(NamedTuple):
    """How input files are decoded and prepared, and who is told of those that are left out."""

    loading: Loading
    frame: int | str | None
    """The value of `--frame`: a number, "all", or None if it was not given."""
    complain: Callable[[str], None]

    def with_arrays(self, arrays: ArrayReading) -> "ImageReader":
        """Return the same settings with another way to read arrays."""
        return self._replace(loading=self.loading._replace(arrays=arrays))

    def open(self, source: Input) -> Decoder:
        """Open a file, or raise the error that was met when it was listed."""
        if source.error:
            raise ConvtoolError(source.error)
        return open_decoder(source.file, arrays=self.loading.arrays)

    def frame_numbers(self, decoder: Decoder) -> Sequence[int]:
        """List the frames to read. By default these are all of a stack, and the first of any other file."""
        if self.frame == "all" or (self.frame is None and decoder.is_stack):
            return range(loading.count_frames(decoder))
        return [int(self.frame or 0)]

    def frames(self, source: Input) -> Iterator[Frame]:
        """Decode the chosen frames of a file."""
        path = source.file.path
        with self.open(source) as decoder:
            numbers = self.frame_numbers(decoder)
            for number in numbers:
                # This refuses a frame that is too large, before it is decoded.
                loading.loaded_form(decoder, number, self.loading)
                name = f"{path}#{number}" if len(numbers) > 1 else path
                yield Frame(name, number, loading.decode(decoder, number))

    def leave_out(self, name: str, reason: str) -> None:
        """Tell the user that a file or an image is not used."""
        self.complain(f"{name} is left out: {reason}")


class Dataset:
    """A dataset: images, each of which belongs to one class."""

    path: str
    classes: list[str]
    image_count: int
    """A stack counts as one image."""
    has_class_numbers = False
    """Whether the classes were stored as numbers. A folder's name is text, even if it is made of digits."""
    inputs: Sequence[Input] = ()
    """The files that are read, besides `path`."""

    def map(self, task: Callable[[Batch], Value], reading: ImageReader, workers: Workers) -> Iterator[Value]:
        """Read the images in batches, and yield the task's result for each batch, in order."""
        raise NotImplementedError


class _Example(NamedTuple):
    source: Input
    target: int


class _Failure(NamedTuple):
    path: str
    reason: str


class FolderDataset(Dataset):
    """A dataset that has a subfolder of image files for each class."""

    def __init__(self, path: str, reading: ImageReader) -> None:
        def looks_like_mask(source: Input) -> bool:
            return _looks_like_mask(source, reading)

        subfolders = _images_by_subfolder(path)
        by_class = {name: sources for name, sources in subfolders.items() if sources}
        if not by_class:
            raise ConvtoolError(f"{path} has no subfolder with images; put each class in one of its own")
        layouts.refuse_splits(path, list(by_class))
        layouts.refuse_folder_of_masks(path, by_class, looks_like_mask)
        for name in subfolders:
            if name not in by_class:
                reading.leave_out(os.path.join(path, name), "it has no images")

        masks: set[Input] = set()
        for sources in by_class.values():
            masks.update(layouts.masks_among(sources, looks_like_mask))
        if masks:
            paths = listing(sorted(mask.file.path for mask in masks), 3)
            reading.complain(f"the masks among the photos are left out: {paths}; --masks learns from masks")

        self.path = path
        self.classes = [class_name(name) for name in by_class]
        self.inputs = [source for sources in by_class.values() for source in sources]
        self._examples = [
            _Example(source, target)
            for target, sources in enumerate(by_class.values())
            for source in sources
            if source not in masks
        ]
        self.image_count = len(self._examples)

    def map(self, task: Callable[[Batch], Value], reading: ImageReader, workers: Workers) -> Iterator[Value]:
        total_bytes = sum(example.source.size for example in self._examples)
        mean_bytes = max(1, total_bytes // self.image_count)
        files_per_task = max(1, FILE_BYTES_PER_TASK // mean_bytes)
        if mean_bytes < TINY_FILE_BYTES:
            workers = SERIAL

        def read_files(start: int) -> tuple[list[Value], list[_Failure]]:
            failures: list[_Failure] = []
            images = _decode_one_by_one(self._examples[start : start + files_per_task], reading, failures)
            return [task(batch) for batch in _batched(images)], failures

        # Failures are reported here and not on the threads, so that they come in the order of the files.
        for results, failures in workers.map(read_files, range(0, self.image_count, files_per_task)):
            for failure in failures:
                reading.leave_out(failure.path, failure.reason)
            yield from results


def _images_by_subfolder(path: str) -> Mapping[str, list[Input]]:
    """List the images under each subfolder that is not hidden, in the order of the subfolders' names."""
    with about(path):
        names = sorted(os.listdir(path))
    images = {}
    for name in names:
        folder = os.path.join(path, name)
        if not name.startswith(".") and name != "__MACOSX" and os.path.isdir(folder):
            images[name] = find_images([folder], recursive=True)
    return images


def _looks_like_mask(source: Input, reading: ImageReader) -> bool:
    try:
        with reading.open(source) as decoder:
            loading.stored_form(decoder, 0, reading.loading)  # This refuses an image that is too large.
            return layouts.has_few_levels(loading.decode(decoder, 0).samples)
    except (ConvtoolError, OSError):
        return False  # The file is named later, when it is left out.


def _decode_one_by_one(
    examples: Sequence[_Example], reading: ImageReader, failures: list[_Failure]
) -> Iterator[Batch]:
    """Yield each frame as a batch of one image, and add the files that cannot be read to `failures`."""
    for source, target in examples:
        try:
            for frame in reading.frames(source):
                yield Batch(frame.picture, np.array([target]), [frame.name])
        except (ConvtoolError, OSError) as error:
            failures.append(_Failure(source.file.path, describe(error)))


def _batched(images: Iterator[Batch]) -> Iterator[Batch]:
    """Join neighbouring images that are stored alike into batches of about BATCH_BYTES."""
    for _, alike in groupby(images, lambda image: loading.batch_key(image.picture)):
        for first in alike:
            # The rest of the batch comes from the same iterator, so the loop goes on after it.
            members = [first, *islice(alike, BATCH_BYTES // first.picture.samples.nbytes)]  # noqa: B031
            yield Batch(
                loading.join_batch([member.picture for member in members]),
                np.concatenate([member.targets for member in members]),
                [member.names[0] for member in members],
            )
