import ml_dtypes
import numpy as np
import pytest
import reference
from conftest import CAT, DATA, array, photo, pixels
from safetensors.numpy import load_file, save_file
from scipy import ndimage
from skimage.filters import gabor_kernel

import convtool
from convtool.banks.bank import from_array, join
from convtool.banks.catalogue import CATALOGUE
from convtool.banks.named import named_bank
from convtool.banks.random import UniformInitialiser


def weights(name, *items):
    return named_bank(name, list(items)).weights


def response(name, x):
    return convtool.convolve(x, weights(name))[0, :, 0, 0].tolist()


@pytest.mark.parametrize(("name", "gain"), [("sobel", 8), ("scharr", 32), ("prewitt", 6)])
def test_gradients_rise_to_the_right_and_downward(name, gain):
    down, right = np.mgrid[:3, :3]
    assert (response(name, right), response(name, down)) == ([gain, 0], [0, gain])
    assert (response(f"{name}-x", right), response(f"{name}-y", down)) == ([gain], [gain])


def test_other_signs():
    down, right = np.mgrid[:3, :3]
    assert (response("roberts", right), response("roberts", down)) == ([1, -1], [1, 1])
    assert (np.argmax(response("kirsch", right)), np.argmax(response("kirsch", down))) == (0, 2)
    assert response("kirsch", right == 2)[0] == 15
    assert response("laplacian", right**2) == [2]
    assert response("emboss", right - 1) == [6]
    assert weights("log")[0, 8, 8] < 0 < weights("dog")[0, 6, 6]
    np.testing.assert_allclose(
        weights("motion", "5", "90")[0], np.pad(np.full((5, 1), 0.2), [(0, 0), (2, 2)])
    )


@pytest.mark.parametrize("name", ["identity", "box", "gaussian", "sharpen", "unsharp", "emboss", "motion"])
def test_kernels_that_sum_to_one(name):
    assert weights(name).sum() == pytest.approx(1, abs=1e-6)


