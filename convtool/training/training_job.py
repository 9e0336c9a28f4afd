"""One training, from its samples to the model that is saved."""

import math
from collections.abc import Collection, Sequence

import numpy as np

from convtool import limits
from convtool.channels import Form
from convtool.drawing.figures.learning import History
from convtool.errors import ConvtoolError, listing
from convtool.files.array_reading import ArrayReading
from convtool.files.preparing import Loading
from convtool.network.saved import SavedModel
from convtool.training.loss import CrossEntropy
from convtool.training.mask_classes import MaskClasses
from convtool.training.network_parts import NetworkParts
from convtool.training.sample_loading import Storage
from convtool.training.samples import UNMARKED, Samples, Subset
from convtool.training.schedule import Settings, schedule_for
from convtool.training.standardising import standardised
from convtool.training.trainer import Trainer

# The files of a training are read one by one, so all must get one scale before the range of any is known.
TRAINING_ARRAYS = ArrayReading(integer_scale=255)


class TrainingJob:
    """A trainer that is ready to run, and what it takes to make a model of its weights."""

    def __init__(
        self,
        parts: NetworkParts,
        classes: Sequence[str],
        form: Form,
        loading: Loading,
        training: Subset,
        validation: Subset | None,
        settings: Settings,
        masks: MaskClasses | None = None,
    ) -> None:
        """`form` is that of a prepared image. The samples are the output of the network's fixed front."""
        self.parts = parts
        self.classes = classes
        self.form = form
        self.loading = loading
        self.masks = masks
        self._standardised = standardised(parts, training, loading)
        loss = CrossEntropy.balanced(training.samples.targets[training.items], len(classes))
        schedule = schedule_for(parts.trained.stages(training.sample_shape), len(training.items), settings)
        network = self._standardised.network
        self.trainer = Trainer(network, parts.learned, loss, training, validation, schedule, settings.seed)

    def model(self) -> SavedModel:
        """Return the model with the weights that the trainer kept."""
        assert self.trainer.checkpoint is not None
        trained = self.parts.trained.with_parameters(self.trainer.checkpoint.parameters)
        trained, loading = self._standardised.folded_into(trained, self.parts.learned[0], self.loading)
        network = self.parts.finished(trained, self.classes)
        masks = self.masks.reading if self.masks else None
        return SavedModel(network, self.form.shape[0], loading, self.classes, masks)

    def history(self) -> History:
        """Return what the figure of the training shows."""
        shape = self.trainer.training.sample_shape
        snapshots = []
        for epochs, weights in self.trainer.snapshots:
            if weights.ndim != 4:  # A dense layer's weights take the shape of the maps that it weighs.
                weighs_samples = weights[0].size == math.prod(shape)
                unit_shape = shape if weighs_samples else (weights[0].size,)
                weights = weights.reshape(len(weights), *unit_shape)
            snapshots.append((epochs, weights))
        curves = np.array(self.trainer.epochs, float)[:, 1:]  # The first column is the epoch's number.
        return History(self.parts.learned[0], snapshots, curves)


def require_every_class(samples: Samples, classes: Sequence[str]) -> None:
    """Raise an error if a class has no samples."""
    counts = np.bincount(samples.targets[samples.targets != UNMARKED], minlength=len(classes))
    if lacking := [name for name, count in zip(classes, counts, strict=True) if not count]:
        raise ConvtoolError(f"nothing that can be used is left of class {listing(lacking)}")


def loading_as_trained(loading: Loading, form: Form, storages: Collection[Storage]) -> Loading:
    """Complete the settings that the model records with what the training images showed."""
    arrays = loading.arrays or TRAINING_ARRAYS
    if arrays.channels is None:
        arrays = arrays._replace(channels=max(storage.channels for storage in storages))
        scales = {storage.full_scale for storage in storages}
        if len(scales) == 1:
            (scale,) = scales
            arrays = arrays._replace(float_scale=scale, integer_scale=scale)
    gray = loading.gray or form.shape[0] == 1
    return loading._replace(gray=gray, arrays=arrays, max_megapixels=limits.MEGAPIXELS)
