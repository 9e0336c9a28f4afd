"""Measure how often a model gives an image the right class, and which classes it confuses."""

from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np

from convtool import limits
from convtool.arithmetic.pointwise import softmax
from convtool.arithmetic.scores import score_per_class
from convtool.drawing.figures.confusion import MAX_MISTAKES, Mistake
from convtool.engine.maps import STRIP_BYTES
from convtool.engine.result import Result
from convtool.engine.workers import SERIAL, Workers
from convtool.errors import ConvtoolError, about
from convtool.files.array_reading import form_of
from convtool.files.loading import to_maps
from convtool.files.picture import Picture
from convtool.network.model import Model
from convtool.network.saved import SavedModel
from convtool.training.archives import ArchiveDataset
from convtool.training.class_matching import match_classes
from convtool.training.datasets import Batch, Dataset, ImageReader

MAX_CLASSES = 10_000  # The confusion matrix has the square of this many cells.
LONGEST_THUMBNAIL_SIDE = 256
SUM_TOLERANCE = 1e-3  # Scores whose sum is this close to 1 may be probabilities already.


class Evaluation(NamedTuple):
    """How a model did on some images, or on some pixels."""

    classes: Sequence[str]
    confusion: np.ndarray
    """The counts, of shape (K, K), with a row for each true class and a column for each prediction."""
    mistakes: Sequence[Mistake] = ()
    """The most confident of the wrong predictions, the worst first."""

    @property
    def total(self) -> int:
        """The number of images or pixels that were judged."""
        return int(self.confusion.sum())

    @property
    def accuracy(self) -> float:
        """The share of them that the model got right."""
        return int(self.confusion.trace()) / self.total

    @property
    def iou(self) -> list[float | None]:
        """Each class's intersection over union, or None if neither the truth nor the model has the class."""
        intersections = self.confusion.diagonal()
        unions = self.confusion.sum(0) + self.confusion.sum(1) - intersections
        pairs = zip(intersections.tolist(), unions.tolist(), strict=True)
        return [intersection / union if union else None for intersection, union in pairs]

    @property
    def mean_iou(self) -> float:
        """The mean intersection over union of the classes that have one."""
        return fmean(iou for iou in self.iou if iou is not None)


def check_class_count(count: int) -> None:
    """Raise an error if the confusion matrix of so many classes would be too large."""
    limits.check("the number of classes", count, MAX_CLASSES)


def run_on_picture(model: Model, picture: Picture, reading: ImageReader, workers: Workers) -> Result:
    """Prepare a picture and run the model on it, by the same calls as `run`."""
    return model.result(to_maps(picture, reading.loading, workers))


def evaluate_classes(model: Model, data: Dataset, reading: ImageReader, workers: Workers) -> Evaluation:
    """Classify every image of a dataset, and compare the predictions with the true classes."""
    if not model.network.is_flat(model.network.output):
        raise ConvtoolError("the model gives maps, not one class; to judge it on marked pixels, add --masks")
    if isinstance(data, ArchiveDataset) and not isinstance(model, SavedModel):
        data.require_known_scale(reading)

    tally = None
    for batch, probabilities in _classify(model, data, reading, workers):
        if tally is None:  # The number of outputs may depend on the size of the images.
            output_count = probabilities.shape[1]
            check_class_count(output_count)
            tally = _Tally(*match_classes(data, model, output_count))
        tally.add(batch, probabilities, reading)
    if tally is None or not tally.confusion.any():
        raise ConvtoolError(f"{data.path} has no image that can be used")
    return Evaluation(tally.classes, tally.confusion, tally.mistakes)


def _classify(
    model: Model, dataset: Dataset, reading: ImageReader, workers: Workers
) -> Iterator[tuple[Batch, np.ndarray]]:
    """Yield each batch of N images with its (N, K) probabilities."""
    gives_probabilities = model.network.gives_probabilities(model.network.output)

    def classify_in_parts(batch: Batch) -> list[tuple[Batch, np.ndarray]]:
        results = []
        with about(batch.names[0]):
            bytes_per_image = model.largest_stage_bytes(reading.loading.form_after(form_of(batch.picture)))
            for part in batch.split(1 + STRIP_BYTES // bytes_per_image):
                output = run_on_picture(model, part.picture, reading, SERIAL).whole().to_array()
                scores = output.reshape(len(part.targets), -1)
                results.append((part, _as_probabilities(scores, gives_probabilities)))
        return results

    for results in dataset.map(classify_in_parts, reading, workers):
        yield from results


def _as_probabilities(scores: np.ndarray, gives_probabilities: bool) -> np.ndarray:
    """Turn (N, K) scores into probabilities, whether or not the model ends in a softmax or a sigmoid."""
    if scores.shape[1] == 1:
        return score_per_class(scores, gives_probabilities)
    # NaN fails each of these comparisons, so an image that will be left out has no say.
    is_out_of_range = ((scores < 0) | (scores > 1)).any()
    if is_out_of_range or (abs(scores.sum(1) - 1) > SUM_TOLERANCE).any():
        return softmax(scores.copy())
    return scores


class _Tally:
    """The confusion matrix and the worst mistakes of the batches so far."""

    def __init__(self, classes: Sequence[str], output_of_target: np.ndarray) -> None:
        self.classes = classes
        self.output_of_target = output_of_target
        self.confusion = np.zeros((len(classes), len(classes)), np.int64)
        self.mistakes: list[Mistake] = []

    def add(self, batch: Batch, probabilities: np.ndarray, reading: ImageReader) -> None:
        score_count = probabilities.shape[1]
        if score_count != len(self.classes):
            raise ConvtoolError(
                f"{batch.names[0]} gives {score_count} scores, not {len(self.classes)}; pass --resize"
            )
        is_finite = np.isfinite(probabilities).all(1)
        for index in np.flatnonzero(~is_finite).tolist():
            reading.leave_out(batch.names[index], "its scores are not finite")

        truths = self.output_of_target[batch.targets]
        predictions = probabilities.argmax(1)
        np.add.at(self.confusion, (truths[is_finite], predictions[is_finite]), 1)
        for index in np.flatnonzero(is_finite & (truths != predictions)).tolist():
            confidence = float(probabilities[index].max())
            if len(self.mistakes) < MAX_MISTAKES or confidence > self.mistakes[-1].confidence:
                truth = self.classes[truths[index]]
                prediction = self.classes[predictions[index]]
                thumbnail = _thumbnail(batch.picture, index)
                self.mistakes.append(Mistake(batch.names[index], truth, prediction, confidence, thumbnail))
                self.mistakes.sort(key=lambda mistake: -mistake.confidence)
                del self.mistakes[MAX_MISTAKES:]


def _thumbnail(picture: Picture, index: int) -> np.ndarray:
    """Return a small copy of one image, of shape (h, w, 3), from 0 to 1."""
    image = picture.samples[index]
    step = 1 + max(image.shape[1:]) // LONGEST_THUMBNAIL_SIDE
    shown_planes = 3 if len(image) == 3 else 1
    planes = image[:shown_planes, ::step, ::step].astype(np.float32)
    low, high = (0, picture.full_scale) if image.dtype == np.uint8 else (planes.min(), planes.max())
    stretched = (planes - low) / (high - low or 1)
    return np.broadcast_to(stretched, (3, *planes.shape[1:])).transpose(1, 2, 0)
