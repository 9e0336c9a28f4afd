"""Gradients against PyTorch's, and the manual's lines that load a model into it."""

import re

import numpy as np
import pytest
from conftest import ROOT
from toy_data import MIDDLES, SHAPE, gradients, network_around

import convtool
from convtool.cli.commands import run_command
from convtool.layers.activation import Activation, Dropout, LeakyRelu, Softmax
from convtool.layers.convolution import Convolution
from convtool.layers.dense import Dense
from convtool.layers.merge import Merge
from convtool.layers.pooling import Pooling

torch = pytest.importorskip("torch")
F = torch.nn.functional


def padded(x, window):
    if window.border == "zero":
        return F.pad(x, (*window.pads[1], *window.pads[0]))
    rows, columns = (np.pad(np.arange(x.shape[2 + at]), window.pads[at], window.border) for at in (0, 1))
    return x[:, :, rows][:, :, :, columns]


def convolved(layer, x, weight, bias=None):
    moves = {"stride": layer.sliding.stride, "dilation": layer.sliding.dilation}
    x, weight = (
        padded(x, layer.window(x.shape[1:])),
        weight if layer.sliding.correlate else weight.flip(-1, -2),
    )
    if not layer.sliding.per_channel:
        return F.conv2d(x, weight, bias, **moves)
    planes = [weight[:, None] if weight.ndim == 3 else weight[:, [at]] for at in range(x.shape[1])]
    return torch.stack(
        [F.conv2d(x[:, [at]], each, bias, **moves) for at, each in enumerate(planes)], 2
    ).flatten(1, 2)


def pooled(layer, x):
    size = x.shape[2:] if layer.size == "global" else layer.size
    moves = {
        "stride": layer.stride,
        "padding": size[0] // 2 * (layer.mode == "same"),
        "ceil_mode": layer.ceil,
    }
    if layer.method == "mean":
        return F.avg_pool2d(x, size, count_include_pad=False, **moves)
    sign = 1 if layer.method == "max" else -1
    return sign * F.max_pool2d(sign * x, size, **moves)


def through(layer, x, current=None, *, parameters):
    match layer:
        case Merge(operation="concat"):
            return torch.cat([x, current], 1)
        case Merge():
            return getattr(torch, layer.operation)(x, current)
        case Convolution():
            return convolved(layer, x, *parameters)
        case Dense():
            return F.linear(x, *parameters)
        case Pooling():
            return pooled(layer, x)
        case Activation():
            return getattr(torch, layer.name)(x)
        case LeakyRelu():
            return F.leaky_relu(x, layer.slope)
        case Softmax():
            return x.softmax(1)
        case Dropout():  # with the same draws, which follow the order in memory
            like = x.detach().permute(2, 3, 0, 1).contiguous().permute(2, 3, 0, 1).numpy()
            return x * torch.tensor(layer.for_training_step(like, np.random.default_rng(0)).factors)
    return x.flatten(1)


@pytest.mark.parametrize("middle", MIDDLES)
def test_gradients_agree_with_pytorch(middle, rng):
    network, learned = network_around(middle)
    x, labels = rng.normal(size=(3, *SHAPE)).astype(np.float32), np.arange(3)
    loss, found = gradients(network, learned, x, labels)
    tensors = {
        name: torch.tensor(each.astype(np.float64), requires_grad=True)
        for name, each in network.parameters().items()
    }
    stages = {"input": torch.tensor(x).double()}
    for name, layer, inputs, *_ in network.nodes:
        parameters = [tensors[f"{name}.{key}"] for key in layer.parameters()]
        y = stages[name] = through(layer, *(stages[each] for each in inputs), parameters=parameters)
    expected = F.cross_entropy(y, torch.tensor(labels), reduction="sum")
    expected.backward()
    assert loss == pytest.approx(expected.item(), rel=1e-5)
    for name, gradient in found.items():
        np.testing.assert_allclose(
            gradient, tensors[name].grad, atol=1e-4 * abs(gradient).max() + 1e-6, err_msg=name
        )


def test_the_manual_loads_a_model_into_pytorch(rng):
    manual = (ROOT / "docs/training.md").read_text("utf-8")
    np.savez("d.npz", x_train=rng.integers(0, 256, (30, 24, 24), np.uint8), y_train=np.arange(30) % 3)
    net = re.search(r"shapes/train --net '(.*?)'", manual)[1]
    assert run_command(["train", "d.npz", "--net", net, "--epochs", "3", "-o", "shapes.safetensors"]) == 0
    names, x = {}, rng.random((2, 1, 24, 24), np.float32)
    exec(re.search(r"```py\n(.*?)```", manual, re.DOTALL)[1], names)
    expected = convtool.run(x, model="shapes.safetensors")
    np.testing.assert_allclose(names["predict"](torch.tensor(x)).detach(), expected, atol=1e-5)
