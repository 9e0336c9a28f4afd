"""What the two libraries' readers give."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from convtool.models.preparation import Preparation


class Built(NamedTuple):
    module: Any
    result: Callable[[Any], Any]
    """From a batch of prepared pixels, through the module, to what a user wants of it."""
    preparation: Preparation
    labels: Sequence[str] = ()
