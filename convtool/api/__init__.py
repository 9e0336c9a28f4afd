"""The Python API, which does to NumPy arrays of shape (N, C, H, W) what the commands do to files.

The public functions are in `files`, `layers` and `networks`. They check their arguments with `arguments`, and
compute with `running`.
"""

from convtool.api.files import load, save
from convtool.api.layers import absolute, convolve, pool, relu, sigmoid, softmax, tanh, threshold
from convtool.api.networks import run

__all__ = [
    "absolute",
    "convolve",
    "load",
    "pool",
    "relu",
    "run",
    "save",
    "sigmoid",
    "softmax",
    "tanh",
    "threshold",
]
