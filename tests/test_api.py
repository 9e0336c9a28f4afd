import doctest
import inspect
import pydoc
import re
import threading
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import reference
import threadpoolctl
import tifffile
from conftest import CAT, DATA, ROOT, pixels

import convtool

FUNCTION_NAMES = [name for name in convtool.__all__ if inspect.isfunction(getattr(convtool, name))]


def docstring_sections(function):
    """Return the text under each underlined heading of a docstring."""
    _, *parts = re.split(r"^(\w+)\n-+\n", inspect.getdoc(function) or "", flags=re.MULTILINE)
    return dict(zip(parts[::2], parts[1::2], strict=True))


@pytest.mark.parametrize("name", FUNCTION_NAMES)
def test_each_function_has_an_example_that_runs(name):
    docstring = inspect.getdoc(getattr(convtool, name)) or ""
    # The examples get no globals, so they must import what they use, as a reader who pastes them must.
    examples = doctest.DocTestParser().get_doctest(docstring, {}, name, None, 0)
    assert any(f"convtool.{name}(" in example.source for example in examples.examples)
    assert any(example.want for example in examples.examples)
    report = []
    results = doctest.DocTestRunner(verbose=False).run(examples, out=report.append)
    assert not results.failed, "".join(report)


@pytest.mark.parametrize("name", FUNCTION_NAMES)
def test_each_parameter_is_documented_with_its_default(name):
    function = getattr(convtool, name)
    signature = inspect.signature(function)
    sections = docstring_sections(function)
    # An entry is a line of `name : type`, with an indented description under it.
    types = dict(re.findall(r"^(\w+) : (.+)\n    \S", sections["Parameters"], re.MULTILINE))
    assert list(types) == list(signature.parameters)
    for parameter in signature.parameters.values():
        if parameter.default is None:
            assert types[parameter.name].endswith(", optional")
        elif parameter.default is not parameter.empty:
            assert types[parameter.name].endswith(f", default {parameter.default!r}".replace("'", '"'))
    assert "ConvtoolError" in sections["Raises"]
    assert ("Returns" in sections) == (signature.return_annotation != "None")


def test_help_shows_the_docstrings():
    assert convtool.api.__all__ == FUNCTION_NAMES
    for subject in (convtool.convolve, convtool):
        assert "Convolve images with a bank of filters" in pydoc.render_doc(subject)
        assert "numpy._typing" not in pydoc.render_doc(subject)


def test_importing_the_package_loads_no_numpy(cli):
    cli.shell("""python -c 'import sys, convtool; sys.exit("numpy" in sys.modules)'""")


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


def test_nothing_is_left_behind():
    x, threads = np.ones((1, 2, 3000, 3000), np.float32), threading.active_count()
    convtool.run(x[..., :9], "conv:2,3 threshold")  # for the imports
    tracemalloc.start()
    convtool.run(x, "conv:2,3 threshold")
    held, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < 1e6 and peak > 1e8 and threading.active_count() == threads


@pytest.mark.parametrize(
    ("image", "net"),
    [
        (CAT, "conv:sobel combine:magnitude"),
        (CAT, "conv:4,21,mode=same tanh threshold pool:3 flatten dense:5"),
        (ROOT / "sample_images" / "brick.png", "conv:3,5 relu conv:gaussian,2"),
        (ROOT / "sample_images" / "brick.png", "conv:gaussian,3,per-channel median:3"),
    ],
)
def test_run_is_the_command_to_the_bit(cli, image, net):
    x = convtool.load(image)
    expected = cli.maps("run", image, "--net", net)
    np.testing.assert_array_equal(convtool.run(x, net=net), expected, strict=True)
    among_others = np.concatenate([x[..., ::-1], x, x * [[[1]], [[0]], [[1]]]])
    np.testing.assert_array_equal(convtool.run(among_others, net=net)[1:2], expected)


