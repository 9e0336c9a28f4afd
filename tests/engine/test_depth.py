"""Work and memory grow no faster than a network's depth."""

import tracemalloc

import numpy as np
import pytest
from scipy import ndimage

import convtool
from convtool.arithmetic.correlation import Correlation
from convtool.engine import storing


@pytest.fixture
def rows_filtered(monkeypatch, small_strips):
    """For a network, on an image that is too large to store."""
    rows, call = [], Correlation.__call__
    monkeypatch.setattr(
        Correlation, "__call__", lambda self, x, out: rows.append(x.shape[2]) or call(self, x, out)
    )
    monkeypatch.setattr(storing, "BUDGET_BYTES", 50_000)
    small_strips(20_000)

    def count(net):
        rows.clear()
        convtool.run(np.random.default_rng(0).random((600, 100)), net)
        return sum(rows)

    return count


@pytest.mark.parametrize(
    "block",
    ["conv:box,mode=same,border=wrap", "conv:box,9,mode=same,border=reflect", "conv:2,3,mode=same threshold"],
)
def test_work(rows_filtered, block):
    assert rows_filtered(f"{block} " * 48) < 3 * 48 * rows_filtered(block)


@pytest.mark.parametrize(
    "branch", ["conv:1,3,mode=same relu conv:1,3,mode=same", "conv:1,3,mode=same threshold"]
)
def test_residual_blocks_cost_work_in_proportion_to_their_number(rows_filtered, branch):
    def chain(blocks):
        return "merge:max " + " ".join(f"{branch} merge:add,with=merge{block + 1}" for block in range(blocks))

    assert rows_filtered(chain(48)) < 3 * 48 * rows_filtered(chain(1))


@pytest.mark.parametrize("widening", ["merge:subtract,with=conv1", "conv:4,1"])
def test_more_maps_after_a_wide_blur_do_not_repeat_it_much(rows_filtered, widening):
    blur = "conv:4,1 combine:max conv:box,21,mode=same"
    assert rows_filtered(f"{blur} {widening} combine:max") < 3 * rows_filtered(blur)


def test_a_merge_runs_in_strips(monkeypatch, rng):
    monkeypatch.setattr(storing, "BUDGET_BYTES", 4 << 20)
    x = rng.random((6000, 2000), np.float32)
    tracemalloc.start()
    convtool.run(x, "tanh conv:box,mode=same merge:subtract,with=tanh1 pool:global")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes


def test_memory(monkeypatch, rng):
    monkeypatch.setattr(storing, "BUDGET_BYTES", 20 << 20)
    x, peaks = rng.random((1400, 1500), np.float32), []
    for depth in (3, 12):
        tracemalloc.start()
        convtool.run(x, "conv:4,3 threshold " * depth + "pool:global")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.5 * peaks[0]


@pytest.mark.parametrize(("border", "mode"), [("wrap", "wrap"), ("reflect", "mirror"), ("zero", "constant")])
def test_a_deep_network_is_right(rows_filtered, rng, border, mode):
    x = expected = rng.random((300, 40))
    for _ in range(20):
        expected = ndimage.uniform_filter(expected, 5, mode=mode)
    maps = convtool.run(x, f"conv:box,5,mode=same,border={border} " * 20)
    np.testing.assert_allclose(maps[0, 0], expected, atol=1e-5)


def test_the_most_layers_on_a_grey_photo():
    x = np.full((1, 3, 5, 5), 0.5)
    assert convtool.run(x, "conv:identity,per-channel,mode=same " * 200).tolist() == x.tolist()
