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
    """It is one of `--fit`, or `squash`, which stretches to more than the size and then crops."""
    resample: str = "bilinear"
    crop_share: float = 1
    """The share of the picture's side that a crop keeps."""
    as_bytes: bool = False
    """Whether it was resized as bytes. The rounding can move a probability by 0.03."""
    round_cover: bool = False
    """Whether the sides that cover a crop are rounded to the nearest pixel, as timm's oblong crops are."""
    floor_corner: bool = False
    """Whether a crop that cannot be centred exactly always lies up and to the left, as in transformers."""
