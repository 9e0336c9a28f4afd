"""ONNX's standard metadata for images, which gives the order of the colours and the range of the pixels.

The keys and their values are listed in docs/MetadataProps.md of the ONNX project, and ignore case.
"""

from typing import Any

from convtool.graphs.outline import Outline
from convtool.graphs.preparation import Preparation

PIXEL_FORMAT = "Image.BitmapPixelFormat"
PIXEL_RANGE = "Image.NominalPixelRange"
GAMMA = "Image.ColorSpaceGamma"

# Video keeps its levels within a narrower range than 0 to 255.
VIDEO_BLACK = 16
VIDEO_WHITE = 235
VIDEO_STEP = 255 / (VIDEO_WHITE - VIDEO_BLACK)

# For each key, the values that convtool can follow, and the fields of a Preparation that each one sets.
MEANINGS: dict[str, dict[str, dict[str, Any]]] = {
    PIXEL_FORMAT: {
        "gray8": {"channels": 1},
        "rgb8": {},
        "rgba8": {},
        "bgr8": {"bgr": True},
        "bgra8": {"bgr": True},
    },
    PIXEL_RANGE: {
        "nominalrange_0_255": {"white": 255, "normalize": None},
        "nominalrange_16_235": {"white": 255, "normalize": ((-VIDEO_BLACK * VIDEO_STEP,), (VIDEO_STEP,))},
        "normalized_0_1": {"white": 1, "normalize": None},
        "normalized_1_1": {"white": 1, "normalize": ((0.5,), (0.5,))},
    },
    GAMMA: {"srgb": {}},
}


def follow_image_metadata(outline: Outline, inferred: Preparation) -> tuple[Preparation, list[str]]:
    """Put what the metadata states in place of what was inferred from the graph.

    Also returns, as `key=value`, each entry that convtool cannot follow or that the input contradicts.
    """
    images = outline.images()
    if images and outline.input not in images:  # the metadata describes only the outputs
        return inferred, []
    metadata = {key.lower(): value for key, value in outline.metadata.items()}
    preparation = inferred
    unfollowed = []
    for key, meanings in MEANINGS.items():
        if value := metadata.get(key.lower()):
            fields = meanings.get(value.lower())
            if fields is None or _contradicts(fields, outline, inferred):
                unfollowed.append(f"{key}={value}")
            else:
                preparation = preparation._replace(**fields)
    return preparation, unfollowed


def _contradicts(fields: dict[str, Any], outline: Outline, inferred: Preparation) -> bool:
    """Tell whether the graph's input cannot hold pixels that are prepared in this way."""
    if "channels" in fields:
        return inferred.channels not in (None, fields["channels"])
    if "white" not in fields:
        return False
    # No integer type holds fractions, and int8 does not reach 255.
    dtype = outline.declared(outline.input).dtype or ""
    is_integer = dtype.startswith(("i", "u"))
    return is_integer and (fields["white"] == 1 or dtype == "i1")
