"""A dataset in an `.npz`, whose arrays have the names that Keras uses."""

import math
import os
from collections.abc import Callable, Iterator

import numpy as np

from convtool import limits
from convtool.banks.tensor_files import TensorFile
from convtool.engine.workers import Workers
from convtool.errors import ConvtoolError, about, parsing
from convtool.files.array_reading import (
    IMAGE_TYPES,
    PICTURE_CHANNELS,
    UNIT_LIMIT,
    ArrayReading,
    are_8_bit_levels,
    batch_layout,
    integer_depth,
    range_of,
)
from convtool.files.loading import with_equal_planes_noted
from convtool.files.picture import full_scale_of, require_real
from convtool.training.datasets import BATCH_BYTES, Batch, Dataset, ImageReader, Value, class_name

# Floats that stay this low are taken as stored. As levels, a dim one would pass for a picture from 0 to 1.
LEAST_FLOAT_LEVEL = 4 * UNIT_LIMIT


class ArchiveDataset(Dataset):
    """One pair of arrays from an archive: `x_train` and `y_train`, or `x_test` and `y_test`."""

    def __init__(self, file: TensorFile, path: str, part: str) -> None:
        """Read the pair into memory. `part` is "train" or "test"."""
        images_name = f"x_{part}"
        labels_name = f"y_{part}"
        with about(path):
            for name in (images_name, labels_name):
                if name not in file.shapes:
                    raise ConvtoolError(f"it has no {name}; save x_train, y_train, x_test and y_test")
            images = _read_array(file, images_name)
            labels = _read_array(file, labels_name)
            with about(images_name):
                self._value_range = _checked_range(images)
            with about(labels_name):
                self.classes, self._targets = _classes_and_targets(labels, len(images))
        self.path = path
        self.image_count = len(images)
        self.has_class_numbers = labels.dtype.kind not in "SU"
        self._file = file
        self._images = images
        self._images_name = images_name

    def arrays_for_training(self) -> ArrayReading:
        """Choose the scale once, from all the training images. The model records it for every later array."""
        dtype = self._images.dtype
        low, high = self._value_range
        arrays = ArrayReading(_channel_count(self._images), self._images.shape[1:])
        if dtype.char in IMAGE_TYPES:
            scale = full_scale_of(dtype)
        elif low >= 0 and high <= UNIT_LIMIT:
            return arrays
        elif dtype.kind == "f":
            scale = 255 if _look_like_8_bit_pictures(self._images) and high > LEAST_FLOAT_LEVEL else 1
        else:
            scale = integer_depth(dtype, self._value_range)
        return arrays._replace(float_scale=scale, integer_scale=scale)

    def require_known_scale(self, reading: ImageReader) -> None:
        """Refuse floats from 0 to 255 for a model that does not say whether it wants them so or divided."""
        loading = reading.loading
        if _recorded_arrays(reading) is None or loading.white != 1 or loading.divide_by is not None:
            return
        if self._images.dtype.kind == "f" and _look_like_8_bit_pictures(self._images):
            _, high = self._value_range
            raise ConvtoolError(
                f"{self.path}: {self._images_name} holds floats up to {high:g}, and the model may "
                "want 0 to 1; save it as uint8, or pass --divide-by 255, or --divide-by 1 to feed it as it is"
            )

    def map(self, task: Callable[[Batch], Value], reading: ImageReader, workers: Workers) -> Iterator[Value]:
        images = self._images
        arrays = _recorded_arrays(reading) or self._arrays_for_format_1()
        layout = "NHW" if images.ndim == 3 else arrays.layout(images.shape, images.dtype)
        scale = arrays.scale(images.dtype, lambda: self._value_range)
        if images.dtype.kind in "iu" and scale == 255 and are_8_bit_levels(self._value_range):
            images = images.astype(np.uint8, copy=False)  # Training holds the samples in this type.
        picture = with_equal_planes_noted(arrays.picture(images, layout, scale))
        names = [f"{self._images_name}[{index}]" for index in range(self.image_count)]
        batches = Batch(picture, self._targets, names).split(1 + BATCH_BYTES // images[0].nbytes)
        return workers.map(task, list(batches))

    def _arrays_for_format_1(self) -> ArrayReading:
        """Choose the scale from `x_train`, as the training of a model in format 1 did without noting it."""
        images = self._images
        has_separate_training_set = self._images_name != "x_train" and "x_train" in self._file.shapes
        if has_separate_training_set and images.dtype.char not in IMAGE_TYPES:
            with about(f"{self.path}: x_train"):
                images = _read_array(self._file, "x_train")
                _checked_range(images)
        if images.dtype.char in IMAGE_TYPES:
            scale = full_scale_of(images.dtype)
        else:
            scale = 255 if _look_like_8_bit_pictures(images) else 1
        return ArrayReading(_channel_count(self._images), self._images.shape[1:], scale, scale)


def has_test_set(path: str) -> bool:
    """Tell whether a dataset is an archive that has `x_test`."""
    return not os.path.isdir(path) and "x_test" in TensorFile(path).shapes


def _recorded_arrays(reading: ImageReader) -> ArrayReading | None:
    """Return how the model reads arrays, or None if it does not say, as in format 1."""
    arrays = reading.loading.arrays
    return None if arrays is None or arrays.is_format_1 else arrays


def _read_array(file: TensorFile, name: str) -> np.ndarray:
    with parsing("npz"), np.load(file.path, allow_pickle=False) as archive:
        # The zip entry and the array's header each state a size, and either may be false.
        size = max(archive.zip.getinfo(f"{name}.npy").file_size, math.prod(file.shapes[name]))
        limits.check(f"the size of {name} in bytes", size, limits.DATASET_BYTES)
        return np.asarray(archive[name])


def _checked_range(images: np.ndarray) -> tuple[float, float]:
    """Return the lowest and the highest value, or raise an error if this is no array of images."""
    require_real(images.dtype)
    if images.ndim not in (3, 4) or not images.size:
        raise ConvtoolError(f"its shape is {images.shape}, not (N,H,W), (N,H,W,C) or (N,C,H,W)")
    low, high = float(images.min()), float(images.max())
    if not np.isfinite([low, high]).all():
        raise ConvtoolError("it holds values that are not finite")
    return low, high


def _channel_count(images: np.ndarray) -> int:
    if images.ndim == 3:
        return 1
    return int(images.shape[batch_layout(images.shape).index("C")])


def _look_like_8_bit_pictures(images: np.ndarray) -> bool:
    return _channel_count(images) in PICTURE_CHANNELS and are_8_bit_levels(range_of(images))


def _classes_and_targets(labels: np.ndarray, image_count: int) -> tuple[list[str], np.ndarray]:
    """Return the names of the classes in order, and the number of each image's class, of shape (N,).

    The labels are numbers or text, of shape (N,) or (N, 1); or they are one-hot rows, of shape (N, K).
    """
    if labels.ndim not in (1, 2) or len(labels) != image_count or not labels.size:
        raise ConvtoolError(f"its shape is {labels.shape}, and there are {image_count} images")
    if labels.ndim == 2 and labels.shape[1] > 1:
        require_real(labels.dtype)
        if not np.allclose(labels.sum(1), 1):
            raise ConvtoolError("its rows are not one-hot; give each image one class")
        labels = labels.argmax(1)
    if labels.dtype.kind in "bf":
        if not (np.isfinite(labels) & (labels == np.trunc(labels))).all():
            raise ConvtoolError("its classes are not whole numbers")
        labels = labels.astype(np.int64)
    distinct, targets = np.unique(labels.ravel(), return_inverse=True)
    if distinct.dtype.kind != "S":  # NumPy would decode bytes as ASCII, so `class_name` decodes those.
        distinct = distinct.astype(str)
    return [class_name(name) for name in distinct.tolist()], targets
