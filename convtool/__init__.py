"""Do to images what a convolutional layer does."""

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
    # The API waits until it is used, so that `convtool --help` does not import NumPy.
    if name not in __all__:
        raise AttributeError(f"module 'convtool' has no attribute {name!r}")
    from convtool import api

    return getattr(api, name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
