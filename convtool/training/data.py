"""Images with their classes: a folder with a subfolder for each, or an `.npz` with Keras's names."""

import io
import math
import os
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby, islice
from typing import NamedTuple, TypeVar

import numpy as np

from convtool import limits
from convtool.banks.tensor_files import TensorFile, kind_of
from convtool.batch.inputs import Input, gather
from convtool.channels import Channels, Form
from convtool.engine.workers import SERIAL, Workers
from convtool.errors import ConvtoolError, about, describe, parsing
from convtool.files import loading
from convtool.files.formats import open_decoder
from convtool.files.picture import Picture, bare_channels, full_scale_of, require_real
from convtool.files.preparing import Loading

Value = TypeVar("Value")
Complain = Callable[[str], None]
TINY_FILE_BYTES = 16_000  # the time for these goes to Python itself, which threads cannot share
SCALED_TYPES = "BbH"  # any other says nothing of a picture's depth
TASK_BYTES, GROUP_BYTES = 1 << 18, 1 << 20


def form_of(picture: Picture) -> Form:
    count = 3 if picture.channels.equal_planes else picture.samples.shape[1]
    return Form((count, *picture.samples.shape[2:]), picture.channels)


class Group(NamedTuple):
    """Images that are stored alike."""

    picture: Picture
    labels: np.ndarray
    names: Sequence[str]

    def cut(self, most: int) -> Iterator["Group"]:
        for first in range(0, len(self.labels), most):
            items = slice(first, first + most)
            picture = self.picture._replace(samples=self.picture.samples[items])
            yield Group(picture, self.labels[items], self.names[items])


class Data:
    path: str
    classes: list[str]
    white: float = 1  # what white is to a model that is trained on them
    inputs: Sequence[Input] = ()

    def map(self, task: Callable[[Group], Value], workers: Workers) -> Iterator[Value]:
        """In order."""
        raise NotImplementedError


class Reading(NamedTuple):
    loading: Loading
    frame: int | str | None
    complain: Complain

    def frames(self, source: Input) -> Iterator[tuple[str, int, Picture]]:
        """Each with its name and number."""
        if source.error:
            raise ConvtoolError(source.error)
        with open_decoder(source.file) as decoder:
            takes_all = self.frame == "all" or (self.frame is None and decoder.is_stack)
            frames = range(loading.count_frames(decoder)) if takes_all else [int(self.frame or 0)]
            for frame in frames:
                loading.loaded_form(decoder, frame, self.loading)
                name = source.file.path + f"#{frame}" * (len(frames) > 1)
                yield name, frame, loading.decode(decoder, frame)

    def leave_out(self, name: str, why: str) -> None:
        self.complain(f"{name} is left out: {why}")


