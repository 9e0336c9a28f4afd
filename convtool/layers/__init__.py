"""Layers: frozen values that own their shapes, padding, weights, derivatives and ONNX forms."""
