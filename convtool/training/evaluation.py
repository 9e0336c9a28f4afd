"""How often a model is right, and what it takes for what."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from convtool import limits
from convtool.arithmetic.pointwise import sigmoid, softmax
from convtool.engine.maps import STRIP_BYTES, Maps
from convtool.engine.result import Result
from convtool.engine.workers import SERIAL, Workers
from convtool.errors import ConvtoolError, about, listing
from convtool.files.loading import to_maps
from convtool.files.picture import Picture
from convtool.models.model import Model
from convtool.render.confusion import MOST_MISTAKES, Mistake
from convtool.training.data import Data, Group, Reading, form_of
from convtool.training.samples import UNMARKED
from convtool.training.strokes import Strokes, class_name

MOST_CLASSES = 10_000  # the matrix has their square
THUMBNAIL = 128


class Evaluation(NamedTuple):
    classes: Sequence[str]
    confusion: np.ndarray  # rows are the true classes
    mistakes: Sequence[Mistake] = ()

    @property
    def total(self) -> int:
        return int(self.confusion.sum())

    @property
    def accuracy(self) -> float:
        return int(self.confusion.trace()) / self.total


def match_classes(names: Sequence[str], model: Model, count: int) -> tuple[list[str], np.ndarray]:
    """The names of the model's classes, and which of them each of the data's is."""
    limits.check("the number of classes", count, MOST_CLASSES)
    numbers = [str(number) for number in range(count)]
    labels = list(model.labels) if len(model.labels) == count else numbers
    if set(names) <= set(labels):
        return labels, np.array([labels.index(name) for name in names])
    if all(name.isdecimal() and int(name) < count for name in names) and not all(
        map(str.isdecimal, model.labels or "-")
    ):
        return labels, np.array([int(name) for name in names])
    is_unnamed = labels in (numbers, [f"LABEL_{number}" for number in numbers])
    if is_unnamed and len(names) == count:
        return list(names), np.arange(count)
    raise ConvtoolError(
        f"the data has the classes {listing(list(names))}, but the model has {listing(labels)}"
    )


def evaluate_classes(model: Model, data: Data, reading: Reading, workers: Workers) -> Evaluation:
    if not model.is_flat(model.final_name()):
        raise ConvtoolError("the model gives maps, not one class; to judge it on marked pixels, add --masks")

    def judge(group: Group) -> list[tuple[Group, np.ndarray]]:
        with about(group.names[0]):
            largest = model.check(*reading.loading.form_after(form_of(group.picture)))
            return [
                (
                    part,
                    _probabilities(
                        _result(model, part.picture, reading, SERIAL)
                        .whole()
                        .to_array()
                        .reshape(len(part.labels), -1)
                    ),
                )
                for part in group.cut(1 + STRIP_BYTES // largest)
            ]

    found, mistakes = None, list[Mistake]()
    for group, chances in (each for pairs in data.map(judge, workers) for each in pairs):
        if found is None:
            classes, numbers = match_classes(data.classes, model, chances.shape[1])
            found = Evaluation(classes, np.zeros((len(classes), len(classes)), np.int64))
        if chances.shape[1] != len(classes):
            raise ConvtoolError(
                f"{group.names[0]} gives {chances.shape[1]} scores, not {len(classes)}; pass --resize"
            )
        truth, guesses, usable = numbers[group.labels], chances.argmax(1), np.isfinite(chances).all(1)
        for at in np.flatnonzero(~usable).tolist():
            reading.leave_out(group.names[at], "its scores are not finite")
        np.add.at(found.confusion, (truth[usable], guesses[usable]), 1)
        for at in np.flatnonzero(usable & (truth != guesses)).tolist():
            if len(mistakes) < MOST_MISTAKES or chances[at].max() > mistakes[-1].confidence:
                names = classes[truth[at]], classes[guesses[at]]
                mistakes.append(
                    Mistake(group.names[at], *names, float(chances[at].max()), _thumbnail(group.picture, at))
                )
                mistakes = sorted(mistakes, key=lambda each: -each.confidence)[:MOST_MISTAKES]
    if found is None or not found.total:
        raise ConvtoolError(f"{data.path} has no image that can be used")
    return found._replace(mistakes=mistakes)


def evaluate_strokes(model: Model, strokes: Strokes, workers: Workers) -> Evaluation:
    if model.is_flat(model.final_name()):
        raise ConvtoolError("the model gives one class for an image, not maps; leave out --masks")
    confusion = np.zeros((), np.int64)
    for image in strokes.marked():
        with about(image.name):
            result = _result(model, image.picture, strokes.reading, workers)
            names = [class_name(code) for code in image.codes.tolist()]
            count = max(2, result.shape[0])
            if not model.labels and all(name.isdecimal() for name in names):  # a mask counts from 1
                names = [str(int(name) - 1) for name in names]
            elif strangers := [name for name in names if name not in model.labels]:
                raise ConvtoolError(f"the model has no class {listing(strangers)}")
            classes, numbers = match_classes(names, model, count)
        truth = image.labels(numbers, result.channels.placement, result.shape[1:])
        confusion = confusion + _pixel_confusion(truth, result.whole(), count)
    if not confusion.any():
        raise ConvtoolError("no marked pixel lies on the model's maps")
    return Evaluation(classes, confusion)


def _pixel_confusion(truth: np.ndarray, maps: Maps, count: int) -> np.ndarray:
    def judge(rows: tuple[int, int]) -> np.ndarray:
        own = truth[slice(*rows)]
        chances = _probabilities(maps.read(*rows)[0][:, own != UNMARKED].T)
        pairs = (own[own != UNMARKED] * count + chances.argmax(1))[np.isfinite(chances).all(1)]
        return np.bincount(pairs, minlength=count * count).reshape(count, count)

    marked = [rows for rows in maps.strips() if (truth[slice(*rows)] != UNMARKED).any()]
    return sum(maps.workers.map(judge, marked), np.zeros((count, count), np.int64))


def _result(model: Model, picture: Picture, reading: Reading, workers: Workers) -> Result:
    (result,) = model.evaluate(to_maps(picture, reading.loading, workers), [model.final_name()])
    return result


def _probabilities(scores: np.ndarray) -> np.ndarray:
    """Of (N, K), whether or not the model ends in a softmax or a sigmoid."""
    is_share = not ((scores < 0) | (scores > 1)).any()
    if scores.shape[1] == 1:
        second = scores if is_share else sigmoid(scores.copy())
        return np.concatenate([1 - second, second], 1)
    return scores if is_share and not (abs(scores.sum(1) - 1) > 1e-3).any() else softmax(scores.copy())


def _thumbnail(picture: Picture, item: int) -> np.ndarray:
    step = 1 + max(picture.samples.shape[2:]) // (2 * THUMBNAIL)
    planes = picture.samples[item, : 3 if picture.samples.shape[1] == 3 else 1, ::step, ::step].astype(
        np.float32
    )
    low, high = (0, picture.full_scale) if picture.samples.dtype == np.uint8 else (planes.min(), planes.max())
    return np.asarray(np.broadcast_to((planes - low) / (high - low or 1), (3, *planes.shape[1:]))).transpose(
        1, 2, 0
    )
