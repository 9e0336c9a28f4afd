"""ndimage for small kernels and overlap-add for the others, a filter on each core."""

import numpy as np
from grids import KIND, bank, each, grid_of, run
from scipy import ndimage, special

weights, bias = bank()
side, half = weights.shape[2], weights.shape[2] // 2


def correlate(plane, kernel):
    if side <= 5:
        return ndimage.correlate(plane, kernel)[half:-half, half:-half]
    from scipy import signal

    return signal.oaconvolve(plane, kernel[::-1, ::-1], "valid")


def picture_of(image):
    if KIND == "pool":
        rows = np.maximum(image[:-1:2], image[1::2])
        return np.maximum(rows[:, :-1:2], rows[:, 1::2])
    planes = image.transpose(2, 0, 1).astype(np.float32, order="C")
    if KIND == "colour":
        return np.dstack(
            list(each(lambda plane: np.rint(correlate(plane, weights[0, 0])).astype(np.uint8), planes))
        )
    planes = (
        planes[::-1]
        if weights.shape[1] == 3
        else np.tensordot(np.float32([[0.114, 0.587, 0.299]]), planes, 1)
    )

    def map_at(index):
        total = sum(map(correlate, planes, weights[index] / 255)) + bias[index]
        return special.expit(total) if KIND == "sigmoid" else total

    return grid_of(len(weights), image.shape[0] - side + 1, image.shape[1] - side + 1, map_at)


run(picture_of)
