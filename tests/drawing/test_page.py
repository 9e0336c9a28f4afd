"""The page, driven in headless Chromium as a reader would drive it."""

import os
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from conftest import CAT, DATA, ROOT, array
from selenium import webdriver
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.ui import Select

from convtool.drawing.page.packing import MAP_BYTES, allowances

SIX, SEVEN = ROOT / "sample_images" / "six.txt", ROOT / "sample_images" / "seven.png"
DIGITS = ("run", SEVEN, "--model", DATA / "digits.keras")
FLAGS = (
    "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"
)


@pytest.fixture(scope="module")
def browser():
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (chromium and driver):
        pytest.skip("chromium and chromedriver are not on PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    for flag in [*FLAGS.split(), "disable-sync", *["no-sandbox"] * is_root]:
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as browser:
        yield browser


class Page:
    def __init__(self, browser, cli):
        self.browser, self.cli = browser, cli

    def open(self, *arguments, width=1400):
        self.cli.text(*arguments, "-f", "-o", "page.html")
        screen = {"width": width, "height": 1200, "deviceScaleFactor": 1, "mobile": False}
        self.browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
        self.browser.get(Path("page.html").resolve().as_uri())

    def find(self, selector):
        return self.browser.find_element("css selector", selector)

    def text(self, selector):
        return self.find(selector).text

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map((each) => each.textContent)"
        return self.browser.execute_script(script, selector)

    def pick(self, stage, map_index=None):
        self.find(f'#stages [value="{self.texts("#stages b").index(stage)}"]').click()
        if map_index is not None:
            self.find(f'#maps [value="{map_index}"]').click()

    def point(self, row, column, size, canvas="#map"):
        """The value at the middle of that cell, and the error that the page states."""
        target = self.find(canvas)
        x = ((column + 0.5) / size[1] - 0.5) * target.size["width"]
        y = ((row + 0.5) / size[0] - 0.5) * target.size["height"]
        ActionChains(self.browser, 0).move_to_element_with_offset(target, round(x), round(y)).perform()
        return float(self.text("#value")), float(self.text("#rounding").removeprefix("±") or 0)

    def block(self):
        """The rows and columns that the value stands for."""
        ends = re.findall(r"(\d+)(?: to (\d+))?", self.text("#place"))
        return tuple(slice(int(first), int(last or first) + 1) for first, last in ends)

    def press(self, *keys):
        ActionChains(self.browser, 0).send_keys(*keys).perform()


@pytest.fixture
def page(browser, cli):
    yield Page(browser, cli)
    assert browser.get_log("browser") == []
    assert browser.execute_script("return performance.getEntriesByType('resource').length") == 0


def test_the_window_and_its_sum(page):
    page.open("filter", SIX, "-k", "1 2 3; 0 0 0; 0 0 -1", "--pool", 2)
    assert page.point(1, 2, (4, 4)) == (1, 0)
    assert page.text("#field") == "Receptive field 3×3: rows 1 to 3, columns 2 to 4 of the input."
    window, kernel, products = np.array(page.texts("#arithmetic td"), float).reshape(3, 3, 3)
    assert (window == np.loadtxt(SIX)[1:4, 2:5]).all() and (products == window * kernel).all()
    assert kernel.tolist() == [[-1, 0, 0], [0, 0, 0], [3, 2, 1]] and "--correlate" in page.text("#arithmetic")
    page.pick("pool1")
    assert page.point(1, 0, (2, 2)) == (3, 0) and page.text("#total") == "max = 3"
    assert "4×4: rows 2 to 5, columns 0 to 3" in page.text("#field")


@pytest.mark.parametrize(
    "options",
    ["--size 3x2 --mode full --border reflect --stride 2", "-k sobel --per-channel --dilation 2 --padding 2"],
)
def test_the_terms_add_up_at_the_border(page, cli, rng, options):
    arguments = ("filter", array("x.npy", rng.random((3, 6, 7))), "--activation", "none", *options.split())
    maps = cli.maps(*arguments)[0]
    page.open(*arguments)
    page.pick("conv1", len(maps) - 1)
    for at in (0, 0), (maps.shape[1] - 1, maps.shape[2] - 1):
        page.point(*at, maps.shape[1:])
        *terms, total = map(float, re.findall(r"-?[\d.]+", page.text("#total")))
        assert sum(terms) == pytest.approx(maps[-1][at], abs=5e-3) == total


def test_a_trained_model(page, cli):
    page.open(*DIGITS)
    assert page.texts("#class-bars > :first-child span") == ["7", "", "100.0%"]
    maps = cli.maps(*DIGITS, "--layer", "conv2d_1")[0]
    page.pick("conv2d_1", 42)
    for at in (1, 4), (0, 10), (10, 0):
        assert page.point(*at, (11, 11)) == (pytest.approx(maps[42][at], rel=1e-5), 0)
    assert "8×8: rows 20 to 27, columns 0 to 7" in page.text("#field")
    assert re.fullmatch(r"relu\(.* from the other 22 channels \+ bias .*", page.text("#total"))
    assert page.texts("#maps span") == list(map(str, range(50)))
    Select(page.find("#order")).select_by_value("mean")
    assert page.texts("#maps span")[:20] == list(map(str, np.argsort(-maps.mean((1, 2)))[:20]))


@pytest.mark.parametrize(("filters", "is_shrunk"), [(2, False), (40, False), (600, True)])
def test_values_are_within_the_stated_rounding(page, cli, rng, filters, is_shrunk):
    arguments = ("run", CAT, "--resize", "200x300", "--net", f"conv:{filters},3 tanh")
    page.open(*arguments)
    page.pick("tanh1", 1)
    (plane,) = cli.maps(*arguments, "--maps", page.text('#maps [value="1"]'))[0]
    for at in rng.integers(0, 50, (6, 2)):
        value, error = page.point(*at, (50, 50))
        assert abs(value - plane[page.block()].mean()) <= error + 1e-6 <= np.ptp(plane) / 100
    assert ("exact" in page.text("#notes")) == (filters == 2) == (error == 0)
    assert (
        ("512 strongest of 600" in page.text("#stage-about")) == is_shrunk == (plane[page.block()].size > 1)
    )
    assert Path("page.html").stat().st_size < 15_000_000


def test_the_keyboard_alone(page, cli):
    arguments = ("filter", SIX, "-k", "sobel", "--pool", 2, "--activation", "abs")
    page.open(*arguments)
    page.press(Keys.TAB, Keys.RIGHT)
    assert page.text("#stage-name") == "abs1"
    page.press(*[Keys.TAB] * 5, Keys.RIGHT)
    assert "sobel-y" in page.text("#map-caption")
    ActionChains(page.browser).key_down(Keys.SHIFT).send_keys(*[Keys.TAB] * 3, Keys.UP, Keys.LEFT).key_up(
        Keys.SHIFT
    ).perform()
    page.press(Keys.DOWN, Keys.RIGHT, Keys.RIGHT)
    assert page.text("#place") == "At row 1, column 2:"
    assert float(page.text("#value")) == cli.maps(*arguments[:4], "--activation", "abs")[0, 1, 1, 2]


def test_a_phone_and_chosen_maps(page):
    page.open(*DIGITS, "--maps", "30,3", width=360)
    for stage in page.texts("#stages b"):
        page.pick(stage)
        assert page.browser.execute_script("return document.documentElement.scrollWidth") <= 360
    page.pick("conv2d_1")
    assert page.texts("#maps span") == ["3", "30"] and "only 2 of 50 maps" in page.text("#stage-about")


def test_a_heat_map_lies_over_the_input(page, cli):
    arguments = ("heatmap", *DIGITS[1:], "--layer", "conv2d_1")
    heat = cli.maps(*arguments)[0, 0]
    page.open(*arguments)
    assert page.find("#overlay").is_selected() and "class 7" in page.text("#stage-about")
    value, _ = page.point(10, 19, (28, 28))
    assert value == pytest.approx(heat[4, 7], abs=1e-5)


def test_names_stay_text(page):
    name, label = "<b>$style&amp;猫.png", "</script><!--<i>seven"
    shutil.copy(SEVEN, name)
    Path("labels.txt").write_text("\n".join([*"0123456", label, "8", "9"]))
    page.open("run", name, *DIGITS[2:], "--labels", "labels.txt")
    assert page.browser.title == page.text("h1") == name and page.texts("#class-bars span")[0] == label


@pytest.mark.parametrize("values", [[[np.nan]], [[np.inf, 3e38, -3e38]], np.zeros((70, 1, 900))])
def test_odd_maps(page, values):
    page.open("run", array("x.npy", values), "--net", "conv:identity,mode=same abs flatten")
    for stage in page.texts("#stages b"):
        page.pick(stage)
        assert page.text("#stage-name") == stage and page.text("#value")


def test_the_same_input_gives_the_same_bytes(cli):
    for jobs in 1, 2:
        cli.text("filter", CAT, "-j", jobs, "-o", f"{jobs}.html")
    assert Path("1.html").read_bytes() == Path("2.html").read_bytes()
    assert "--columns" in cli.error("filter", CAT, "--columns", 2, "-o", "3.html")


def test_any_network_keeps_to_the_budget(rng):
    for _ in range(50):
        counts = (10 ** rng.uniform(0, rng.uniform(3, 9), rng.integers(1, 200))).astype(int).tolist()
        allowed = allowances(counts)
        assert sum(values * width for values, width in allowed) <= MAP_BYTES
        assert all(values >= min(count, 10_000) for count, (values, _) in zip(counts, allowed, strict=True))


def test_a_merge_says_what_it_joins(page, cli):
    network = "conv:sobel-x,mode=same merge:subtract"
    page.open("run", SIX, "--net", f"{network} merge:divide merge:concat,with=conv1")
    page.pick("merge1")
    assert page.text("#stage-about") == "1×6×6 · input minus conv1"
    assert page.point(2, 3, (6, 6)) == (cli.maps("run", SIX, "--net", network)[0, 0, 2, 3], 0)
    assert page.text("#field") == "Receptive field 3×3: rows 1 to 3, columns 2 to 4 of the input."
    assert page.text("#notes") == "Values are exact, and shown to six digits at most."
    page.pick("merge3")
    assert page.text("#stage-about") == "2×6×6 · conv1 followed by merge2"


def test_a_fourth_channel_is_one_more_term(page, rng):
    page.open("run", array("x.npy", rng.random((4, 3, 3))), "--net", "conv:1,3")
    assert "from the other channel + bias" in page.text("#total")
