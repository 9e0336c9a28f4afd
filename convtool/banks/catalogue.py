"""The table of named kernels. It drives parsing, `bank list` and completion, so it imports no NumPy."""

from collections.abc import Mapping
from typing import NamedTuple

from convtool import grammar
from convtool.grammar import number, positive, size, whole


def _several(reader: grammar.Reader) -> grammar.Reader:
    return lambda text: tuple(map(reader, text.split("/")))


class Entry(NamedTuple):
    about: str
    builder: str  # `module.function` in this package
    parameters: Mapping[str, tuple[grammar.Reader, str | None]] = {}
    variant: tuple[str, ...] = ()


_FITTED = {"size": (size, None)}  # by default, as large as the kernel needs
MR8 = "-k rfs --activation abs --combine max,every=6"
_TEXTURE = {"size": (size, "49")}

CATALOGUE = {
    "identity": Entry("the image itself", "classic.identity", {"size": (size, "3")}),
    "box": Entry("mean of the window", "classic.box", {"size": (size, "3")}),
    "gaussian": Entry("Gaussian blur", "classic.gaussian", {"sigma": (positive, "1"), **_FITTED}),
    "sharpen": Entry("the image minus its Laplacian", "classic.sharpen", {"amount": (number, "1")}),
    "unsharp": Entry(
        "unsharp mask", "classic.unsharp", {"sigma": (positive, "1"), "amount": (number, "1"), **_FITTED}
    ),
    "emboss": Entry("relief, bright where brightness rises to the lower right", "classic.emboss"),
    "motion": Entry("blur along a line", "classic.motion", {"size": (size, "9"), "angle": (number, "0")}),
    "laplacian": Entry(
        "second derivative, negative on a bright spot",
        "classic.laplacian",
        {"neighbours": (grammar.one_of("count", ("4", "8")), "4")},
    ),
    "log": Entry(
        "Laplacian of Gaussian, negative on a bright spot",
        "classic.log",
        {"sigma": (positive, "2"), **_FITTED},
    ),
    "dog": Entry(
        "difference of Gaussians, positive on a bright spot",
        "classic.dog",
        {"sigma": (positive, "1"), "ratio": (positive, "1.6"), **_FITTED},
    ),
    **{
        family + suffix: Entry(about, "classic.gradient", variant=(family, axes))
        for family in ("sobel", "scharr", "prewitt")
        for suffix, axes, about in [
            ("", "xy", "2 gradients: x, then y"),
            ("-x", "x", "gradient to the right"),
            ("-y", "y", "gradient downward"),
        ]
    },
    "roberts": Entry("2 diagonal gradients: down-right, down-left", "classic.roberts"),
    "kirsch": Entry("8 compass edges, clockwise from east", "classic.kirsch"),
    "gabor": Entry(
        "waves under a Gaussian, for each frequency, angle and phase",
        "texture.gabor",
        {
            "angles": (whole, "4"),
            "frequencies": (_several(positive), "0.125"),
            "phase": (_several(number), "0"),
            "angle": (number, "0"),
            "sigma": (positive, None),
            **_FITTED,
        },
    ),
    "laws": Entry("25 texture masks of 5x5", "texture.laws"),
    "leung-malik": Entry("48 edge, bar and spot filters", "texture.leung_malik", _TEXTURE),
    "rfs": Entry(f"38 filters of the root filter set; MR8 is {MR8}", "texture.root_filter_set", _TEXTURE),
    "schmid": Entry("13 rings, the same under rotation", "texture.schmid", _TEXTURE),
}
ALIASES = {"frequency": "frequencies", "neighbors": "neighbours", "phases": "phase"}
INSTEAD = {
    "blur": "did you mean 'gaussian'?",
    "edge": "did you mean 'sobel'?",
    "edges": "did you mean 'sobel'?",
    "median": "it is a layer: `convtool apply --net median:3`",
    "mr8": f"it is a recipe: {MR8}, or in a network `conv:rfs abs combine:max,every=6`",
}


def defaults(name: str) -> str:
    return ",".join(f"{key}={default or 'auto'}" for key, (_, default) in CATALOGUE[name].parameters.items())
