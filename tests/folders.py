import os
import shutil
import time
from contextlib import suppress

import numpy as np
import psutil
from conftest import array, photo
from PIL import Image


def many(count, size=(40, 50)):
    photo("in/0000.jpg", size)
    for index in range(1, count):
        shutil.copy("in/0000.jpg", f"in/{index:04}.jpg")


def tiny(count):
    os.mkdir("in")
    for index in range(count):
        Image.new("L", (12, 12), index % 256).save(f"in/{index:05}.png")


def huge_among_tiny():
    """Ten images of 81 megapixels, in files as small as the other 510."""
    tiny(510)
    Image.new("1", (9000, 9000)).save("huge.png")
    assert os.path.getsize("huge.png") < 16_000
    for index in range(0, 510, 51):
        shutil.copy("huge.png", f"in/{index:05}_huge.png")


def stack(path, frames, seed=0):
    return array(path, np.random.default_rng(seed).random((frames, 1, 12, 12)))


def peak_megabytes(process, until):
    """The most that a process and its children held together, counting shared pages once."""
    peak = 0
    while not until():
        with suppress(psutil.Error):
            family = [root := psutil.Process(process.pid), *root.children(recursive=True)]
            peak = max(peak, sum(member.memory_full_info().pss for member in family))
        time.sleep(0.05)
    return peak / 1e6
