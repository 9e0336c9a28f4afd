"""What an ONNX file's metadata says of its preparation and its classes. A converted hub model has both."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from convtool.graphs.preparation import Preparation

PREPARATION_KEY = "convtool.preparation"
LABELS_KEY = "convtool.labels"
# Ultralytics writes the names of its classes as `{0: 'person', 1: 'bicycle'}`.
NUMBERED_NAME = re.compile(r"""\d+: (['"])(.*?)\1[,}]""")


def write_notes(preparation: Preparation, labels: Sequence[str]) -> dict[str, str]:
    """Return the metadata that records a preparation and the names of the classes."""
    return {PREPARATION_KEY: json.dumps(preparation._asdict()), LABELS_KEY: json.dumps(list(labels))}


def read_notes(metadata: Mapping[str, str], inferred: Preparation) -> tuple[Preparation, Sequence[str]]:
    """Put what the metadata states in place of the inferred preparation, and read the classes' names."""
    stated = json.loads(metadata.get(PREPARATION_KEY, "{}"))
    preparation = inferred._replace(**{key: _with_tuples(value) for key, value in stated.items()})
    if LABELS_KEY in metadata:
        return preparation, [str(label) for label in json.loads(metadata[LABELS_KEY])]
    return preparation, [name for _, name in NUMBERED_NAME.findall(metadata.get("names", ""))]


def _with_tuples(value: Any) -> Any:
    return tuple(map(_with_tuples, value)) if isinstance(value, list) else value
