import numpy as np
import pytest
import reference
from scipy import ndimage

import convtool
from convtool.terms import POOL_METHODS


@pytest.mark.parametrize("seed", range(216))
def test_agrees_with_a_plain_loop(seed, small_strips):
    rng = np.random.default_rng(seed)
    small_strips(int(rng.choice([1500, 10**6])))
    size = tuple(rng.choice([1, 2, 3, 5, 13, 16, 23], 2))
    stride = size if seed % 3 == 0 else tuple(rng.choice([1, 2, 3, 7, 20], 2))
    method, ceil = POOL_METHODS[seed // 3 % 6], bool(rng.integers(2))
    x = rng.normal(size=(2, 2, *rng.integers(1 if ceil else 23, 50, 2))).astype(np.float32) - 2
    x[0, 0, -1, 0] = np.nan
    pooled, expected = (
        convtool.pool(x, size, stride=stride, method=method, ceil=ceil),
        reference.pool(x, size, stride, method, ceil),
    )
    assert pooled.shape == expected.shape
    np.testing.assert_allclose(pooled, expected, atol=2e-6 * (method in ("mean", "std", "median")), rtol=0)


@pytest.mark.parametrize("method", ["max", "mean", "min"])
@pytest.mark.parametrize("shape", [(1, 3, 1500, 900), (1, 1, 400_000, 3)])
def test_global(method, shape, rng):
    x = rng.random(shape, np.float32) + 100
    expected = getattr(np, method)(x.astype(float), (2, 3), keepdims=True)
    np.testing.assert_allclose(convtool.pool(x, "global", method=method), expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("size", "place", "unchanged"), [(2, (2, 2), 3), (3, (3, 3), 3), (3, (3, 4), 5), (3, (4, 4), 8)]
)
def test_shifts_that_leave_a_lone_peak_alone(size, place, unchanged):
    x = np.zeros((12, 12))
    x[place] = 1
    shifts = [(down, across) for down in (-1, 0, 1) for across in (-1, 0, 1) if down or across]
    same = [
        np.array_equal(convtool.pool(np.roll(x, shift, (0, 1)), size), convtool.pool(x, size))
        for shift in shifts
    ]
    assert sum(same) == unchanged


@pytest.mark.parametrize("method", ["max", "min", "mean", "median", "std"])
@pytest.mark.parametrize("size", [(3, 3), (4, 2), (15, 5), (60, 90)])
def test_same_mode_leaves_out_what_lies_outside(method, size, rng, small_strips):
    small_strips(1000)
    x = rng.normal(size=(23, 31)).astype(np.float32)
    padded = np.pad(x.astype(float), [((side - 1) // 2, side // 2) for side in size], constant_values=np.nan)
    expected = getattr(np, f"nan{method}")(np.lib.stride_tricks.sliding_window_view(padded, size), (2, 3))
    pooled = convtool.pool(x, size, stride=1, method=method, mode="same")
    np.testing.assert_allclose(pooled[0, 0], expected, atol=2e-6)


@pytest.mark.parametrize("size", [(1, 1), (2, 2), (3, 3), (5, 5), (1, 7), (4, 3), (7, 7), (9, 9), (11, 10)])
@pytest.mark.parametrize(("levels", "white"), [(40, 1), (256, 255), (257, 255)])
def test_the_median_is_scipys(size, levels, white, rng, small_strips):
    small_strips(4000)
    x = rng.integers(0, levels, (2, 2, 33, 47)).astype(np.float32) / np.float32(white)
    expected = ndimage.median_filter(x, (1, 1, *size), mode="nearest")
    np.testing.assert_array_equal(convtool.run(x, f"median:{size[0]}x{size[1]}"), expected)
    x[0, 0, 16, 20] = np.nan
    assert np.isnan(convtool.run(x, f"median:{size[0]}x{size[1]}")).sum() == size[0] * size[1]


@pytest.mark.parametrize("method", POOL_METHODS)
@pytest.mark.parametrize("size", [3, 7, 20])
def test_a_constant_image_pools_to_a_constant(method, size):
    pooled = convtool.pool(np.full((50, 53), 0.3), size, method=method, ceil=True)
    assert np.unique(pooled).tolist() == [0 if method == "std" else np.float32(0.3)]
