"""A graph built beforehand takes the decoded bytes to the maps."""

import onnxruntime
from grids import BANK, KIND, THREADS, grid_of, run

options = onnxruntime.SessionOptions()
options.intra_op_num_threads = THREADS
session = onnxruntime.InferenceSession(BANK.replace(".npz", ".onnx"), options)


def picture_of(image):
    (maps,) = session.run(None, {"image": image[None]})[0]
    return maps if KIND in ("colour", "pool") else grid_of(*maps.shape, maps.__getitem__)


run(picture_of)
