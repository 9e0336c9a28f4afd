"""Small data sets that a network can learn in a moment, and networks to take gradients of."""

from pathlib import Path

import numpy as np
from PIL import Image

from convtool.channels import PICTURE, Form
from convtool.network import backpropagation
from convtool.network.text import read_network
from convtool.terms import MERGE_OPERATIONS
from convtool.training.loss import CrossEntropy
from convtool.training.shortcuts import pooling_first

NET = "conv:4,3 relu pool:2 flatten dense:2"
SHAPE = (3, 13, 14)
# Each stands between a first convolution and a dense layer, so that its gradient reaches weights.
MIDDLES = [
    "conv:3,3",
    "conv:3,2x4,mode=same",
    "conv:3,3,mode=full,correlate",
    "conv:3,3,stride=2x3,padding=1x2",
    "conv:3,4,stride=2,mode=same",
    "conv:3,3,dilation=2x3,mode=same",
    "conv:2,1",
    # Wide enough for Winograd's short cut.
    "conv:64,3",
    "conv:48,5x4,mode=same,stride=1x2",
    "conv:90,4x2,dilation=1x2,padding=3",
    "conv:2,3,per-channel",
    "conv:sobel",
    "conv:roberts,dilation=2,stride=3x2",
    "conv:gaussian,2,mode=same",
    "conv:gaussian,1,stride=2,mode=same",
    *(f"conv:3,4,mode=same,border={border}" for border in ("edge", "reflect", "symmetric", "wrap")),
    *("relu", "sigmoid", "tanh", "abs", "leaky-relu:0.2", "leaky-relu:-0.5", "softmax", "dropout:0.3"),
    *(
        f"pool:{window},method={method}"
        for window in ("2", "3,stride=2", "2,stride=3", "3,ceil", "3,stride=1,mode=same", "global")
        for method in ("max", "mean", "min")
    ),
    *(
        f"sigmoid conv:{maps},3,mode=same sigmoid merge:{operation},with=sigmoid1"
        for operation in MERGE_OPERATIONS
        for maps in (4, 1)
    ),
    "conv:1,1 tanh conv:3,3,mode=same merge:multiply,with=tanh1",
    "relu pool:3,stride=1,mode=same merge:subtract,with=relu1",
    "conv:3,3,mode=full merge:add conv:3,3,mode=same merge:max merge:concat,with=merge1",
    "flatten dense:6 tanh dense:6 merge:add,with=tanh1 merge:concat,with=dense1",
    "relu pool:2 conv:5,3,padding=1 tanh pool:2 flatten dense:6 relu",
]


def built(text, shape, seed=1):
    return read_network(text, seed).network_for(Form(shape, PICTURE))


def network_around(middle, shape=SHAPE):
    text = f"conv:4,3 {middle} flatten dense:3"
    learned = [
        node.name for node in read_network(text, 1).network.nodes if node.layer.needs_starting_weights()
    ]
    return built(text, shape), learned


def gradients(network, learned, x, labels):
    """The summed loss, and its gradients."""
    steps = backpropagation.forward(pooling_first(network), {"input": x}, np.random.default_rng(0))
    totals, gradient = CrossEntropy(np.ones(4, np.float32))(steps[-1].y, labels)
    return totals.loss, backpropagation.backward(steps, gradient, learned)


def stripes(rng, across, size=(12, 12)):
    """uint8, running one way or the other."""
    wave = np.sin(np.indices(size)[int(across)] * 1.6 + rng.uniform(0, 6.3))
    return (128 + 50 * wave + rng.normal(0, 15, size)).clip(0, 255).astype(np.uint8)


def save(path, pixels):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)
    return path


def folders(path, rng, counts=(20, 20), colour=False):
    for label, (name, count) in enumerate(zip(("lying", "standing"), counts, strict=True)):
        for index in range(count):
            planes = [stripes(rng, label) for _ in range(3)]
            save(f"{path}/{name}/{index}.png", np.dstack(planes) if colour else planes[0])
    return path


def halves(rng, size=(48, 64)):
    """An image whose halves are striped differently, and a mask with a stroke in each."""
    image = np.hstack([stripes(rng, across, (size[0], size[1] // 2)) for across in (False, True)])
    mask = np.zeros(size, np.uint8)
    mask[4:-4, 10:14], mask[20:23, -24:-6] = 1, 2
    return image, mask
