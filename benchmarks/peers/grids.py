"""What the Python peers share: arguments, and OpenCV's decoder, stretch and encoder, the fastest at hand.

Each peer is run as `PEER KIND BANK.npz OUT_FOLDER IMAGE...`. The weights are laid as for correlation.
"""

import math
import os
import sys
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np

GAP = 4
KIND, BANK, OUT, *IMAGES = sys.argv[1:]
CORES = len(os.sched_getaffinity(0))
POOL = ThreadPoolExecutor(CORES)
# One image is shared among the cores; a batch gives each core an image.
each = POOL.map if len(IMAGES) == 1 else map
THREADS = CORES if len(IMAGES) == 1 else 1
cv2.setNumThreads(THREADS)


def bank():
    with np.load(BANK) as file:
        return file["weights"], file["bias"]


def grid_of(count, height, width, map_at):
    columns = math.ceil(math.sqrt(count))
    grid = np.full(
        (-(-count // columns) * (height + GAP) - GAP, columns * (width + GAP) - GAP), 255, np.uint8
    )

    def draw(index):
        top, left = index // columns * (height + GAP), index % columns * (width + GAP)
        cv2.normalize(
            map_at(index), grid[top : top + height, left : left + width], 0, 255, cv2.NORM_MINMAX, cv2.CV_8U
        )

    list(each(draw, range(count)))
    return grid


def run(picture_of):
    def job(path):
        name = os.path.splitext(os.path.basename(path))[0]
        cv2.imwrite(f"{OUT}/{name}.png", picture_of(cv2.imread(path)))

    list((map if len(IMAGES) == 1 else POOL.map)(job, IMAGES))
