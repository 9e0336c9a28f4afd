"""The kinds of ONNX operator that convtool tells apart."""

# Each with the position of its weights among its inputs.
CONVOLUTIONS = {"Conv": 1, "ConvTranspose": 1, "ConvInteger": 1, "FusedConv": 1, "QLinearConv": 3}
PRODUCTS = {"Gemm": 1, "MatMul": 1, "MatMulInteger": 1, "QLinearMatMul": 3, "QGemm": 3}
WEIGHTED = CONVOLUTIONS | PRODUCTS

WINDOWED = {*CONVOLUTIONS, "MaxPool", "AveragePool", "LpPool"}
GLOBAL_POOLS = {"GlobalAveragePool", "GlobalMaxPool"}
POOLS = {"MaxPool", "AveragePool", *GLOBAL_POOLS}
CHANNELS_FIRST = WINDOWED | GLOBAL_POOLS
RESHAPING = {"Reshape", "Squeeze", "Unsqueeze"}
RESIZING = {"Resize", "Upsample", "DepthToSpace", "SpaceToDepth"}

ARITHMETIC = {"Add", "Sub", "Mul", "Div"}
CONVERTING = {"Cast", "CastLike", "Identity", "Dropout"}
QUANTIZING = {"QuantizeLinear", "DequantizeLinear", "DynamicQuantizeLinear"}
LISTING = {"SplitToSequence", "SequenceConstruct", "SequenceInsert", "SequenceErase", "ZipMap", "Optional"}
HELPERS = CONVERTING | QUANTIZING | RESHAPING | LISTING | {"Transpose", "Expand"}
"""They move or convert values, and are no layer to a reader."""

TO_PROBABILITIES = {"Softmax", "LogSoftmax", "Sigmoid"}
SQUASHING = {"Softmax", "Sigmoid", "HardSigmoid", "QLinearSigmoid", "QLinearSoftmax"}
"""They give values from 0 to 1."""
SUMMARIZING = POOLS | {"Flatten", "Gather", "Slice", "Split", "Mean", "ReduceMean", "ReduceMax", "ReduceMin"}
"""They select or average values, so probabilities stay probabilities."""
