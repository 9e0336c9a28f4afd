"""Measure how well a model classifies the pixels that masks mark."""

import numpy as np

from convtool.engine.maps import Maps
from convtool.engine.workers import Workers
from convtool.errors import ConvtoolError, about
from convtool.network.model import Model
from convtool.training.evaluation import Evaluation, check_class_count, run_on_picture
from convtool.training.label_matching import LabelMatcher
from convtool.training.mask_files import MaskedImages
from convtool.training.mask_placing import map_lines_over_mask
from convtool.training.masks import Mask

# A single map holds raw scores, which part the classes at 0, or probabilities, which part them at 0.5. Only
# all the values tell which, so they are counted in the bins between these edges.
BIN_EDGES = np.array([np.nextafter(np.float32(0), -1), 0, 0.5, 1], np.float32)
BIN_COUNT = len(BIN_EDGES) + 1
BELOW_0, AT_0, UP_TO_HALF, UP_TO_1, ABOVE_1 = range(BIN_COUNT)

Histograms = dict[int, np.ndarray]
"""For each label of the masks, this counts its pixels by the class, or the bin, that the model gave them."""


def evaluate_pixels(model: Model, images: MaskedImages, unmarked: str | None, workers: Workers) -> Evaluation:
    """Compare each marked pixel with the prediction that lies on it. `unmarked` is `--unmarked`."""
    if model.network.is_flat(model.network.output):
        raise ConvtoolError("the model gives one class for an image, not maps; leave out --masks")
    matcher = LabelMatcher(model, unmarked)
    histograms, map_count = _count_over_images(model, images, matcher, workers)
    if histograms.keys() <= matcher.unmarked:
        raise images.nothing_marked()
    if map_count == 1:
        histograms = _as_two_classes(histograms, model.network.gives_probabilities(model.network.output))

    class_count = _class_count(map_count)
    confusion = np.zeros((class_count, class_count), np.int64)
    with about(images.mask_location):
        for label, output in matcher.outputs_for(histograms.keys(), class_count).items():
            confusion[output] += histograms[label]
    if not confusion.any():
        raise ConvtoolError("no marked pixel lies on the model's maps")
    return Evaluation(matcher.class_names(class_count), confusion)


def _class_count(map_count: int) -> int:
    return max(2, map_count)  # A single map tells two classes apart.


def _count_over_images(
    model: Model, images: MaskedImages, matcher: LabelMatcher, workers: Workers
) -> tuple[Histograms, int]:
    """Run the model on every image. Return the counts of its predictions, and how many maps it gives."""
    histograms: Histograms = {}
    map_count = 0
    for image in images.read(matcher.mask_options):
        with about(image.name):
            result = run_on_picture(model, image.picture, images.reading, workers)
        map_count = result.shape[0]
        check_class_count(map_count)
        labels = image.mask.labels.tolist()
        with about(image.mask_path):
            matcher.check_one_mask(labels, _class_count(map_count))
        for label, counts in zip(labels, _count_predictions(image.mask, result.whole()), strict=True):
            histograms[label] = histograms.get(label, 0) + counts
    return histograms, map_count


def _count_predictions(mask: Mask, maps: Maps) -> np.ndarray:
    """Count the predictions in a table with a row for each label, and a column for each class or bin.

    Only the strips that have a label are computed.
    """
    map_rows, map_columns = map_lines_over_mask(mask.ranks.shape, maps.channels.placement)
    covered_columns = slice(*np.searchsorted(map_columns, [0, maps.shape[2]]))
    is_single_map = maps.map_count == 1
    table_width = BIN_COUNT if is_single_map else maps.map_count
    table_size = (len(mask.labels) + 1) * table_width

    def count_strip(strip: tuple[int, int]) -> np.ndarray:
        start, stop = strip
        covered_rows = slice(*np.searchsorted(map_rows, strip))
        ranks = mask.ranks[covered_rows, covered_columns]
        if not ranks.any():
            return np.zeros(table_size, np.int64)
        scores = maps.read(start, stop)[0]
        predictions = np.searchsorted(BIN_EDGES, scores[0]) if is_single_map else scores.argmax(0)
        over_mask = np.ix_(map_rows[covered_rows] - start, map_columns[covered_columns])
        cells = ranks.astype(np.intp) * table_width + predictions[over_mask]
        is_finite = np.isfinite(scores).all(0)[over_mask]
        return np.bincount(cells[is_finite], minlength=table_size)

    table = np.zeros(table_size, np.int64)
    for counts in maps.workers.map(count_strip, list(maps.strips())):
        table += counts
    return table.reshape(-1, table_width)[1:]  # Row 0 counted the pixels that have no label.


def _as_two_classes(histograms: Histograms, ends_in_sigmoid: bool) -> Histograms:
    """Add up the bins of a single map into the counts of class 0 and class 1."""
    leaves_0_to_1 = any(bins[BELOW_0] or bins[ABOVE_1] for bins in histograms.values())
    are_probabilities = ends_in_sigmoid or not leaves_0_to_1
    first_bin_of_class_1 = UP_TO_1 if are_probabilities else UP_TO_HALF
    return {label: np.add.reduceat(bins, [0, first_bin_of_class_1]) for label, bins in histograms.items()}