class Folders(Data):
    def __init__(self, path: str, reading: Reading) -> None:
        self.path, self.reading = path, reading
        with about(path):
            names = sorted(
                name for name in os.listdir(path) if not name.startswith(".") and name != "__MACOSX"
            )
        folders = {name: folder for name in names if os.path.isdir(folder := os.path.join(path, name))}
        found = {name: list(gather([folder], True, io.BytesIO())) for name, folder in folders.items()}
        self.classes = [name for name in found if found[name]]
        if not self.classes:
            raise ConvtoolError(f"{path} has no subfolder with images; put each class in one of its own")
        if (
            {"train"}
            < {name.lower() for name in self.classes}
            <= {"train", "test", "val", "valid", "validation"}
        ):
            raise ConvtoolError(
                f"{path} holds {' and '.join(self.classes)}, which are not classes; name one of them"
            )
        for name in sorted(found.keys() - set(self.classes)):
            reading.leave_out(folders[name], "it has no images")
        self.inputs = [source for name in self.classes for source in found[name]]
        self.labels = [label for label, name in enumerate(self.classes) for _ in found[name]]

    def map(self, task: Callable[[Group], Value], workers: Workers) -> Iterator[Value]:
        usual_size = max(1, sum(source.size for source in self.inputs) // len(self.inputs))
        step = max(1, TASK_BYTES // usual_size)

        def work(first: int) -> tuple[list[Value], list[tuple[str, str]]]:
            failures: list[tuple[str, str]] = []
            files = range(first, min(first + step, len(self.inputs)))
            return [task(group) for group in _grouped(self._singles(files, failures))], failures

        workers = SERIAL if usual_size < TINY_FILE_BYTES else workers
        for values, failures in workers.map(work, range(0, len(self.inputs), step)):
            for failure in failures:
                self.reading.leave_out(*failure)
            yield from values

    def _singles(self, files: range, failures: list[tuple[str, str]]) -> Iterator[Group]:
        for at in files:
            try:
                for name, _, picture in self.reading.frames(self.inputs[at]):
                    yield Group(picture, np.array([self.labels[at]]), [name])
            except (ConvtoolError, OSError) as error:
                failures.append((self.inputs[at].file.path, describe(error)))


def _grouped(singles: Iterator[Group]) -> Iterator[Group]:
    for _, alike in groupby(singles, lambda each: loading.stacking_key(each.picture)):
        for first in alike:
            others = islice(alike, GROUP_BYTES // first.picture.samples.nbytes)  # noqa: B031
            pictures, labels, names = zip(first, *others, strict=True)
            yield Group(loading.stack(pictures), np.concatenate(labels), [name for (name,) in names])


class Arrays(Data):
    def __init__(self, file: TensorFile, path: str, part: str) -> None:
        self.path = path
        with about(path):
            for name in (f"x_{part}", f"y_{part}"):
                if name not in file.shapes:
                    raise ConvtoolError(f"it has no {name}; save x_train, y_train, x_test and y_test")
            images, labels = (_read(file, f"{letter}_{part}") for letter in "xy")
            with about(f"x_{part}"):
                picture = _as_picture(images)
            if part == "test" and "x_train" in file.shapes and images.dtype.char not in SCALED_TYPES:
                # Both pairs are on one scale, whatever their own ranges.
                picture = picture._replace(full_scale=_as_picture(_read(file, "x_train")).full_scale)
            with about(f"y_{part}"):
                self.classes, labels = _as_classes(labels, len(images))
        if picture.samples.dtype.kind == "f":
            self.white = picture.full_scale
        self.whole = Group(picture, labels, [f"x_{part}[{at}]" for at in range(len(labels))])

    def map(self, task: Callable[[Group], Value], workers: Workers) -> Iterator[Value]:
        return workers.map(
            task, list(self.whole.cut(1 + GROUP_BYTES // self.whole.picture.samples[0].nbytes))
        )


def _read(file: TensorFile, name: str) -> np.ndarray:
    with parsing("npz"), np.load(file.path, allow_pickle=False) as archive:
        size = archive.zip.getinfo(f"{name}.npy").file_size
        limits.check(
            f"the size of {name} in bytes", max(size, math.prod(file.shapes[name])), limits.SAMPLE_BYTES
        )
        return np.asarray(archive[name])


def _as_picture(images: np.ndarray) -> Picture:
    require_real(images.dtype)
    if images.ndim not in (3, 4) or not images.size:
        raise ConvtoolError(f"its shape is {images.shape}, not (N,H,W), (N,H,W,C) or (N,C,H,W)")
    images = images[:, None] if images.ndim == 3 else images
    if images.shape[1] not in (1, 3) and images.shape[3] <= images.shape[1]:
        images = images.transpose(0, 3, 1, 2)
    low, high = images.min(), images.max()
    if not np.isfinite([low, high]).all():
        raise ConvtoolError("it holds values that are not finite")
    full_scale = full_scale_of(images.dtype)
    if images.dtype.char not in SCALED_TYPES:
        full_scale = 255 if low >= 0 and 2 < high <= 255 and images.shape[1] in (1, 3) else 1
        images = images.astype(
            np.uint8 if images.dtype.kind != "f" and full_scale == 255 else np.float32, copy=False
        )
    if images.shape[1] not in (1, 3):
        return Picture(images, full_scale, bare_channels(images.shape[1]))
    channels = Channels("grey", equal_planes=True) if images.shape[1] == 1 else Channels("colour")
    return loading.with_equal_planes_noted(Picture(images, full_scale, channels))


def _as_classes(labels: np.ndarray, count: int) -> tuple[list[str], np.ndarray]:
    """The classes in order, and each image's place among them."""
    if labels.ndim not in (1, 2) or len(labels) != count or not labels.size:
        raise ConvtoolError(f"its shape is {labels.shape}, and there are {count} images")
    if labels.ndim == 2 and labels.shape[1] > 1:
        require_real(labels.dtype)
        if not np.allclose(labels.sum(1), 1):
            raise ConvtoolError("its rows are not one-hot; give each image one class")
        labels = labels.argmax(1)
    if labels.dtype.kind in "bf":
        if not (np.isfinite(labels) & (labels == np.trunc(labels))).all():
            raise ConvtoolError("its classes are not whole numbers")
        labels = labels.astype(np.int64)
    values, places = np.unique(labels.ravel(), return_inverse=True)
    return values.astype(str).tolist(), places


def open_data(path: str, reading: Reading, part: str | None = None) -> Data:
    """Of an `.npz`, the pair called `part`; by default the test pair, if there is one."""
    if os.path.isdir(path):
        return Folders(path, reading)
    with about(path):
        if kind_of(path) != "npz":
            raise ConvtoolError(
                "it is neither a folder of classes nor an .npz; to learn from strokes, add --masks"
            )
        file = TensorFile(path)
    return Arrays(
        file, path, part or ("train" if "x_train" in file.shapes and not has_test_pair(path) else "test")
    )


def has_test_pair(path: str) -> bool:
    return not os.path.isdir(path) and "x_test" in TensorFile(path).shapes
