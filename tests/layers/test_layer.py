"""Layers and networks as values."""

import dataclasses
import pickle

import numpy as np
import pytest
import reference
from toy_data import built

from convtool.engine.maps import from_array
from convtool.engine.result import Result
from convtool.engine.session import arithmetic
from convtool.engine.workers import Workers
from convtool.errors import ConvtoolError
from convtool.layers.layer import Layer
from convtool.network.running import results
from convtool.network.table import LAYERS

SHAPE = (3, 20, 24)


def network_of(text):
    return built(text, SHAPE)


def outputs(network, x, start="input", stop=None):
    (result,) = results(network, {start: from_array(x, Workers(2))}, [stop or network.output])
    return result.whole().to_array()


@pytest.fixture
def x(rng):
    with arithmetic():
        yield rng.normal(size=(2, *SHAPE)).astype(np.float32)


def test_a_network_can_be_run_in_parts_pickled_and_given_new_weights(x):
    network = network_of("conv:4,3 relu pool:2 conv:sobel flatten dense:5")
    assert list(network.parameters()) == [
        "conv1.weight",
        "conv1.bias",
        "conv2.weight",
        "dense1.weight",
        "dense1.bias",
    ]
    whole = outputs(network, x)
    np.testing.assert_array_equal(outputs(network, outputs(network, x, stop="pool1"), start="pool1"), whole)
    np.testing.assert_array_equal(outputs(pickle.loads(pickle.dumps(network)), x), whole)
    weight = np.ones((4, 3, 3, 3), np.float32)
    changed = network.with_parameters({"conv1.weight": weight, "conv1.bias": np.zeros(4)})
    weight[:] = 0
    np.testing.assert_allclose(
        outputs(changed, x, stop="conv1"), reference.convolve(x, weight + 1), atol=1e-5
    )
    np.testing.assert_array_equal(outputs(network, x), whole)
    with pytest.raises(ConvtoolError, match="has shape"):
        network.with_parameters({"conv1.bias": np.zeros(3)})


def test_a_layer_cannot_change():
    layer = network_of("conv:4,3").node("conv1").layer
    with pytest.raises(dataclasses.FrozenInstanceError):
        layer.bias = None
    with pytest.raises(ValueError, match="read-only"):
        layer.weight[0] = 0


class Obvious(Layer):
    def forward(self, x):
        return x[:, ::-1, ::-1] - x.mean((1, 2, 3), keepdims=True)


def test_a_layer_with_only_a_forward_is_right_in_strips_and_parts(x, small_strips):
    small_strips(500)
    result = Result(from_array(x, Workers(2)), [Obvious()])
    parts = [result.part(run).to_array() for run in result.partition(budget=0)]
    np.testing.assert_array_equal(np.concatenate(parts, 1), Obvious().forward(x))


@pytest.mark.parametrize(
    "text",
    [
        *(row.example for name, row in LAYERS.items() if name not in ("dense", "flatten", "merge")),
        "conv:4,3,per-channel conv:sobel abs combine:max,every=5",
        "conv:laws threshold:otsu combine:magnitude,every=2 softmax",
    ],
)
def test_parts_and_strips_give_what_forward_does(text, x, small_strips):
    small_strips(1500)
    layers, expected = [node.layer for node in network_of(text).nodes], x.copy()
    for layer in layers:
        window = layer.window(expected.shape[1:])
        if window and window.border:
            mode = "constant" if window.border == "zero" else window.border
            expected = np.pad(expected, [(0, 0), (0, 0), *window.pads], mode)
        expected = layer.forward(expected)
    result = Result(from_array(x, Workers(2)), layers)
    for unit in (1, 2, 7):
        parts = [result.part(run).to_array() for run in result.partition(unit, budget=0)]
        np.testing.assert_allclose(np.concatenate(parts, 1), expected, atol=1e-4)
