"""Images with their classes in an `.npz`, under the names that Keras uses."""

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
from convtool.training.data import GROUP_BYTES, Data, Group, Reading, Value, class_name

# Floats that stay this low are taken as stored. As levels, a dim one would pass for a picture from 0 to 1.
LEAST_FLOAT_LEVEL = 4 * UNIT_LIMIT


class Archive(Data):
    """One pair of an archive: `x_train` and `y_train`, or `x_test` and `y_test`."""

    def __init__(self, file: TensorFile, path: str, part: str) -> None:
        self.file, self.path, self.name = file, path, f"x_{part}"
        with about(path):
            for name in (self.name, f"y_{part}"):
                if name not in file.shapes:
                    raise ConvtoolError(f"it has no {name}; save x_train, y_train, x_test and y_test")
            self.images, labels = _read(file, self.name), _read(file, f"y_{part}")
            with about(self.name):
                self.value_range = _checked_range(self.images)
            with about(f"y_{part}"):
                self.classes, self.labels = _as_classes(labels, len(self.images))
        self.count, self.has_class_numbers = len(self.images), labels.dtype.kind not in "SU"

    def reading_to_train(self) -> ArrayReading:
        """Choose the scale once, from all the training images. The model records it for every later array."""
        dtype, (low, high) = self.images.dtype, self.value_range
        reading = ArrayReading(_channel_count(self.images), self.images.shape[1:])
        if dtype.char in IMAGE_TYPES:
            scale = full_scale_of(dtype)
        elif low >= 0 and high <= UNIT_LIMIT:
            return reading
        elif dtype.kind == "f":
            scale = 255 if _look_like_levels(self.images) and high > LEAST_FLOAT_LEVEL else 1
        else:
            scale = integer_depth(dtype, self.value_range)
        return reading._replace(float_scale=scale, integer_scale=scale)

    def require_known_scale(self, reading: Reading) -> None:
        """Refuse floats from 0 to 255 for a model that does not say whether it wants them so or divided."""
        how = reading.loading
        is_unsaid = _recorded(reading) is not None and how.white == 1 and how.divide_by is None
        if is_unsaid and self.images.dtype.kind == "f" and _look_like_levels(self.images):
            raise ConvtoolError(
                f"{self.path}: {self.name} holds floats up to {self.value_range[1]:g}, and the model may "
                "want 0 to 1; save it as uint8, or pass --divide-by 255, or --divide-by 1 to feed it as it is"
            )

    def map(self, task: Callable[[Group], Value], reading: Reading, workers: Workers) -> Iterator[Value]:
        arrays, images = _recorded(reading) or self._reading_without_record(), self.images
        layout = "NHW" if images.ndim == 3 else arrays.layout(images.shape, images.dtype)
        scale = arrays.scale(images.dtype, lambda: self.value_range)
        if images.dtype.kind in "iu" and scale == 255 and are_8_bit_levels(self.value_range):
            images = images.astype(np.uint8, copy=False)  # Training holds the samples in this type.
        picture = with_equal_planes_noted(arrays.picture(images, layout, scale))
        whole = Group(picture, self.labels, [f"{self.name}[{at}]" for at in range(self.count)])
        return workers.map(task, list(whole.cut(1 + GROUP_BYTES // images[0].nbytes)))

    def _reading_without_record(self) -> ArrayReading:
        """Choose the scale from `x_train`, as the training of a model in format 1 did without noting it."""
        has_other = self.name != "x_train" and "x_train" in self.file.shapes
        images = self.images
        if has_other and images.dtype.char not in IMAGE_TYPES:
            with about(f"{self.path}: x_train"):
                _checked_range(images := _read(self.file, "x_train"))
        if images.dtype.char in IMAGE_TYPES:
            scale = full_scale_of(images.dtype)
        else:
            scale = 255 if _look_like_levels(images) else 1
        return ArrayReading(_channel_count(self.images), self.images.shape[1:], scale, scale)


def _recorded(reading: Reading) -> ArrayReading | None:
    arrays = reading.loading.arrays
    return None if arrays is None or arrays.is_format_1 else arrays


def has_test_pair(path: str) -> bool:
    return not os.path.isdir(path) and "x_test" in TensorFile(path).shapes


def _read(file: TensorFile, name: str) -> np.ndarray:
    with parsing("npz"), np.load(file.path, allow_pickle=False) as archive:
        size = archive.zip.getinfo(f"{name}.npy").file_size
        limits.check(
            f"the size of {name} in bytes", max(size, math.prod(file.shapes[name])), limits.DATASET_BYTES
        )
        return np.asarray(archive[name])


def _checked_range(images: np.ndarray) -> tuple[float, float]:
    require_real(images.dtype)
    if images.ndim not in (3, 4) or not images.size:
        raise ConvtoolError(f"its shape is {images.shape}, not (N,H,W), (N,H,W,C) or (N,C,H,W)")
    low, high = float(images.min()), float(images.max())
    if not np.isfinite([low, high]).all():
        raise ConvtoolError("it holds values that are not finite")
    return low, high


def _channel_count(images: np.ndarray) -> int:
    return 1 if images.ndim == 3 else int(images.shape[batch_layout(images.shape).index("C")])


def _look_like_levels(images: np.ndarray) -> bool:
    return _channel_count(images) in PICTURE_CHANNELS and are_8_bit_levels(range_of(images))


def _as_classes(labels: np.ndarray, count: int) -> tuple[list[str], np.ndarray]:
    """Return the classes in order, and each image's place among them."""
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
    names = values.tolist() if values.dtype.kind == "S" else values.astype(str).tolist()
    return [class_name(name) for name in names], places
