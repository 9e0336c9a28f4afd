import numpy as np
import pytest
import reference

import convtool
from convtool.files import loading
from convtool.terms import POOL_METHODS


@pytest.mark.parametrize("seed", range(160))
def test_agrees_with_a_plain_loop(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    monkeypatch.setattr(loading, "STRIP_BYTES", int(rng.choice([1500, 10**6])))
    size = tuple(rng.choice([1, 2, 3, 5, 13, 16, 23], 2))
    stride = size if seed % 3 == 0 else tuple(rng.choice([1, 2, 3, 7, 20], 2))
    method, ceil = POOL_METHODS[seed % 4], bool(rng.integers(2))
    x = rng.normal(size=(2, 2, *rng.integers(1 if ceil else 23, 50, 2))).astype(np.float32) - 2
    x[0, 0, -1, 0] = np.nan
    pooled, expected = (
        convtool.pool(x, size, stride=stride, method=method, ceil=ceil),
        reference.pool(x, size, stride, method, ceil),
    )
    assert pooled.shape == expected.shape
    np.testing.assert_allclose(pooled, expected, atol=2e-6 * (method == "mean"), rtol=0)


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
