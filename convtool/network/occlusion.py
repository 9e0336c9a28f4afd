"""Find what a score rests on by hiding one part of the picture at a time."""

import numpy as np

from convtool.engine.applying import apply
from convtool.engine.maps import Maps, from_array
from convtool.engine.workers import SERIAL
from convtool.layers.resizing import Resize
from convtool.network.network import Network
from convtool.network.running import output_of
from convtool.terms import Pair

MAX_CELLS = 14  # The picture is cut into at most this many cells a side.


def occlusion(network: Network, image: Maps, size: Pair, selector: np.ndarray) -> np.ndarray:
    """Return a map of this size, of how far a score falls when the patch at each place is hidden.

    The score is the product of `selector` with the network's flat output. A patch is two cells a side, and it
    is hidden by the picture's mean.
    """
    pixels = image.to_array()
    mean = np.nanmean(pixels, (2, 3), keepdims=True)
    cells = min(size[0], MAX_CELLS), min(size[1], MAX_CELLS)
    used = np.flatnonzero(selector)  # Other classes may have infinite scores.

    def score_of(changed: np.ndarray) -> float:
        scores = output_of(network, from_array(changed, SERIAL, image.channels)).to_array().ravel()
        return float(scores[used] @ selector[used])

    def patch(axis: int, cell: int) -> slice:
        ends = (cell + np.array([-0.5, 1.5])) * (pixels.shape[2 + axis] / cells[axis])
        return slice(*np.rint(ends).clip(0).astype(int))

    def score_without(cell: tuple[int, ...]) -> float:
        changed = pixels.copy()
        changed[:, :, patch(0, cell[0]), patch(1, cell[1])] = mean
        return score_of(changed)

    falls = score_of(pixels) - np.array(list(image.workers.map(score_without, list(np.ndindex(cells)))))
    coarse = from_array(falls.reshape(1, 1, *cells).astype(np.float32), SERIAL)
    return np.asarray(apply(Resize(size), coarse).to_array()[0, 0])
