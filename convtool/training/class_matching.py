"""Match the classes of a dataset to the outputs of a model, for `evaluate`."""

from collections.abc import Sequence

import numpy as np

from convtool.errors import ConvtoolError, listing
from convtool.network.model import Model
from convtool.training.datasets import Dataset


def match_classes(dataset: Dataset, model: Model, output_count: int) -> tuple[list[str], np.ndarray]:
    """Return a name for each of the model's outputs, and the output for each of the dataset's classes."""
    classes = dataset.classes
    numbers = [str(number) for number in range(output_count)]
    has_names = len(model.labels) == output_count
    output_names = list(model.labels) if has_names else numbers
    # A hub model whose author named no classes has these placeholders.
    is_unnamed = not has_names or output_names == [f"LABEL_{number}" for number in numbers]
    classes_are_numbers = all(name.isdecimal() for name in classes)
    if is_unnamed and classes_are_numbers and not dataset.has_class_numbers:
        _require_one_order(classes, numbers)

    # Classes are matched by name if possible, then as the numbers of outputs, and last by their order.
    if set(classes) <= set(output_names):
        return output_names, np.array([output_names.index(name) for name in classes])
    classes_are_outputs = classes_are_numbers and all(int(name) < output_count for name in classes)
    is_named_by_numbers = not is_unnamed and all(name.isdecimal() for name in output_names)
    if classes_are_outputs and not is_named_by_numbers:
        return output_names, np.array([int(name) for name in classes])
    if (is_unnamed or output_names == numbers) and len(classes) == output_count:
        return list(classes), np.arange(output_count)
    raise ConvtoolError(
        f"the data has the classes {listing(list(classes))}, but the model has {listing(output_names)}"
    )


def _require_one_order(classes: Sequence[str], numbers: Sequence[str]) -> None:
    """Refuse numbered folders if it matters whether the model's training sorted them as text or by number."""
    # A folder that is missing here still took a place in the order when the model was trained.
    trained_on = numbers if set(classes) <= set(numbers) else classes
    as_text = sorted(trained_on)
    by_number = sorted(trained_on, key=int)
    moved = {name for name, other in zip(as_text, by_number, strict=True) if name != other}
    if not moved.isdisjoint(classes):
        raise ConvtoolError(
            f"the model does not name its {len(numbers)} classes, and the folders sort differently as text "
            f"({listing(as_text, 4)}) and by number; give --labels a file of their names in the model's order"
        )
