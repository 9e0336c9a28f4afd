"""The numbers of the fields that convtool reads or writes, under their names in onnx.proto.

Each class stands for one message. A test compares the numbers with those of the `onnx` package.
"""


class ModelProto:
    ir_version = 1
    producer_name = 2
    producer_version = 3
    graph = 7
    opset_import = 8
    metadata_props = 14
    functions = 25


class OperatorSetIdProto:
    domain = 1
    version = 2


class StringStringEntryProto:
    key = 1
    value = 2


class FunctionProto:
    node = 7
    attribute_proto = 11


class GraphProto:
    node = 1
    name = 2
    initializer = 5
    input = 11
    output = 12
    value_info = 13
    sparse_initializer = 15


class NodeProto:
    input = 1
    output = 2
    name = 3
    op_type = 4
    attribute = 5
    metadata_props = 9


class AttributeProto:
    name = 1
    f = 2
    i = 3
    s = 4
    t = 5
    g = 6
    floats = 7
    ints = 8
    tensors = 10
    graphs = 11
    type = 20
    sparse_tensor = 22
    sparse_tensors = 23


class TensorProto:
    dims = 1
    data_type = 2
    float_data = 4
    int32_data = 5
    int64_data = 7
    name = 8
    raw_data = 9
    double_data = 10
    external_data = 13
    data_location = 14


class SparseTensorProto:
    values = 1
    indices = 2


class ValueInfoProto:
    name = 1
    type = 2


class TypeProto:
    tensor_type = 1
    denotation = 6

    class Tensor:
        elem_type = 1
        shape = 2


class TensorShapeProto:
    dim = 1

    class Dimension:
        dim_value = 1
        dim_param = 2
