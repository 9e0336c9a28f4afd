"""How well a model labels the pixels that masks mark."""

from collections import defaultdict

import numpy as np

from convtool import limits
from convtool.engine.maps import Maps
from convtool.engine.workers import Workers
from convtool.errors import ConvtoolError, about
from convtool.network.model import Model
from convtool.training.evaluation import MOST_CLASSES, Evaluation, result_of
from convtool.training.mask_classes import Matching
from convtool.training.mask_files import MaskedImages
from convtool.training.mask_placing import covering_lines
from convtool.training.masks import Mask

# A single map holds raw scores, which part the classes at 0, or probabilities, which part them at 0.5. Only
# all the values tell which, so they are counted in the bins between these edges.
BIN_EDGES = np.array([np.nextafter(np.float32(0), -1), 0, 0.5, 1], np.float32)
BINS = BELOW_0, AT_0, UP_TO_HALF, UP_TO_1, ABOVE_1 = range(5)


def evaluate_pixels(model: Model, images: MaskedImages, unmarked: str | None, workers: Workers) -> Evaluation:
    """Compare each marked pixel with the answer that lies on it. `unmarked` is the option of that name."""
    if model.network.is_flat(model.network.output):
        raise ConvtoolError("the model gives one class for an image, not maps; leave out --masks")
    matching, map_count = Matching(model, unmarked), 0
    answers: dict[int, np.ndarray] = defaultdict(lambda: np.zeros((), np.int64))
    for image in images.read(matching.style):
        with about(image.name):
            result = result_of(model, image.picture, images.reading, workers)
        map_count = result.shape[0]
        limits.check("the number of classes", map_count, MOST_CLASSES)
        with about(image.mask_path):
            matching.check(image.mask.labels.tolist(), max(2, map_count))
        for label, row in zip(image.mask.labels.tolist(), _count(image.mask, result.whole()), strict=True):
            answers[label] = answers[label] + row
    if not answers.keys() - matching.unmarked:
        raise images.nothing_marked()
    if map_count == 1:
        answers = _as_two_classes(answers, model.network.gives_probabilities(model.network.output))
    outputs = max(2, map_count)
    confusion = np.zeros((outputs, outputs), np.int64)
    with about(images.masks):
        for label, output in matching.outputs_for(answers, outputs).items():
            confusion[output] += answers[label]
    if not confusion.any():
        raise ConvtoolError("no marked pixel lies on the model's maps")
    return Evaluation(matching.names(outputs), confusion)


def _count(mask: Mask, maps: Maps) -> np.ndarray:
    """Count how often each of the mask's labels gets each answer. Only strips with a label are computed."""
    rows, columns = covering_lines(mask.places.shape, maps.channels.placement)
    inside = slice(*np.searchsorted(columns, [0, maps.shape[2]]))
    kinds = len(BINS) if maps.map_count == 1 else maps.map_count
    size = (len(mask.labels) + 1) * kinds

    def count(strip: tuple[int, int]) -> np.ndarray:
        under = slice(*np.searchsorted(rows, strip))
        if not (places := mask.places[under, inside]).any():
            return np.zeros(size, np.int64)
        scores = maps.read(*strip)[0]
        answers = np.searchsorted(BIN_EDGES, scores[0]) if maps.map_count == 1 else scores.argmax(0)
        on_mask = np.ix_(rows[under] - strip[0], columns[inside])
        pairs = places.astype(np.intp) * kinds + answers[on_mask]
        return np.bincount(pairs[np.isfinite(scores).all(0)[on_mask]], minlength=size)

    return sum(maps.workers.map(count, list(maps.strips())), np.zeros(size, np.int64)).reshape(-1, kinds)[1:]


def _as_two_classes(bins: dict[int, np.ndarray], ends_in_sigmoid: bool) -> dict[int, np.ndarray]:
    are_probabilities = ends_in_sigmoid or not any(row[BELOW_0] or row[ABOVE_1] for row in bins.values())
    first_of_class_1 = UP_TO_1 if are_probabilities else UP_TO_HALF
    return {label: np.add.reduceat(row, [0, first_of_class_1]) for label, row in bins.items()}
