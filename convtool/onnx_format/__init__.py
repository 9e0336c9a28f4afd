"""The bytes of an ONNX file, read and written without the `onnx` package, which is slow to import."""
