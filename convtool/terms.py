"""The words and defaults of the interface. No NumPy here: `--help` and completion read this."""

from typing import NamedTuple

RELEASE = "2.0.0"

MODES = ("valid", "full", "same")
BORDERS = ("zero", "edge", "reflect", "symmetric", "wrap")
CONVENTIONS = ("convolve", "correlate")
ACTIVATIONS = ("sigmoid", "relu", "tanh", "abs", "none")
POOL_METHODS = ("max", "mean", "min", "median", "std", "sample")
POOL_MODES = ("valid", "same")
COMBINE_METHODS = ("sum", "mean", "max", "min", "magnitude", "argmax")
ALPHA_RULES = ("white", "black", "ignore", "channel")
FITS = ("stretch", "crop", "pad")
RESAMPLINGS = ("bilinear", "bicubic", "nearest")
FORMATS = ("png", "jpg", "webp", "npy", "tif", "csv", "svg", "pdf", "html")
GRID_FORMATS = ("png", "jpg", "webp")
PICTURE_FORMATS = (*GRID_FORMATS, "tif", "npy")  # that `apply` writes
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
Normalization = tuple[tuple[float, ...], tuple[float, ...]]  # means, standard deviations
Shape = tuple[int, ...]
"""(C, H, W) for maps, or (K,) once flat. The batch axis is left out."""


class Percent(NamedTuple):
    share: float  # of the values, to clip at each end


class Strongest(NamedTuple):
    top: int  # this many maps, with the largest means


ScaleRule = str | tuple[float, float] | Percent
MapChoice = tuple[int, ...] | Strongest


def is_ome_name(path: str) -> bool:
    """Whether the name promises an OME-TIFF, which is how other programs know one."""
    return path.lower().endswith((".ome.tif", ".ome.tiff"))


def as_maps(shape: Shape) -> Shape:
    """A flat vector counts as one map of one row."""
    return shape if len(shape) == 3 else (1, 1, *shape)


def dimensions(shape: Shape) -> str:
    return "x".join(map(str, shape))
