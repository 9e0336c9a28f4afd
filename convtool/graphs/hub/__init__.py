"""timm and transformers models, exported once to ONNX, so that later runs need neither them nor PyTorch."""
