"""Do to images what a convolutional layer does.

`load` reads a file as a float32 array of shape (N, C, H, W), and `save` writes one. `convolve`, `pool`,
`threshold` and the activations each apply one layer, and `run` applies a whole network or a trained model.
Bad input raises `ConvtoolError`.
"""

from typing import TYPE_CHECKING

from convtool.errors import ConvtoolError
from convtool.terms import RELEASE

if TYPE_CHECKING:
    from convtool.api import (
        absolute,
        convolve,
        load,
        pool,
        relu,
        run,
        save,
        sigmoid,
        softmax,
        tanh,
        threshold,
    )

__version__ = RELEASE
__all__ = [
    "ConvtoolError",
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


def __getattr__(name: str) -> object:
    """Import the API when it is first used, so that `convtool --help` does not import NumPy."""
    if name not in __all__:
        raise AttributeError(f"module 'convtool' has no attribute {name!r}")
    from convtool import api

    return getattr(api, name)


def __dir__() -> list[str]:
    """List the functions that are not yet imported too, for `help` and for completion."""
    return sorted({*globals(), *__all__})
