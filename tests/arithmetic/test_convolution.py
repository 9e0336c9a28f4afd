import numpy as np
import pytest
import reference
from scipy import signal

import convtool
from convtool.files import loading
from convtool.layers import convolution, correlation, direct, fourier
from convtool.layers.blas import Products
from convtool.terms import BORDERS, LUMA, MODES

LOWERINGS = {"plain": (1, 1), "banded": (4, 1), "sliced": (1, 3), "banded and sliced": (2, 2)}


@pytest.fixture(params=[*LOWERINGS, "fourier"])
def method(request, monkeypatch):
    def lowering(shape, stride, dilation):
        band, slices = LOWERINGS.get(request.param, (1, 1))
        return direct.Lowering(1e30, band, min(slices, shape[3]) if stride[1] == dilation[1] == 1 else 1)

    monkeypatch.setattr(correlation, "ALWAYS_DIRECT_TAPS", 0 if request.param == "fourier" else 10**9)
    monkeypatch.setattr(direct, "best_lowering", lowering)


@pytest.fixture(params=[False, True], ids=["one strip", "many strips"])
def strips(request, monkeypatch):
    if request.param:
        monkeypatch.setattr(loading, "STRIP_BYTES", 2000)
        monkeypatch.setattr(convolution, "LARGEST_STRIP_BYTES", 9000)
        monkeypatch.setattr(direct, "BUFFER_BYTES", 20_000)
        monkeypatch.setattr(direct, "products", lambda: Products(0.01, 4, 1, 10_000))
        monkeypatch.setattr(fourier, "FAST_LENGTHS", [16, 24, 32, 64])


@pytest.mark.parametrize("seed", range(50))
def test_agrees_with_scipy(seed, method, strips):
    rng = np.random.default_rng(seed)
    channels, filters = rng.integers(1, 5), rng.integers(1, 7)
    weights = rng.normal(size=(filters, channels, *rng.integers(1, 8, 2)))
    options = {
        "stride": tuple(rng.choice([1, 1, 2, 3], 2)),
        "dilation": tuple(rng.choice([1, 1, 2, 3], 2)),
        "border": str(rng.choice(BORDERS)),
        "correlate": bool(rng.integers(2)),
    }
    options |= {"mode": str(rng.choice(MODES))} if seed % 4 else {"padding": tuple(rng.integers(0, 30, 2))}
    least = 1 if options.get("mode") in ("same", "full") and seed % 3 == 0 else 19
    x = rng.normal(
        size=(rng.integers(1, 3), channels, least + rng.integers(least * 3), least + rng.integers(least * 10))
    )
    bias = rng.normal(size=filters) / 10
    expected = reference.convolve(x, weights, **options) + bias[:, None, None]
    reference.assert_within_bound(convtool.convolve(x, weights, bias, **options), expected, x, weights)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("size", [(2, 2), (3, 4), (4, 1), (6, 5)])
def test_modes_are_scipys(mode, size, rng):
    x, kernel = rng.normal(size=(11, 60)), rng.normal(size=size)
    for correlate, scipy in [(False, signal.convolve2d), (True, signal.correlate2d)]:
        maps = convtool.convolve(x, kernel, mode=mode, correlate=correlate)
        np.testing.assert_allclose(maps[0, 0], scipy(x, kernel, mode), atol=1e-4)


@pytest.mark.parametrize(
    "shape", [(2, 3, 9, 9), (1, 1, 41, 41), (3, 3, 31, 17), (1, 1, 1, 101), (20, 8, 3, 3)]
)
def test_large_inputs_at_the_real_strip_size(shape, rng):
    x, weights = rng.random((1, shape[1], 420, 2100), np.float32), rng.normal(size=shape)
    expected = [[signal.fftconvolve(x[0].astype(float), kernel, "same", (1, 2)).sum(0) for kernel in weights]]
    reference.assert_within_bound(convtool.convolve(x, weights, mode="same"), np.array(expected), x, weights)


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_a_2d_kernel_sees_luma_or_the_sum(channels, rng):
    x, kernels = rng.random((1, channels, 9, 9)), rng.normal(size=(2, 3, 3))
    full = kernels[:, None] * np.array(LUMA if channels == 3 else [1] * channels)[:, None, None]
    reference.assert_within_bound(convtool.convolve(x, kernels), reference.convolve(x, full), x, full)


@pytest.mark.parametrize("shape", [(2, 3, 3), (2, 3, 3, 3)])
def test_per_channel_maps_are_by_filter_then_channel(shape, rng):
    x, weights = rng.random((1, 3, 9, 70)), rng.normal(size=shape)
    each = np.broadcast_to(weights.reshape(2, -1, 3, 3), (2, 3, 3, 3))
    expected = [signal.convolve2d(x[0, c], each[f, c], "valid") + f for f in range(2) for c in range(3)]
    np.testing.assert_allclose(
        convtool.convolve(x, weights, [0, 1], per_channel=True)[0], expected, atol=1e-5
    )


@pytest.mark.parametrize("filters", [1, 2])
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_bad_pixel_reaches_only_its_windows(bad, filters, method, rng):
    x, weights = rng.random((1, 1, 60, 90)), rng.normal(size=(filters, 1, 9, 9))
    weights[:, :, 0] = 0
    x[0, 0, 30, 50] = bad
    with np.errstate(invalid="ignore"):
        expected = reference.convolve(x, weights, "same")
    maps = convtool.convolve(x, weights, mode="same")
    assert (~np.isfinite(maps)).sum() == 81 * filters
    np.testing.assert_allclose(maps, expected, atol=1e-4)


def test_the_input_is_left_alone(rng):
    x = rng.normal(size=(1, 2, 8, 8)).astype(np.float32)
    before = x.copy()
    for function in (convtool.sigmoid, convtool.relu, convtool.threshold, convtool.softmax, convtool.pool):
        assert not np.shares_memory(function(x), x)
    np.testing.assert_array_equal(x, before)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"mode": "sam"}, "did you mean 'same'"),
        ({"stride": 0}, "stride"),
        ({"stride": 1.5}, "stride"),
        ({"mode": "same", "padding": 1}, "only one"),
        ({"dilation": 10**6, "mode": "same"}, "limit"),
        ({"bias": [1, 2, 3]}, "3 biases for 1"),
        ({"dilation": 3}, "7x7 kernel is larger than the 5x5"),
    ],
)
def test_bad_arguments(options, words):
    with pytest.raises(convtool.ConvtoolError, match=words):
        convtool.convolve(np.ones((5, 5)), np.ones((3, 3)), **options)


def test_a_nan_in_one_item_leaves_the_others_bit_for_bit(rng):
    x, weights = rng.random((16, 3, 30, 90), np.float32), rng.normal(size=(2, 3, 9, 9))
    x[0, 0, 9, 9] = np.nan
    np.testing.assert_array_equal(convtool.convolve(x, weights)[1:2], convtool.convolve(x[1:2], weights))
