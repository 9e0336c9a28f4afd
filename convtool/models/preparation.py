"""What a trained model wants done to a picture before it sees it."""

from typing import NamedTuple

from convtool.terms import Normalization, Pair


class Preparation(NamedTuple):
    channels: int | None = None
    size: Pair | None = None
    white: float = 1
    normalize: Normalization | None = None
    bgr: bool = False
    fit: str = "stretch"
    resample: str = "bilinear"
    crop_share: float = 1
    """With `fit` as crop, the share of the picture's shorter side that is kept."""