@pytest.mark.parametrize(
    ("model", "layer"),
    [("digits.keras", None), ("digits.onnx", "max_pool2d_1"), ("keras/scaled_v3.keras", None)],
)
def test_run_prepares_a_models_input_as_the_command_does(cli, model, layer):
    expected = cli.maps("run", CAT, "--model", DATA / model, *(["--layer", layer] if layer else []))
    np.testing.assert_array_equal(convtool.run(convtool.load(CAT), model=DATA / model, layer=layer), expected)


def test_a_flat_image_stays_flat_from_call_to_call(rng):
    maps = convtool.convolve(np.full((200, 300), 0.3), rng.normal(size=(31, 31)))
    np.testing.assert_array_equal(convtool.threshold(maps), maps)
    convtool.save("flat.png", maps)
    assert np.ptp(pixels("flat.png")) == 0


def test_the_sigmoid_is_right_in_its_tails():
    np.testing.assert_allclose(
        convtool.sigmoid([-17, -30, -80]), reference.sigmoid(np.array([-17, -30, -80])), 1e-6
    )


def test_masked_values_are_missing():
    x = np.ma.masked_equal(np.arange(25).reshape(5, 5), 12)
    assert np.isnan(convtool.convolve(x, np.ones((3, 3)), mode="same")).sum() == 9
    np.testing.assert_array_equal(convtool.relu(x), x.astype(float).filled(np.nan))


def test_what_is_no_tensor_is_named():
    with pytest.raises(convtool.ConvtoolError, match="channels last"):
        convtool.convolve(pixels(CAT), np.ones((3, 3)))
    for call in (convtool.relu, convtool.pool, lambda ragged: convtool.convolve(np.ones((9, 9)), ragged)):
        with pytest.raises(convtool.ConvtoolError, match="ragged"):
            call([[1, 2], [3]])
    tifffile.imwrite("x.tif", pixels(CAT), compression="zlib")
    for length in (6, 100, 5000):
        Path("cut.tif").write_bytes(Path("x.tif").read_bytes()[:length])
        with pytest.raises(convtool.ConvtoolError, match="damaged"):
            convtool.load("cut.tif")


def test_avg_is_mean_as_on_the_command_line():
    assert convtool.pool([[1, 2], [3, 6]], method="avg").item() == 3


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: convtool.load(CAT, alpha=True), "unknown alpha rule True"),
        (lambda: convtool.load(CAT, max_megapixels=None), "max_megapixels: 'None' is not a finite number"),
        (lambda: convtool.convolve([[1]], [[1]], border=0), "unknown border 0"),
        (lambda: convtool.pool([[1]], 1, method=max), "unknown pooling method"),
        (lambda: convtool.run([[1]], "relu", layer=1), "unknown layer 1"),
    ],
)
def test_an_option_of_the_wrong_type_is_named(call, message):
    with pytest.raises(convtool.ConvtoolError, match=message):
        call()


def test_the_limit_on_megapixels_can_be_lowered_or_lifted():
    with pytest.raises(convtool.ConvtoolError, match="over the limit"):
        convtool.load(CAT, max_megapixels=0.1)
    assert convtool.load(CAT, max_megapixels=np.inf).shape == (1, 3, 300, 451)


WORK = """
import os, threading, numpy as np, convtool
def work():
    return convtool.convolve(np.ones((1500, 1500), np.float32), np.ones((3, 3))).min()
"""


def test_a_fork_while_a_thread_is_at_work(cli):
    Path("fork.py").write_text(f"""{WORK}
work()
stop = threading.Event()
thread = threading.Thread(target=lambda: [work() for _ in iter(stop.is_set, True)])
thread.start()
for _ in range(20):
    if not os.fork():
        os._exit(int(work()))
    assert os.wait()[1] == 9 << 8
stop.set()
""")
    cli.shell("timeout 100 python -W ignore fork.py")


def test_a_call_after_the_main_script_has_ended(cli):
    late = "threading.Thread(target=lambda: (threading.main_thread().join(), print(work()))).start()"
    Path("late.py").write_text(WORK + late)
    assert cli.shell("python late.py").stdout == b"9.0\n"
