"""The numbers that onnx.proto gives to the types of tensors and of attributes."""

import numpy as np
from numpy.typing import DTypeLike


class DataType:
    FLOAT = 1
    UINT8 = 2
    INT8 = 3
    UINT16 = 4
    INT16 = 5
    INT32 = 6
    INT64 = 7
    BOOL = 9
    FLOAT16 = 10
    DOUBLE = 11
    UINT32 = 12
    BFLOAT16 = 16


class AttributeType:
    FLOAT = 1
    INT = 2
    STRING = 3
    GRAPH = 5
    FLOATS = 6
    INTS = 7


FLOAT_TYPES = {DataType.FLOAT, DataType.FLOAT16, DataType.DOUBLE, DataType.BFLOAT16}

DTYPES = {
    DataType.FLOAT: "f4",
    DataType.UINT8: "u1",
    DataType.INT8: "i1",
    DataType.UINT16: "u2",
    DataType.INT16: "i2",
    DataType.INT32: "i4",
    DataType.INT64: "i8",
    DataType.BOOL: "?",
    DataType.FLOAT16: "f2",
    DataType.DOUBLE: "f8",
    DataType.UINT32: "u4",
}
"""NumPy's code for each data type that convtool can feed or write."""

_DATA_TYPES = {np.dtype(code): data_type for data_type, code in DTYPES.items()}


def data_type_of(dtype: DTypeLike) -> int:
    """Return ONNX's number for a NumPy dtype."""
    return _DATA_TYPES[np.dtype(dtype)]
