"""What an ONNX file's metadata says of its preprocessing and its classes."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from convtool.graphs.preparation import Preparation

PREPARATION, LABELS = "convtool.preparation", "convtool.labels"
NUMBERED_NAME = re.compile(r"""\d+: (['"])(.*?)\1[,}]""")


def write_notes(preparation: Preparation, labels: Sequence[str]) -> dict[str, str]:
    return {PREPARATION: json.dumps(preparation._asdict()), LABELS: json.dumps(list(labels))}


def read_notes(metadata: Mapping[str, str], inferred: Preparation) -> tuple[Preparation, Sequence[str]]:
    stated = json.loads(metadata.get(PREPARATION, "{}"))
    preparation = inferred._replace(**{key: _tuples(value) for key, value in stated.items()})
    if LABELS in metadata:
        return preparation, [str(label) for label in json.loads(metadata[LABELS])]
    # Ultralytics writes `{0: 'person', 1: 'bicycle'}`.
    return preparation, [name for _, name in NUMBERED_NAME.findall(metadata.get("names", ""))]


def _tuples(value: Any) -> Any:
    return tuple(map(_tuples, value)) if isinstance(value, list) else value
