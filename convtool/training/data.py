"""Images with their classes, and the usual way to keep them: a folder with a subfolder for each class."""

import io
import os
from collections.abc import Callable, Iterator, Sequence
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
Complain = Callable[[str], None]
TINY_FILE_BYTES = 16_000  # the time for these goes to Python itself, which threads cannot share
TASK_BYTES, GROUP_BYTES = 1 << 18, 1 << 20


def class_name(stored: str | bytes) -> str:
    """Turn a folder's name or an array's bytes into text that can be saved and printed."""
    return os.fsencode(stored).decode(errors="backslashreplace")


class Group(NamedTuple):
    """Images that are stored alike."""

    picture: Picture
    labels: np.ndarray
    names: Sequence[str]

    def cut(self, most: int) -> Iterator["Group"]:
        for first in range(0, len(self.labels), most):
            items = slice(first, first + most)
            yield Group(images_of(self.picture, items), self.labels[items], self.names[items])


class Reading(NamedTuple):
    """How input files are decoded and prepared, and who is told of those that are left out."""

    loading: Loading
    frame: int | str | None
    complain: Complain

    def with_arrays(self, arrays: ArrayReading) -> "Reading":
        return self._replace(loading=self.loading._replace(arrays=arrays))

    def open(self, source: Input) -> Decoder:
        if source.error:
            raise ConvtoolError(source.error)
        return open_decoder(source.file, arrays=self.loading.arrays)

    def frame_numbers(self, decoder: Decoder) -> Sequence[int]:
        takes_all = self.frame == "all" or (self.frame is None and decoder.is_stack)
        return range(loading.count_frames(decoder)) if takes_all else [int(self.frame or 0)]

    def frames(self, source: Input) -> Iterator[tuple[str, int, Picture]]:
        """Decode a file's frames, and give each with its name and number."""
        with self.open(source) as decoder:
            frames = self.frame_numbers(decoder)
            for frame in frames:
                loading.loaded_form(decoder, frame, self.loading)
                name = source.file.path + f"#{frame}" * (len(frames) > 1)
                yield name, frame, loading.decode(decoder, frame)

    def leave_out(self, name: str, why: str) -> None:
        self.complain(f"{name} is left out: {why}")


class Data:
    path: str
    classes: list[str]
    count: int
    """How many images there are, if a stack counts as one."""
    has_class_numbers = False
    """Whether the classes were stored as numbers. A folder's name is text, even if it is made of digits."""
    inputs: Sequence[Input] = ()
    """The files that are read, besides `path`."""

    def map(self, task: Callable[[Group], Value], reading: Reading, workers: Workers) -> Iterator[Value]:
        """Read the images in groups, and give the task's result for each group, in order."""
        raise NotImplementedError


class Folders(Data):
    def __init__(self, path: str, reading: Reading) -> None:
        def looks_like_mask(source: Input) -> bool:
            try:
                with reading.open(source) as decoder:
                    loading.stored_form(decoder, 0, reading.loading)
                    return layouts.has_few_levels(loading.decode(decoder, 0).samples)
            except (ConvtoolError, OSError):
                return False  # The file is named later, when it is left out.

        with about(path):
            names = sorted(
                name for name in os.listdir(path) if not name.startswith(".") and name != "__MACOSX"
            )
        folders = {name: folder for name in names if os.path.isdir(folder := os.path.join(path, name))}
        found = {name: list(gather([folder], True, io.BytesIO())) for name, folder in folders.items()}
        found = {name: sources for name, sources in found.items() if sources}
        if not found:
            raise ConvtoolError(f"{path} has no subfolder with images; put each class in one of its own")
        layouts.refuse_splits(path, list(found))
        layouts.refuse_folder_of_masks(path, found, looks_like_mask)
        for name in sorted(folders.keys() - found.keys()):
            reading.leave_out(folders[name], "it has no images")
        masks = {mask for sources in found.values() for mask in layouts.masks_among(sources, looks_like_mask)}
        if masks:
            paths = listing(sorted(mask.file.path for mask in masks), 3)
            reading.complain(f"the masks among the photos are left out: {paths}; --masks learns from masks")
        self.path, self.classes = path, [class_name(name) for name in found]
        self.inputs = [source for sources in found.values() for source in sources]
        self.images = [
            (source, label)
            for label, sources in enumerate(found.values())
            for source in sources
            if source not in masks
        ]
        self.count = len(self.images)

    def map(self, task: Callable[[Group], Value], reading: Reading, workers: Workers) -> Iterator[Value]:
        usual_size = max(1, sum(source.size for source, _ in self.images) // self.count)
        step = max(1, TASK_BYTES // usual_size)

        def work(first: int) -> tuple[list[Value], list[tuple[str, str]]]:
            failures: list[tuple[str, str]] = []
            singles = _singles(self.images[first : first + step], reading, failures)
            return [task(group) for group in _grouped(singles)], failures

        workers = SERIAL if usual_size < TINY_FILE_BYTES else workers
        for values, failures in workers.map(work, range(0, self.count, step)):
            for failure in failures:
                reading.leave_out(*failure)
            yield from values


def _singles(
    images: Sequence[tuple[Input, int]], reading: Reading, failures: list[tuple[str, str]]
) -> Iterator[Group]:
    for source, label in images:
        try:
            for name, _, picture in reading.frames(source):
                yield Group(picture, np.array([label]), [name])
        except (ConvtoolError, OSError) as error:
            failures.append((source.file.path, describe(error)))


def _grouped(singles: Iterator[Group]) -> Iterator[Group]:
    for _, alike in groupby(singles, lambda each: loading.batch_key(each.picture)):
        for first in alike:
            others = islice(alike, GROUP_BYTES // first.picture.samples.nbytes)  # noqa: B031
            pictures, labels, names = zip(first, *others, strict=True)
            yield Group(loading.join_batch(pictures), np.concatenate(labels), [name for (name,) in names])
