"""The pieces of an ONNX file. The numbers are those of the fields in onnx.proto."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from convtool.onnx_format.wire import encode

DTYPES = {1: "f4", 2: "u1", 3: "i1", 4: "u2", 5: "i2", 6: "i4", 7: "i8", 9: "?", 10: "f2", 11: "f8", 12: "u4"}
OPSET, IR_VERSION = 20, 9
TYPE_NUMBERS = {np.dtype(name): number for number, name in DTYPES.items()}
ATTRIBUTES = {float: (1, 2), int: (2, 3), str: (3, 4), list: (7, 8), tuple: (7, 8)}  # its type, and its field


def model(
    nodes: list[bytes], tensors: list[bytes], image: bytes, outputs: list[bytes], others: list[bytes]
) -> bytes:
    graph = encode({1: nodes, 2: "graph", 5: tensors, 11: image, 12: outputs, 13: others})
    return encode({1: IR_VERSION, 7: graph, 8: encode({2: OPSET})})


def node(operator: str, inputs: Sequence[str], output: str, **attributes: Any) -> bytes:
    return encode(
        {1: list(inputs), 2: output, 3: output, 4: operator, 5: list(map(_attribute, attributes.items()))}
    )


def _attribute(item: tuple[str, Any]) -> bytes:
    name, content = item
    kind, field = ATTRIBUTES[type(content)]
    return encode({1: name, field: content, 20: kind})


def tensor(name: str, array: np.ndarray) -> bytes:
    return encode({1: array.shape, 2: TYPE_NUMBERS[array.dtype], 8: name, 9: array.tobytes()})


def value(name: str, dtype: DTypeLike, sides: Sequence[int | None]) -> bytes:
    """What a graph declares of a tensor. A side of None is free."""
    shape = encode({1: [encode({1: side or []}) for side in sides]})
    return encode({1: name, 2: encode({1: encode({1: TYPE_NUMBERS[np.dtype(dtype)], 2: shape})})})
