"""The kinds of ONNX operator that convtool tells apart."""

# These give the position of each operator's weights among its inputs.
CONVOLUTIONS = {"Conv": 1, "ConvTranspose": 1, "ConvInteger": 1, "FusedConv": 1, "QLinearConv": 3}
PRODUCTS = {"Gemm": 1, "MatMul": 1, "MatMulInteger": 1, "QLinearMatMul": 3, "QGemm": 3}
WEIGHTED = CONVOLUTIONS | PRODUCTS

WINDOWED = {*CONVOLUTIONS, "MaxPool", "AveragePool", "LpPool"}
"""These slide a window over their input."""
GLOBAL_POOLS = {"GlobalAveragePool", "GlobalMaxPool"}
POOLS = {"MaxPool", "AveragePool", *GLOBAL_POOLS}
CHANNELS_FIRST = WINDOWED | GLOBAL_POOLS
"""These take and give only tensors whose second axis holds the channels."""
RESHAPING = {"Reshape", "Squeeze", "Unsqueeze"}
RESIZING = {"Resize", "Upsample", "DepthToSpace", "SpaceToDepth"}

ARITHMETIC = {"Add", "Sub", "Mul", "Div"}
CONVERTING = {"Cast", "CastLike", "Identity", "Dropout"}
QUANTIZING = {"QuantizeLinear", "DequantizeLinear", "DynamicQuantizeLinear"}
CONTAINERS = {"SplitToSequence", "SequenceConstruct", "SequenceInsert", "SequenceErase", "ZipMap", "Optional"}
"""These give a container, such as a sequence of tensors, which has no shape."""
HELPERS = CONVERTING | QUANTIZING | RESHAPING | CONTAINERS | {"Transpose", "Expand"}
"""These only move or convert values, so a person would not call them layers."""

TO_PROBABILITIES = {"Softmax", "LogSoftmax", "Sigmoid"}
"""These turn class scores into probabilities, or into their logarithms."""
SQUASHING = {"Softmax", "Sigmoid", "HardSigmoid", "QLinearSigmoid", "QLinearSoftmax"}
"""These give values from 0 to 1."""
SUMMARIZING = POOLS | {"Flatten", "Gather", "Slice", "Split", "Mean", "ReduceMean", "ReduceMax", "ReduceMin"}
"""These select or average values, so probabilities stay probabilities."""
