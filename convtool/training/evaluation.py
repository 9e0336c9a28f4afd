"""How often a model is right, and what it takes for what."""

from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np

from convtool import limits
from convtool.arithmetic.pointwise import softmax
from convtool.arithmetic.scores import score_per_class
from convtool.drawing.figures.confusion import MOST_MISTAKES, Mistake
from convtool.engine.maps import STRIP_BYTES
from convtool.engine.result import Result
from convtool.engine.workers import SERIAL, Workers
from convtool.errors import ConvtoolError, about, listing
from convtool.files.array_reading import form_of
from convtool.files.loading import to_maps
from convtool.files.picture import Picture
from convtool.network.model import Model
from convtool.network.saved import SavedModel
from convtool.training.archives import Archive
from convtool.training.data import Data, Group, Reading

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

    @property
    def iou(self) -> list[float | None]:
        """Each class's intersection over union, or None if neither the truth nor the model has the class."""
        both = self.confusion.diagonal()
        either = self.confusion.sum(0) + self.confusion.sum(1) - both
        return [
            int(shared) / int(union) if union else None for shared, union in zip(both, either, strict=True)
        ]

    @property
    def mean_iou(self) -> float:
        return fmean(each for each in self.iou if each is not None)


def match_classes(data: Data, model: Model, count: int) -> tuple[list[str], np.ndarray]:
    """Return the names of the model's `count` classes, and which of them each of the data's classes is."""
    limits.check("the number of classes", count, MOST_CLASSES)
    names, numbers = data.classes, [str(number) for number in range(count)]
    is_unnamed = len(model.labels) != count or list(model.labels) == [f"LABEL_{each}" for each in numbers]
    labels = list(model.labels) if len(model.labels) == count else numbers
    are_numbers = all(name.isdecimal() for name in names)
    are_outputs = are_numbers and all(int(name) < count for name in names)
    if is_unnamed and are_numbers and not data.has_class_numbers:
        _require_one_order(names, numbers)
    if set(names) <= set(labels):
        return labels, np.array([labels.index(name) for name in names])
    if are_outputs and (is_unnamed or not all(map(str.isdecimal, labels))):
        return labels, np.array([int(name) for name in names])
    if (is_unnamed or labels == numbers) and len(names) == count:
        return list(names), np.arange(count)
    raise ConvtoolError(
        f"the data has the classes {listing(list(names))}, but the model has {listing(labels)}"
    )


def _require_one_order(names: Sequence[str], numbers: Sequence[str]) -> None:
    """Refuse numbered folders if it matters whether the model's training sorted them as text or by number."""
    # A folder that is missing here still took a place in the order when the model was trained.
    everything = numbers if set(names) <= set(numbers) else names
    as_text, by_number = sorted(everything), sorted(everything, key=int)
    if {one for one, other in zip(as_text, by_number, strict=True) if one != other} & set(names):
        raise ConvtoolError(
            f"the model does not name its {len(numbers)} classes, and the folders sort differently as text "
            f"({listing(as_text, 4)}) and by number; give --labels a file of their names in the model's order"
        )


def evaluate_classes(model: Model, data: Data, reading: Reading, workers: Workers) -> Evaluation:
    if not model.network.is_flat(model.network.output):
        raise ConvtoolError("the model gives maps, not one class; to judge it on marked pixels, add --masks")
    if isinstance(data, Archive) and not isinstance(model, SavedModel):
        data.require_known_scale(reading)
    is_sigmoid = model.network.gives_probabilities(model.network.output)

    def judge(group: Group) -> list[tuple[Group, np.ndarray]]:
        with about(group.names[0]):
            largest = model.largest_stage_bytes(reading.loading.form_after(form_of(group.picture)))
            judged = []
            for part in group.cut(1 + STRIP_BYTES // largest):
                scores = result_of(model, part.picture, reading, SERIAL).whole().to_array()
                judged.append((part, _probabilities(scores.reshape(len(part.labels), -1), is_sigmoid)))
            return judged

    found, mistakes = None, list[Mistake]()
    for group, chances in (each for pairs in data.map(judge, reading, workers) for each in pairs):
        if found is None:
            classes, numbers = match_classes(data, model, chances.shape[1])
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


def result_of(model: Model, picture: Picture, reading: Reading, workers: Workers) -> Result:
    """Prepare a picture and run the model on it, by the same calls as `run`."""
    return model.result(to_maps(picture, reading.loading, workers))


def _probabilities(scores: np.ndarray, is_sigmoid: bool) -> np.ndarray:
    """Turn (N, K) scores into probabilities, whether or not the model ends in a softmax or a sigmoid."""
    if scores.shape[1] == 1:
        return score_per_class(scores, is_sigmoid)
    is_share = not ((scores < 0) | (scores > 1)).any()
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
