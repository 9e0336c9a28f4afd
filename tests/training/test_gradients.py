"""Every backward pass against finite differences, and training's forward pass against `run`'s."""

import numpy as np
import pytest
from toy_data import MIDDLES, SHAPE, gradients, network_around

from convtool.arithmetic import batched
from convtool.engine.maps import from_array
from convtool.engine.workers import SERIAL
from convtool.layers.activation import Dropout
from convtool.layers.pooling import Pooling
from convtool.network import backpropagation
from convtool.network.running import output_of
from convtool.training.loss import CrossEntropy
from convtool.training.shortcuts import pooling_first, without_unused_edges

STEP = 4e-4


@pytest.fixture(autouse=True)
def narrow_bands(monkeypatch):
    monkeypatch.setattr(batched, "BAND_BYTES", 1)
    monkeypatch.setattr(batched, "MIN_POSITIONS", 100)
    monkeypatch.setattr(batched, "COPY_BLOCK_BYTES", 1000)


@pytest.mark.parametrize("middle", MIDDLES)
def test_gradients_agree_with_finite_differences(middle, rng):
    network, learned = network_around(middle)
    x, labels = rng.normal(size=(3, *SHAPE)).astype(np.float32), np.arange(3)
    loss, gradient_of = gradients(network, learned, x, labels)
    assert {name.split(".")[0] for name in gradient_of} == set(learned)
    for name, gradient in gradient_of.items():
        value, length = network.parameters()[name], float(np.linalg.norm(gradient))
        for direction in (gradient / length, rng.normal(size=value.shape) / np.sqrt(value.size)):
            above, below = (
                gradients(network.with_parameters({name: value + step * direction}), learned, x, labels)[0]
                for step in (STEP, -STEP)
            )
            # A kink of a maximum or a ReLU may lie within the step on one side.
            slopes = np.array([above - loss, loss - below, (above - below) / 2]) / STEP
            assert abs(slopes - (gradient * direction).sum()).min() < 0.01 * length + 1e-3, name


@pytest.mark.parametrize("middle", MIDDLES)
def test_training_computes_what_run_does(middle, rng):
    network, _ = network_around(middle)
    x = rng.normal(size=(3, *SHAPE)).astype(np.float32)
    shortened = without_unused_edges(pooling_first(network), SHAPE)
    scores = backpropagation.forward(shortened, {"input": x})[-1].y
    np.testing.assert_allclose(
        scores, output_of(network, from_array(x, SERIAL)).to_array()[:, 0, 0], atol=1e-5
    )


def test_a_tie_in_a_pool_gives_the_gradient_to_the_first():
    x, layer = np.ones((1, 1, 2, 4), np.float32), Pooling()
    back = layer.backward(x, layer.forward(x), np.array([[[[3, 5]]]], np.float32))
    assert back[0, 0].tolist() == [[3, 0, 5, 0], [0, 0, 0, 0]]


def test_dropout_zeroes_its_share_and_keeps_the_mean(rng):
    x = np.ones((50, 20, 6, 5), np.float32).transpose(2, 3, 0, 1)
    y = Dropout(0.25).for_training_step(x, rng).forward(x)
    assert ((y == 0).mean(), y.mean()) == pytest.approx((0.25, 1), abs=0.015)


def test_classes_count_alike_and_unmarked_pixels_not_at_all():
    labels = np.array([[[0, 0, 0, 1, -1]]])
    score, gradient = CrossEntropy.balanced(labels, 2)(np.zeros((1, 2, 1, 5), np.float32), labels)
    assert (score.loss / score.weight, score.marked) == pytest.approx((np.log(2), 4))
    np.testing.assert_allclose(gradient[0, 0, 0] * 12, [-1, -1, -1, 3, 0], atol=1e-6)
