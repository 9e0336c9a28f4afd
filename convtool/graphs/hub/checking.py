"""Check a converted model against its library, on the whole road from a picture to the result."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from convtool.errors import ConvtoolError
from convtool.files.preparing import Loading
from convtool.graphs.hub.built import Built
from convtool.graphs.hub.matching import check_match, load, trial_pictures
from convtool.graphs.model import GraphModel

TOLERANCE = 2e-3  # of the largest result


def check(path: Path, built: Built, reference: Callable[[np.ndarray], np.ndarray]) -> None:
    """Open the file as a command would, and raise an error unless it does what the library does.

    `reference` takes (1, C, H, W) pixels through the library's model, and returns one image's result.

    The two halves of the road are compared in turn: the pixels with the library's processor, and then the
    result with the library's model on those same pixels. One comparison from end to end would need a loose
    tolerance, since a model may magnify the rounding of a single pixel.
    """
    model = GraphModel(str(path))
    loading = model.adapt(Loading())
    assert model.channels is not None
    wide_and_tall = trial_pictures(model.channels)[:2]
    if built.processor is not None:
        check_match(built.processor, loading, wide_and_tall)
    for picture in wide_and_tall:
        pixels = load(picture, loading)[None]
        ((result,),) = model.run(pixels, [model.final_name()])
        expected = reference(pixels)
        most = TOLERANCE * np.abs(expected).max()
        if result.shape != expected.shape or not np.abs(result - expected).max() <= most:
            raise ConvtoolError("as ONNX it gives other results than in PyTorch, so convtool cannot run it")
