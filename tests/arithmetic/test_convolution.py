from functools import partial

import numpy as np
import pytest
import reference
from scipy import ndimage, signal

import convtool
from convtool.arithmetic import correlation, direct, fourier, separable, unrolled
from convtool.arithmetic.blas import BlasProfile
from convtool.terms import BORDERS, LUMA, MODES


def lowered(band, slices):
    def method(kernels):
        can_slice = kernels.stride[1] == kernels.dilation[1] == 1
        return direct.Direct(
            kernels, direct.Lowering(0, band, min(slices, kernels.size[1]) if can_slice else 1)
        )

    return method


METHODS = {
    "plain": lowered(1, 1),
    "banded": lowered(4, 1),
    "sliced": lowered(1, 3),
    "banded and sliced": lowered(2, 2),
    "unrolled": unrolled.Unrolled,
    "fourier": lambda kernels: fourier.Fourier(kernels, (kernels.extent[0] + 15, kernels.extent[1] + 22)),
}


@pytest.fixture
def force(monkeypatch):
    """Every correlation then goes by the given method, and the test fails if there was none."""
    made = []

    def force(method):
        monkeypatch.setattr(
            correlation, "cheapest_method", lambda kernels, *_: made.append(1) or method(kernels)
        )

    yield force
    assert made


@pytest.fixture(params=METHODS)
def method(request, force):
    force(METHODS[request.param])


@pytest.fixture(params=[False, True], ids=["one strip", "many strips"])
def strips(request, monkeypatch, small_strips):
    if request.param:
        small_strips(2000)
        monkeypatch.setattr(direct, "BUFFER_BYTES", 20_000)
        monkeypatch.setattr(direct, "blas_profile", lambda: BlasProfile(0.01, 4, 1, 10_000))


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
    # Direct sums are SciPy's quickest way for a small kernel, and the FFT for a large one.
    planes = x[0].astype(float)
    if shape[2] * shape[3] < 10:
        expected = [[sum(map(partial(ndimage.convolve, mode="constant"), planes, each)) for each in weights]]
    else:
        expected = [[signal.fftconvolve(planes, kernel, "same", (1, 2)).sum(0) for kernel in weights]]
    reference.assert_within_bound(convtool.convolve(x, weights, mode="same"), np.array(expected), x, weights)


def test_a_2d_kernel_sees_the_luma_of_three_channels(rng):
    x, kernels = rng.random((1, 3, 9, 9)), rng.normal(size=(2, 3, 3))
    full = kernels[:, None] * np.array(LUMA)[:, None, None]
    reference.assert_within_bound(convtool.convolve(x, kernels), reference.convolve(x, full), x, full)


@pytest.mark.parametrize("channels", [1, 2, 4])
def test_a_2d_kernel_filters_other_channels_one_by_one(channels, rng):
    x, kernels = rng.random((1, channels, 9, 9)), rng.normal(size=(2, 3, 3))
    expected = [signal.convolve2d(plane, kernel, "valid") for kernel in kernels for plane in x[0]]
    np.testing.assert_allclose(convtool.convolve(x, kernels)[0], expected, atol=1e-5)


@pytest.mark.parametrize("shape", [(2, 3, 3), (2, 3, 3, 3)])
def test_per_channel_maps_are_by_filter_then_channel(shape, rng):
    x, weights = rng.random((1, 3, 9, 70)), rng.normal(size=shape)
    kernels = np.broadcast_to(weights.reshape(2, -1, 3, 3), (2, 3, 3, 3))
    expected = [signal.convolve2d(x[0, c], kernels[f, c], "valid") + f for f in range(2) for c in range(3)]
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


@pytest.mark.parametrize("seed", range(24))
def test_two_passes_agree_with_scipy(seed, force, strips):
    force(lambda kernels: separable.Separable(kernels, separable.factor(kernels)))
    rng = np.random.default_rng(seed)
    (rows, columns), terms = rng.integers(1, 12, 2), rng.integers(1, 3)
    weights = rng.integers(-4, 5, (2, 1, rows, terms)) @ rng.integers(-4, 5, (2, 1, terms, columns))
    options = {key: tuple(rng.choice([1, 1, 2, 3], 2)) for key in ("stride", "dilation")}
    options |= {"mode": str(rng.choice(MODES)), "border": str(rng.choice(BORDERS))}
    x = rng.normal(size=(2, 1, *rng.integers(35, 110, 2)))
    x[0, 0, 20, 20] = np.nan if options["dilation"] == (1, 1) else 1
    expected = reference.convolve(x, weights, **options)
    reference.assert_within_bound(convtool.convolve(x, weights, **options), expected, x, weights)


@pytest.mark.parametrize("side", [3, 11])
@pytest.mark.parametrize("outliers", [[1e9], [-3.4e38], [1e30, 1e12, 1e4]])
def test_the_error_follows_each_windows_own_values(side, outliers, method, rng):
    x, weights = rng.random((1, 1, 70, 90), np.float32), rng.normal(size=(2, 1, side, side)) / 200
    x[..., :30, :30] = 0
    x[0, 0, 40, [10, 30, 50][: len(outliers)]] = outliers
    error = np.abs(convtool.convolve(x, weights, mode="same") - reference.convolve(x, weights, "same"))
    largest = ndimage.maximum_filter(np.abs(x).astype(float), (1, 1, side, side), mode="constant")
    assert (error <= 1e-5 * np.abs(weights).sum((1, 2, 3))[:, None, None] * largest).all()


@pytest.mark.parametrize("side", [3, 9])
def test_infinities_of_both_signs(side, method, rng):
    x, weights = rng.random((1, 2, 40, 60)), rng.normal(size=(2, 2, side, side))
    x[0, 0, 20, 20:22], x[0, 1, 21, 22], x[0, 1, 5, 5] = np.inf, -np.inf, np.nan
    with np.errstate(invalid="ignore"):
        np.testing.assert_allclose(convtool.convolve(x, weights), reference.convolve(x, weights), atol=1e-4)


def test_a_nan_between_dilated_taps_is_not_seen(method):
    x = np.ones((60, 60))
    x[30, 30] = np.nan
    assert np.isnan(convtool.convolve(x, np.ones((8, 8)), dilation=2)).sum() == 64


@pytest.mark.parametrize("side", [1, 4, 9, 31])
def test_a_constant_image_gives_constant_maps(side, method, strips, rng):
    x = np.full((1, 2, 70, 133), 0.3) * [[[1]], [[-7]]]
    maps = convtool.convolve(
        x, rng.normal(size=(3, 2, side, side)), rng.normal(size=3), mode="same", border="edge"
    )
    assert not np.ptp(maps, (2, 3)).any()


def test_stripes_have_no_gradient_along_them(method, rng):
    x = rng.random(200)[None].repeat(50, 0)
    assert not convtool.convolve(x, np.outer([1, 0, -1], [3, 10, 3])).any()


def test_whole_numbers_stay_whole_on_a_high_offset(rng):
    x, kernel = 2**23 + rng.integers(0, 3, (40, 70)), [[0, 1, 0], [1, -4, 1], [0, 1, 0]]
    np.testing.assert_array_equal(convtool.convolve(x, kernel)[0, 0], signal.convolve2d(x, kernel, "valid"))
