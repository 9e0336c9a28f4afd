"""Keras 2 and 3 files, translated to ONNX in memory. Keras is not needed, and nothing in a file is run."""
