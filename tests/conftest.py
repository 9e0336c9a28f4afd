import os
import subprocess
import sys
import sysconfig
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from warm_start import WarmStarter

from convtool.engine import applying, maps

ROOT = Path(__file__).parent.parent
DATA = Path(__file__).parent / "data"
CAT = ROOT / "sample_images" / "chelsea.png"
ENVIRONMENT = os.environ | {"PATH": sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]}
TIMEOUT = 120


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """Skip the tests that convtool refuses for want of the `models` extra, on a Python that it has no wheels
    for."""
    report = yield
    output = report.longreprtext + report.capstderr if report.failed else ""
    if "needs the `models` extra" in output and not find_spec("onnxruntime"):
        report.outcome, report.longrepr = (
            "skipped",
            (str(item.path), 0, "the `models` extra is not installed"),
        )
    return report


def run_cold(arguments, stdin, environment, timeout):
    return subprocess.run(arguments, input=stdin, capture_output=True, env=environment, timeout=timeout)


class Command:
    """The installed command, run as a process in an empty folder."""

    environment = ENVIRONMENT

    def __init__(self, run):
        self._run = run

    def __call__(self, *arguments, status=0, stdin=b""):
        return self._checked(
            self._run(["convtool", *map(str, arguments)], stdin, ENVIRONMENT, TIMEOUT), status
        )

    def shell(self, script, status=0):
        return self._checked(
            run_cold(["bash", "-o", "pipefail", "-c", script], b"", ENVIRONMENT, TIMEOUT), status
        )

    def start(self, *arguments, **options):
        return subprocess.Popen(list(map(str, arguments)), env=ENVIRONMENT, **options)

    def text(self, *arguments):
        done = self(*arguments)
        assert done.stderr == b""
        return os.fsdecode(done.stdout)

    def maps(self, *arguments):
        self.text(*arguments, "-f", "-o", "maps-under-test.npy")
        return np.load("maps-under-test.npy")

    def grid(self, *arguments):
        self.text(*arguments, "-f", "-o", "grid-under-test.png")
        return pixels("grid-under-test.png")

    def error(self, *arguments, status=2):
        """The one line of a run that fails and writes nothing."""
        before = sorted(Path().rglob("*"))
        done = self(*arguments, status=status)
        assert (done.stdout, sorted(Path().rglob("*"))) == (b"", before)
        (line,) = done.stderr.decode().splitlines()
        return line

    def _checked(self, done, status):
        assert done.returncode == status, done.stderr
        assert b"Traceback" not in done.stderr
        return done


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def run_process():
    """With CONVTOOL_TEST_COLD set, every command starts a new interpreter, as a user's does."""
    if os.environ.get("CONVTOOL_TEST_COLD") or sys.platform != "linux":
        yield run_cold
        return
    starter = WarmStarter(ENVIRONMENT)
    yield starter.run
    starter.close()


@pytest.fixture
def cli(run_process):
    return Command(run_process)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def small_strips(monkeypatch):
    """So that small arrays cross the edges of strips."""

    def shrink(size):
        monkeypatch.setattr(maps, "STRIP_BYTES", size)
        monkeypatch.setattr(applying, "STRIP_BYTES", size)  # It holds its own copy, from its import.
        monkeypatch.setattr(applying, "LARGEST_STRIP_BYTES", 5 * size)

    return shrink


@pytest.fixture
def shared():
    if not os.environ.get("CONVTOOL_TEST_DATA"):
        pytest.skip("CONVTOOL_TEST_DATA is not set")
    return Path(os.environ["CONVTOOL_TEST_DATA"])


def pixels(path):
    with Image.open(path) as image:
        return np.asarray(image)


def photo(path, size=(40, 50), seed=0):
    values = np.random.default_rng(seed).integers(0, 256, (*size, 3), np.uint8)
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(values).save(path)
    return values


def contents(folder):
    return {
        str(path.relative_to(folder)): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()
    }


def array(path, values):
    np.save(path, np.asarray(values, np.float32))
    return path


def mutated(text, pieces, rng, edits, repeats, cut):
    """Up to `edits` times, put up to `repeats` of a piece in place of up to `cut` characters."""
    for _ in range(rng.randint(1, edits)):
        at = rng.randint(0, len(text))
        inserted = rng.choice(pieces) * rng.randint(0, repeats)
        text = text[:at] + inserted + text[at + rng.randint(0, cut) :]
    return text
