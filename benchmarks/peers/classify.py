"""Name each photo's class with a timm ResNet, as a careful script would.

python classify.py onnxruntime MODEL.onnx INPUT    # a photo on every core, or a core for each photo
python classify.py pytorch NAME INPUT
python classify.py export NAME MODEL.onnx
"""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

os.environ |= {"ORT_DISABLE_TELEMETRY": "1", "OPENBLAS_NUM_THREADS": "1"}

import numpy as np
from PIL import Image

MEAN, DEVIATION = np.float32([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
CORES = len(os.sched_getaffinity(0))


def prepared(path):
    image = Image.open(path).convert("RGB")
    width, height = (side * 235 // min(image.size) for side in image.size)
    left, top = round((width - 224) / 2), round((height - 224) / 2)
    image = image.resize((width, height), Image.Resampling.BICUBIC).crop((left, top, left + 224, top + 224))
    return ((np.asarray(image, np.float32).transpose(2, 0, 1) / 255 - MEAN) / DEVIATION)[None]


def with_onnxruntime(model, paths):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = CORES if len(paths) == 1 else 1
    session = onnxruntime.InferenceSession(model, options)
    return ThreadPoolExecutor(CORES).map(lambda path: session.run(None, {"x": prepared(path)})[0], paths)


def timm_model(name):
    import timm

    return timm.create_model(f"hf-hub:{name}", pretrained=True).eval().requires_grad_(False)


def with_pytorch(name, paths):
    import torch

    model = timm_model(name)
    return (model(torch.from_numpy(prepared(path))).numpy() for path in paths)


how, model, target = sys.argv[1:]
if how == "export":
    import torch

    example = (torch.zeros(1, 3, 224, 224),)
    torch.onnx.export(timm_model(model), example, target, input_names=["x"], external_data=False)
else:
    paths = sorted(Path(target).iterdir()) if os.path.isdir(target) else [target]
    classify = with_onnxruntime if how == "onnxruntime" else with_pytorch
    for path, scores in zip(paths, classify(model, paths), strict=True):
        print(f"{path},{scores.argmax()}")
