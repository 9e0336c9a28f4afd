"""A folder of digits to CSV: `digits.py onnxruntime|pytorch MODEL FOLDER OUT.csv`."""

import os
import sys

import cv2
import numpy as np

ENGINE, MODEL, FOLDER, OUT = sys.argv[1:]
BATCH = 64

if ENGINE == "onnxruntime":
    import onnxruntime

    session = onnxruntime.InferenceSession(MODEL)

    def predict(x):
        return session.run(None, {"input": x})[0]

else:
    import torch
    from safetensors.torch import load_file
    from torch import nn

    layers = [
        nn.Conv2d(1, 25, 3),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Conv2d(25, 50, 3),
        nn.ReLU(),
        nn.MaxPool2d(2),
    ]
    network = nn.Sequential(*layers, nn.Flatten(), nn.Linear(1250, 10), nn.Softmax(1))
    network.load_state_dict(load_file(MODEL))
    network.to(memory_format=torch.channels_last).requires_grad_(False)

    def predict(x):
        return network(torch.from_numpy(x)).numpy()


paths = [f"{FOLDER}/{name}" for name in sorted(os.listdir(FOLDER))]
images = np.stack([cv2.imread(path, cv2.IMREAD_GRAYSCALE) for path in paths])[:, None]
scores = np.concatenate(
    [predict(images[at : at + BATCH] / np.float32(255)) for at in range(0, len(paths), BATCH)]
)
with open(OUT, "w") as table:
    table.write("file," + ",".join(f"f{index}" for index in range(10)) + "\n")
    table.writelines(
        path + ",%.9g" * 10 % tuple(row) + "\n" for path, row in zip(paths, scores.tolist(), strict=True)
    )
