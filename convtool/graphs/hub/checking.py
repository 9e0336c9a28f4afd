"""Check a converted model against its library, at every step from a picture to the result."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from convtool.errors import ConvtoolError
from convtool.files.preparing import Loading
from convtool.graphs.hub.built import BuiltModel
from convtool.graphs.hub.matching import TALL, WIDE, check_match, prepare_with, trial_pictures
from convtool.graphs.model import GraphModel

TOLERANCE = 2e-3  # as a share of the largest result


def check_export(path: Path, built: BuiltModel, reference: Callable[[np.ndarray], np.ndarray]) -> None:
    """Open the file as a command would, and raise an error unless it does what the library does.

    `reference` takes (1, C, H, W) pixels through the library's model, and returns one image's result.

    Two things are compared in turn: the pixels with those of the library's processor, and then the
    result with the library's model on those same pixels. One comparison from end to end would need a loose
    tolerance, since a model may magnify the rounding of a single pixel.
    """
    model = GraphModel(str(path))
    loading = model.adapt(Loading())
    assert model.channels is not None
    pictures = trial_pictures(model.channels, [WIDE, TALL])
    if built.processor is not None:
        check_match(built.processor, loading, pictures)
    for picture in pictures:
        pixels = prepare_with(picture, loading)[None]
        (results,) = model.run(pixels, [model.final_name()])
        if not _is_close(results[0], reference(pixels)):
            raise ConvtoolError("as ONNX it gives other results than in PyTorch, so convtool cannot run it")


def _is_close(result: np.ndarray, expected: np.ndarray) -> bool:
    """Tell whether two results agree. They do not if either holds a NaN."""
    if result.shape != expected.shape:
        return False
    return bool(np.abs(result - expected).max() <= TOLERANCE * np.abs(expected).max())
