"""The table of named kernels. It drives parsing, `bank list` and completion, so it imports no NumPy."""

from collections.abc import Mapping
from typing import NamedTuple

from convtool import grammar
from convtool.grammar import number, positive, size, whole


def _several(reader: grammar.Reader) -> grammar.Reader:
    """Return a reader of values that are separated by slashes, as in 0.1/0.2."""
    return lambda text: tuple(map(reader, text.split("/")))


class Entry(NamedTuple):
    """One named kernel or bank of kernels."""

    about: str  # the description that `bank list` and completion show
    builder: str  # `module.function` in this package, which is imported only when it is needed
    # Each parameter has a reader, and a default as it would be typed. None leaves the choice to the builder.
    parameters: Mapping[str, tuple[grammar.Reader, str | None]] = {}
    fixed_arguments: tuple[str, ...] = ()  # The builder is given these before the parameters.


def _gradient_entries(family: str) -> dict[str, Entry]:
    builder = "classic.gradient"
    return {
        family: Entry("2 gradients: x, then y", builder, fixed_arguments=(family, "xy")),
        f"{family}-x": Entry("gradient to the right", builder, fixed_arguments=(family, "x")),
        f"{family}-y": Entry("gradient downward", builder, fixed_arguments=(family, "y")),
    }


_AUTO_SIZE = {"size": (size, None)}  # By default the kernel is as large as it needs to be.
_TEXTURE_SIZE = {"size": (size, "49")}
MR8 = "-k rfs --activation abs --combine max,every=6"

CATALOGUE = {
    "identity": Entry("the image itself", "classic.identity", {"size": (size, "3")}),
    "box": Entry("mean of the window", "classic.box", {"size": (size, "3")}),
    "gaussian": Entry("Gaussian blur", "classic.gaussian", {"sigma": (positive, "1"), **_AUTO_SIZE}),
    "sharpen": Entry("the image minus its Laplacian", "classic.sharpen", {"amount": (number, "1")}),
    "unsharp": Entry(
        "unsharp mask", "classic.unsharp", {"sigma": (positive, "1"), "amount": (number, "1"), **_AUTO_SIZE}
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
        {"sigma": (positive, "2"), **_AUTO_SIZE},
    ),
    "dog": Entry(
        "difference of Gaussians, positive on a bright spot",
        "classic.dog",
        {"sigma": (positive, "1"), "ratio": (positive, "1.6"), **_AUTO_SIZE},
    ),
    **_gradient_entries("sobel"),
    **_gradient_entries("scharr"),
    **_gradient_entries("prewitt"),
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
            **_AUTO_SIZE,
        },
    ),
    "laws": Entry("25 texture masks of 5x5", "texture.laws"),
    "leung-malik": Entry("48 edge, bar and spot filters", "texture.leung_malik", _TEXTURE_SIZE),
    "rfs": Entry(
        f"38 filters of the root filter set; MR8 is {MR8}", "texture.root_filter_set", _TEXTURE_SIZE
    ),
    "schmid": Entry("13 rings, the same under rotation", "texture.schmid", _TEXTURE_SIZE),
}
# These are other spellings of parameters.
ALIASES = {"frequency": "frequencies", "neighbors": "neighbours", "phases": "phase"}
# These names are not kernels, but people try them.
HINTS = {
    "blur": "did you mean 'gaussian'?",
    "edge": "did you mean 'sobel'?",
    "edges": "did you mean 'sobel'?",
    "median": "it is a layer: `convtool apply --net median:3`",
    "mr8": f"it is a recipe: {MR8}, or in a network `conv:rfs abs combine:max,every=6`",
}


def defaults(name: str) -> str:
    """Return a named kernel's default parameters as they would be typed, such as "sigma=1,size=auto"."""
    parameters = CATALOGUE[name].parameters
    return ",".join(f"{key}={default or 'auto'}" for key, (_, default) in parameters.items())
