"""Time `convtool.convolve` beside PyTorch, ONNX Runtime and OpenCV, on all cores, from arrays in memory."""

import os
import statistics
import time
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import torch
from onnx import TensorProto
from peer_commands import chain

import convtool
from convtool.cores import usable_cores

SHAPES = [
    (2, 3, 9, (1200, 1600)),
    (1, 3, 3, (1200, 1600)),
    (16, 3, 5, (1000, 1000)),
    (64, 3, 7, (700, 700)),
    (50, 25, 3, (500, 500)),
]
ROUNDS, REPEATS = 5, 4


def contenders(x, weights):
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    session = onnxruntime.InferenceSession(
        chain([("Conv", ["w"], {})], {"w": weights}, TensorProto.FLOAT).SerializeToString()
    )
    planar = torch.from_numpy(x), torch.from_numpy(weights)
    last = [each.contiguous(memory_format=torch.channels_last) for each in planar]
    pool, side = ThreadPoolExecutor(usable_cores()), weights.shape[2]

    def opencv():
        maps = np.empty((1, len(weights), x.shape[2] - side + 1, x.shape[3] - side + 1), np.float32)

        def band(top):
            planes = x[0, :, top : top + 64 + side - 1]
            for index, kernels in enumerate(weights):
                total = cv2.filter2D(planes[0], -1, kernels[0])
                for plane, kernel in zip(planes[1:], kernels[1:], strict=True):
                    total += cv2.filter2D(plane, -1, kernel)
                maps[0, index, top : top + 64] = total[side // 2 : -(side // 2), side // 2 : -(side // 2)]

        list(pool.map(band, range(0, maps.shape[2], 64)))
        return maps

    return {
        "convtool": lambda: convtool.convolve(x, weights, correlate=True),
        "planar": lambda: torch.conv2d(*planar).numpy(),
        "last": lambda: torch.conv2d(*last).numpy(),
        "ONNX Runtime": lambda: session.run(None, {"image": x})[0],
        "OpenCV": opencv,
    }


def main():
    rng, over_pytorch = np.random.default_rng(0), []
    print(
        "| F, C, kernel | convtool | PyTorch | ONNX Runtime | OpenCV | Over PyTorch | Over the best |\n|---|"
        + "--:|" * 6
    )
    for filters, channels, side, size in SHAPES:
        x = rng.random((1, channels, *size), np.float32)
        calls = contenders(x, rng.standard_normal((filters, channels, side, side), np.float32))
        times, expected = {name: [] for name in calls}, calls["convtool"]()
        for call in calls.values():
            np.testing.assert_allclose(call(), expected, atol=1e-3)
        for _ in range(ROUNDS):
            for name, call in calls.items():
                time.sleep(0.2)  # the last library's threads spin for a while
                for _ in range(REPEATS):
                    start = time.perf_counter()
                    call()
                    times[name].append(1000 * (time.perf_counter() - start))
        ours, planar, last, *others = map(statistics.median, times.values())
        peers = [min(planar, last), *others]
        over_pytorch.append(peers[0] / ours)
        cells = [
            *(f"{each:.1f}" for each in [ours, *peers]),
            f"{peers[0] / ours:.2f}x",
            f"{min(peers) / ours:.2f}x",
        ]
        print(
            f"| {filters}, {channels}, {side}x{side} on {size[0]}x{size[1]} |",
            " | ".join(cells),
            "|",
            flush=True,
        )
    print(f"\nGeometric mean over PyTorch: {statistics.geometric_mean(over_pytorch):.2f}x")


if __name__ == "__main__":
    main()
