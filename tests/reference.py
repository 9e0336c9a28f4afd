"""Slow, plain float64 versions of the layers, which share no code with convtool."""

import numpy as np
from scipy import signal


def convolve(
    x, weights, mode="valid", stride=(1, 1), dilation=(1, 1), padding=None, border="zero", correlate=False
):
    spread = np.zeros((*weights.shape[:2], *((np.array(weights.shape[2:]) - 1) * dilation + 1)))
    spread[:, :, :: dilation[0], :: dilation[1]] = weights
    pads = []
    for axis in (0, 1):
        length, extent = x.shape[2 + axis], spread.shape[2 + axis]
        if mode == "same":
            total = max(0, (int(np.ceil(length / stride[axis])) - 1) * stride[axis] + extent - length)
            before = total // 2 if correlate else total - total // 2
            pads.append((before, total - before))
        else:
            pads.append((extent - 1 if mode == "full" else padding[axis] if padding else 0,) * 2)
    padded = np.pad(x.astype(float), [(0, 0), (0, 0), *pads], "constant" if border == "zero" else border)
    slide = signal.correlate2d if correlate else signal.convolve2d
    maps = [[sum(map(slide, item, kernel, ["valid"] * len(item))) for kernel in spread] for item in padded]
    return np.array(maps)[:, :, :: stride[0], :: stride[1]]


def pool(x, size, stride, method, ceil=False):
    def starts(length, size, stride):
        whole = list(range(0, length - size + 1, stride))
        ragged = ceil and (not whole or whole[-1] + size < length) and len(whole) * stride < length
        return whole + [len(whole) * stride] * bool(ragged)

    def reduce(window):
        return window[..., 0, 0] if method == "sample" else getattr(np, method)(window.astype(float), (2, 3))

    rows, columns = map(starts, x.shape[2:], size, stride)
    windows = [[reduce(x[..., y : y + size[0], left : left + size[1]]) for left in columns] for y in rows]
    return np.array(windows).transpose(2, 3, 0, 1)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def softmax(x):
    return np.exp(x) / np.exp(x).sum(-1, keepdims=True)


def draw(generator, *shape):
    bound = 1 / np.sqrt(np.prod(shape[1:]))
    return generator.uniform(-bound, bound, shape), generator.uniform(-0.5, 0.5, shape[0])


def stretch(plane):
    return (plane - plane.min()) / (plane.max() - plane.min()) * 255


def assert_within_bound(actual, expected, x, weights):
    """The documented accuracy."""
    assert actual.dtype == np.float32
    bound = 1e-5 * np.abs(weights).reshape(len(weights), -1).sum(1).max() * np.nanmax(np.abs(x))
    np.testing.assert_allclose(actual, expected, rtol=0, atol=bound, strict=False)
    assert actual.shape == expected.shape
