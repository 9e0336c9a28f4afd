import numpy as np
import pytest
import reference
import threadpoolctl
from conftest import CAT, pixels

import convtool


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (convtool.sigmoid, reference.sigmoid),
        (convtool.tanh, np.tanh),
        (convtool.absolute, np.abs),
        (convtool.relu, lambda x: np.maximum(x, 0)),
    ],
)
@pytest.mark.parametrize("shape", [(), (7,), (2, 3, 5, 4)])
def test_activations(function, expected, shape, rng):
    x = rng.normal(size=shape) * 4
    assert function(x).shape == shape
    np.testing.assert_allclose(function(x), expected(x), atol=1e-6, rtol=1e-6)


def test_softmax(rng):
    x = rng.normal(size=(4, 6))
    np.testing.assert_allclose(convtool.softmax(x + 100), reference.softmax(x), atol=1e-5)


def test_each_map_is_thresholded_at_its_own_mean(rng):
    x = (rng.normal(size=(3, 2, 30, 20)) + rng.normal(size=(3, 2, 1, 1))).astype(np.float32)
    x[1, 1, 3, 3] = np.nan
    below = x < np.nanmean(x.astype(float), (2, 3), keepdims=True)
    np.testing.assert_array_equal(convtool.threshold(x), np.where(below, 0, x))
    np.testing.assert_array_equal(convtool.threshold(x, binary=True), np.where(np.isnan(x), np.nan, ~below))


def test_a_value_at_the_level_is_kept():
    assert convtool.threshold([0.1, 0.2, 0.3], 0.2, binary=True).tolist() == [0, 1, 1]
    for middle in range(1, 255):
        x = np.float32([middle - 1, middle, middle + 1]) / np.float32(255)
        assert convtool.threshold(x, binary=True).tolist() == [0, 1, 1]


def test_the_api_and_the_command_agree(cli):
    weights, bias = reference.draw(np.random.RandomState(23455), 2, 3, 9, 9)
    maps = convtool.convolve(convtool.load(CAT), weights, bias, mode="same")
    maps = convtool.pool(convtool.threshold(convtool.sigmoid(maps)), 2)
    arguments = ("filter", CAT, "--mode", "same", "--threshold", "mean", "--pool", 2)
    np.testing.assert_allclose(cli.maps(*arguments), maps, atol=1e-6)
    convtool.save("maps.png", maps)
    assert np.abs(pixels("maps.png").astype(int) - cli.grid(*arguments)).max() <= 1


def test_save_replaces_nothing_unasked():
    convtool.save("maps.npy", np.ones((2, 2)))
    with pytest.raises(convtool.ConvtoolError, match="overwrite=True"):
        convtool.save("maps.npy", np.zeros((2, 2)))
    convtool.save("maps.npy", np.eye(2), overwrite=True)
    np.testing.assert_array_equal(convtool.load("maps.npy"), [[np.eye(2)]])


def test_save_in_colour():
    convtool.save("cat.png", convtool.load(CAT), colour=True, scale=(0, 1))
    np.testing.assert_array_equal(pixels("cat.png"), pixels(CAT))


def test_the_callers_settings_are_restored():
    before = threadpoolctl.threadpool_info(), np.getbufsize(), np.geterr()
    convtool.convolve(np.ones((9, 9)), np.ones((3, 3)))
    assert (threadpoolctl.threadpool_info(), np.getbufsize(), np.geterr()) == before


def test_a_large_result_is_reused_only_when_nothing_refers_to_it():
    x = np.ones((3000, 3000), np.float32)
    corner = convtool.convolve(x, [[2]])[0, 0, :2, :2].T
    for weight in (3, 4):
        assert convtool.convolve(x, [[weight]]).min() == weight
    assert corner.tolist() == [[2, 2], [2, 2]]
