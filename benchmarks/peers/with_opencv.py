"""filter2D for each channel, in bands that stay in cache and share the cores."""

import cv2
import numpy as np
from grids import KIND, bank, each, grid_of, run

weights, bias = bank()
count, channels, side, _ = weights.shape
BAND = 128 if side < 11 else 512  # from 11 up, filter2D works by DFT


def filtered(image):
    height, width, half = image.shape[0] - side + 1, image.shape[1] - side + 1, side // 2
    maps = np.empty((count, height, width), np.float32)

    def band(top):
        rows = image[top : top + BAND + side - 1]
        if channels == 1:
            planes = [cv2.cvtColor(rows.astype(np.float32), cv2.COLOR_BGR2GRAY)]
        else:
            planes = [plane.astype(np.float32) for plane in cv2.split(rows)[::-1]]
        for index, kernels in enumerate(weights / np.float32(-255 if KIND == "sigmoid" else 255)):
            total = cv2.filter2D(planes[0], -1, kernels[0], delta=-float(bias[index]))
            for plane, kernel in zip(planes[1:], kernels[1:], strict=True):
                total += cv2.filter2D(plane, -1, kernel)
            if KIND == "sigmoid":
                cv2.exp(total, total)
                total += 1
                np.reciprocal(total, out=total)
            maps[index, top : top + BAND] = total[half:-half, half:-half]

    list(each(band, range(0, height, BAND)))
    return grid_of(count, height, width, maps.__getitem__)


def in_colour(image):
    out, half = np.empty((image.shape[0] - side + 1, image.shape[1] - side + 1, 3), np.uint8), side // 2

    def band(top):
        out[top : top + BAND] = cv2.filter2D(image[top : top + BAND + side - 1], -1, weights[0, 0])[
            half:-half, half:-half
        ]

    list(each(band, range(0, len(out), BAND)))
    return out


def pooled(image):
    height, width = image.shape[0] // 2, image.shape[1] // 2
    largest = cv2.dilate(image[: 2 * height, : 2 * width], np.ones((2, 2), np.uint8), anchor=(0, 0))
    return cv2.resize(largest, (width, height), interpolation=cv2.INTER_NEAREST)


run({"colour": in_colour, "pool": pooled}.get(KIND, filtered))
