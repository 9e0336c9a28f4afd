"""The words and defaults of the interface. `--help` and completion read them, so NumPy is not imported."""

from typing import NamedTuple

RELEASE = "2.0.0"

MODES = ("valid", "full", "same")
BORDERS = ("zero", "edge", "reflect", "symmetric", "wrap")
CONVENTIONS = ("convolve", "correlate")
ACTIVATIONS = ("sigmoid", "relu", "tanh", "abs", "none")
POOL_METHODS = ("max", "mean", "min", "median", "std", "sample")
POOL_MODES = ("valid", "same")
COMBINE_METHODS = ("sum", "mean", "max", "min", "magnitude", "argmax")
MERGE_OPERATIONS = ("add", "subtract", "multiply", "divide", "min", "max", "concat")
ALPHA_RULES = ("white", "black", "ignore", "channel")
FITS = ("stretch", "crop", "pad")
RESAMPLINGS = ("bilinear", "bicubic", "nearest")
FORMATS = ("png", "jpg", "webp", "npy", "tif", "csv", "svg", "pdf", "html")
GRID_FORMATS = ("png", "jpg", "webp")
PICTURE_FORMATS = (*GRID_FORMATS, "tif", "npy")  # A filtered picture can be written in these.
FIGURE_FORMATS = (*GRID_FORMATS, "svg", "pdf")
FORMAT_OF = {f".{name}": name for name in FORMATS} | {
    ".tiff": "tif",
    ".jpeg": "jpg",
    ".jpe": "jpg",
    ".jfif": "jpg",
}

DEFAULT_FILTERS = 2
DEFAULT_SIZE = (9, 9)
DEFAULT_SEED = 23455
DEFAULT_GAP = 4
DEFAULT_QUALITY = 90
LUMA = (0.299, 0.587, 0.114)
IMAGENET = ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))

Pair = tuple[int, int]
Pads = tuple[Pair, Pair]
"""The padding above and below, and then to the left and right."""
Normalization = tuple[tuple[float, ...], tuple[float, ...]]
"""The means and the standard deviations of the channels."""
Shape = tuple[int, ...]
"""It is (C, H, W) for maps, or (K,) once flat. The batch axis is left out."""


class Percent(NamedTuple):
    """A scale that clips this share of the values at each end."""

    share: float


class Strongest(NamedTuple):
    """A choice of this many maps, with the largest means."""

    top: int


ScaleRule = str | tuple[float, float] | Percent
MapChoice = tuple[int, ...] | Strongest


def is_ome_name(path: str) -> bool:
    """Tell whether the name promises an OME-TIFF, which is how other programs know one."""
    return path.lower().endswith((".ome.tif", ".ome.tiff"))


def as_maps(shape: Shape) -> Shape:
    """Return the shape as (C, H, W). A flat vector counts as one map of one row."""
    return shape if len(shape) == 3 else (1, 1, *shape)


def dimensions(shape: Shape) -> str:
    """Write a shape as in 3x224x224."""
    return "x".join(map(str, shape))