@pytest.mark.parametrize("sigma", [0.3, 1, 2.6])
def test_gaussians_are_scipys(sigma):
    (kernel,) = weights("gaussian", f"sigma={sigma}")
    impulse = np.pad([[1.0]], len(kernel) // 2)
    np.testing.assert_allclose(kernel, ndimage.gaussian_filter(impulse, sigma, mode="constant"), atol=1e-7)
    if sigma >= 1:
        expected = ndimage.gaussian_laplace(impulse, sigma, mode="constant")
        np.testing.assert_allclose(weights("log", str(sigma))[0], expected, atol=1e-5)


def test_gabor_is_scikit_images():
    bank = weights("gabor", "angles=6", "frequencies=0.1/0.3", "phase=30").reshape(2, 6, 35, 35)
    for kernels, frequency in zip(bank, (0.1, 0.3), strict=True):
        for index, kernel in enumerate(kernels):
            expected = gabor_kernel(frequency, index * np.pi / 6, offset=np.pi / 6).real
            np.testing.assert_allclose(kernel, np.pad(expected, (35 - len(expected)) // 2), atol=1e-8)


@pytest.mark.parametrize(("name", "count"), [("leung-malik", 48), ("rfs", 38), ("schmid", 13)])
def test_texture_banks(name, count):
    bank = weights(name)
    assert bank.shape == (count, 49, 49) and len(np.unique(bank, axis=0)) == count
    np.testing.assert_allclose(bank.sum((1, 2), float), 0, atol=1e-6)
    np.testing.assert_allclose(np.abs(bank).sum((1, 2), float), 1, atol=1e-6)


def test_edge_and_bar_filters_are_gaussian_derivatives():
    for index, order in [(6, 1), (24, 2)]:
        expected = ndimage.gaussian_filter(
            np.pad([[1.0]], 24), (2, 6), (order, 0), mode="constant", radius=24
        )
        np.testing.assert_allclose(weights("rfs")[index], expected / np.abs(expected).sum(), atol=1e-6)


def test_laws():
    bank = weights("laws")
    assert bank.sum((1, 2)).tolist() == [256] + [0] * 24
    np.testing.assert_array_equal(bank[-1], np.outer(*[[1, -4, 6, -4, 1]] * 2))


@pytest.mark.parametrize("seed", range(40))
def test_joined_kernels_give_the_maps_that_they_would_alone(seed):
    rng = np.random.default_rng(seed)
    x = rng.random((1, 3, 9, 10))
    shapes = [(1, *[3] * rng.integers(2), *rng.integers(1, 7, 2)) for _ in range(3)]
    banks = [from_array(rng.normal(size=shape), bool(rng.integers(2))) for shape in shapes]
    maps = [
        convtool.convolve(x, bank.weights, mode="same", correlate=bank.correlate)
        for bank in [join(banks), *banks]
    ]
    np.testing.assert_allclose(maps[0], np.concatenate(maps[1:], 1), atol=1e-5)


BANKS = [
    "--filters 3 --size 4x3 --seed 5",
    "--filters 1 --size 2 --correlate --activation relu",
    "-k roberts -k gaussian:0.4 --bias 0.5",
    "-k roberts --correlate",
    "-k box --size 2x4",
    "-k [1,2,5] -k [3,4,9] --unit-sum",
    f"-k {DATA / 'digits.safetensors'} --key 0",
]


@pytest.mark.parametrize("options", BANKS)
def test_saved_and_shown_banks_give_the_same_maps(cli, options):
    photo("x.png")
    options, command = (
        options.split(),
        ["filter", "x.png", "--mode", "same", *["--gray"] * ("--key" in options)],
    )
    expected = cli.maps(*command, *options)
    assert cli.text("bank", "save", "bank.npz", *options) == "bank.npz\n"
    np.testing.assert_array_equal(cli.maps(*command, "-k", "bank.npz"), expected)
    np.testing.assert_array_equal(cli.maps(*command, "-k", "bank.npz", "--correlate"), expected)
    np.testing.assert_array_equal(cli.maps(*command, "-k", cli.text("bank", "show", *options)), expected)


def test_format_1_still_opens(cli):
    assert cli.text("bank", "show", "-k", DATA / "bank_v1.npz").splitlines() == [
        "# convtool: convention=correlate activation=relu bias=0.5",
        "# filter 0 (2x2)",
        "1 2",
        "3 4",
    ]


def test_list_and_picture(cli):
    assert [line.split()[0] for line in cli.text("bank", "list").splitlines()] == list(CATALOGUE)
    cli("bank", "show", "-k", "sobel", "-o", "sobel.png")
    assert len(np.unique(pixels("sobel.png").view(np.uint32))) > 5


@pytest.mark.parametrize("shape", [(9, 9, 3, 2), (3, 3, 3, 32), (5, 5, 1, 8), (5, 7, 3, 2)])
def test_keras_layout_is_refused_with_the_transpose(cli, shape):
    assert "transpose(3, 2, 0, 1)" in cli.error("filter", CAT, "-k", array("w.npy", np.ones(shape)))


@pytest.mark.parametrize("dtype", [np.float32, np.float16, ml_dtypes.bfloat16])
def test_safetensors_find_the_tensor_that_fits(cli, rng, dtype):
    shapes = {"stem.weight": (4, 3, 3, 2), "stem.bias": (4,), "next.weight": (2, 4, 3, 3), "bn.bias": (4,)}
    tensors = {name: rng.normal(size=shape).astype(dtype) for name, shape in shapes.items()}
    save_file(tensors, "w.safetensors")
    x = photo("x.png").transpose(2, 0, 1)[None] / 255
    expected = reference.convolve(x, tensors["stem.weight"].astype(float), correlate=True)
    expected += tensors["stem.bias"].astype(float)[:, None, None]
    np.testing.assert_allclose(cli.maps("filter", "x.png", "-k", "w.safetensors"), expected, atol=1e-5)
    assert "no tensor fits" in cli.error("filter", "x.png", "-k", "w.safetensors", "--gray")
    assert "did you mean 'stem'" in cli.error("filter", "x.png", "-k", "w.safetensors", "--key", "stme")


def test_a_plain_npz_brings_its_bias(cli):
    np.savez("w.npz", weights=[[[2.0]]], bias=[1.0])
    assert cli.maps("filter", array("x.npy", [[3]]), "-k", "w.npz").item() == 7


@pytest.mark.parametrize("seed", [0, 23455, 2**32 - 1])
def test_random_weights_are_numpys(seed):
    ours, numpys = UniformInitialiser(seed), np.random.RandomState(seed)
    for shape in [(2, 3, 9, 9), (7, 20_000), (1, 1)]:
        for drawn, expected in zip(ours.weight_and_bias(shape), reference.draw(numpys, *shape), strict=True):
            np.testing.assert_array_equal(drawn, expected.astype(np.float32))


@pytest.mark.parametrize("key", [[], ["--key", "conv1"], ["--key", "conv1.weight"]])
def test_trained_weights_in_an_npz_are_slid_as_written(cli, rng, key):
    np.savez(
        "w.npz", **{"conv1.weight": (weight := rng.normal(size=(2, 3, 3, 2))), "conv1.bias": np.zeros(2)}
    )
    x = photo("x.png").transpose(2, 0, 1)[None] / 255
    maps = cli.maps("filter", "x.png", "-k", "w.npz", *key)
    np.testing.assert_allclose(maps, reference.convolve(x, weight, correlate=True), atol=1e-5)
    np.testing.assert_array_equal(
        maps, cli.maps("run", "x.png", "--net", "conv:key=conv1", "--weights", "w.npz")
    )


@pytest.mark.parametrize(("layer", "value"), [("conv:'1'", 3), ('conv:"-0.5",mode=same', -1.5)])
def test_a_number_in_quotes_is_a_kernel(cli, layer, value):
    assert cli.maps("run", array("x.npy", [[3]]), "--net", layer).item() == value


def test_the_line_that_converts_a_checkpoint(cli):
    torch = pytest.importorskip("torch")
    weight = torch.randn(2, 3, 3, 3).to(memory_format=torch.channels_last)
    state = {"conv1.weight": weight, "tied": weight}
    for checkpoint in (state, {"epoch": 3, "state_dict": state}):
        torch.save(checkpoint, "w.pt")
        line = cli.error("filter", CAT, "-k", "w.pt")
        cli.shell(line[line.index("python -c") :].replace("CHECKPOINT", "w.pt"))
        np.testing.assert_array_equal(load_file("weights.safetensors")["conv1.weight"], weight.numpy())
