import numpy as np
import pytest

import convtool

EXPECTED = {
    **{name: getattr(np, name) for name in ("sum", "mean", "max", "min", "argmax")},
    "magnitude": lambda runs, axis: np.linalg.norm(runs, axis=axis),
}


@pytest.mark.parametrize("method", EXPECTED)
def test_runs_and_what_is_left_over(method, rng):
    x = rng.integers(-3, 4, (2, 8, 5, 6)).astype(np.float32)
    runs = EXPECTED[method](x[:, :6].reshape(2, 2, 3, 5, 6), axis=2)
    np.testing.assert_allclose(
        convtool.run(x, f"combine:{method},every=3"), np.hstack([runs, x[:, 6:]]), 1e-6
    )
    np.testing.assert_allclose(convtool.run(x, f"combine:{method}")[:, 0], EXPECTED[method](x, axis=1), 1e-6)
    x[0, 1, 2, 3] = np.nan
    assert np.argwhere(np.isnan(convtool.run(x, f"combine:{method}"))).tolist() == [[0, 0, 2, 3]]


def test_the_magnitude_of_huge_values():
    assert convtool.run(np.reshape([3e30, -4e30], (1, 2, 1, 1)), "combine:magnitude") == pytest.approx(5e30)
