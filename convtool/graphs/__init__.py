"""Models that are graphs. Keras, ONNX and hub models all run here, through ONNX Runtime."""
