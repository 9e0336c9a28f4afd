"""A real scheduler and real worker processes, on loopback."""

import json
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
from conftest import DATA, contents, photo
from folders import huge_among_tiny, peak_megabytes, tiny

from convtool.batch import cluster
from convtool.cli.commands import run_command

QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


class Dask:
    def __init__(self, cli, folder, settings):
        self.cli, self.folder, self.workers = cli, folder, []
        options = (
            "--host 127.0.0.1 --port 0 --no-dashboard --dashboard-address 127.0.0.1:0 --scheduler-file s.json"
        )
        self.scheduler = cli.start(
            "env", *settings, "dask", "scheduler", *options.split(), cwd=folder, **QUIET
        )

    def wait_for_address(self):
        for _ in range(600):
            time.sleep(0.1)
            if (self.folder / "s.json").exists() and (text := (self.folder / "s.json").read_text()).endswith(
                "}"
            ):
                self.address = json.loads(text)["address"]
                return
        pytest.fail("the scheduler did not start")

    def add_workers(self, count, *more):
        options = "--host 127.0.0.1 --nthreads 1 --no-nanny --no-dashboard --dashboard-address 127.0.0.1:0"
        for _ in range(count):
            self.workers.append(
                self.cli.start(
                    "dask", "worker", self.address, *options.split(), *more, cwd=self.folder, **QUIET
                )
            )
        waiting = f"import distributed; distributed.Client('{self.address}').wait_for_workers({count}, 60)"
        self.cli.shell(f'python -c "{waiting}"')


@pytest.fixture
def dask(cli, tmp_path_factory, request):
    dask = Dask(cli, tmp_path_factory.mktemp("elsewhere"), getattr(request, "param", []))
    try:
        dask.wait_for_address()
        yield dask
    finally:
        for process in [*dask.workers, dask.scheduler]:
            process.kill()
            process.wait()


@pytest.fixture
def photos():
    for seed in range(80):
        photo(f"in/{seed}.jpg", (400, 600), seed)


def test_the_same_bytes_as_a_local_run_though_a_worker_dies(cli, dask, photos):
    dask.add_workers(2)
    arguments = ["filter", "in", "--filters", 4, "--threshold", "mean"]
    with cli.start(
        "convtool", *arguments, "-o", "far/", "--cluster", dask.address, stdout=subprocess.PIPE
    ) as run:
        written = [run.stdout.readline() for _ in range(5)]
        assert run.poll() is None
        dask.workers[0].kill()
        written += run.stdout.readlines()
    assert (run.returncode, len(written)) == (0, 80)
    cli(*arguments, "-o", "near/")
    assert contents("far") == contents("near")
    Path("in/bad.png").touch()
    for model in ("digits.keras", "digits.onnx"):
        table = ("run", "in", "--model", DATA / model)
        far, near = cli(*table, "--cluster", dask.address, status=1), cli(*table, status=1)
        assert (far.stdout, far.stderr) == (near.stdout, near.stderr)


def test_a_lost_scheduler_gives_the_exact_list_of_what_is_left(cli, dask, photos):
    dask.add_workers(1)
    arguments = ["filter", "in", "--filters", 8, "-o", "out/", "--cluster", dask.address]
    with cli.start("convtool", *arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE, bufsize=0) as run:
        run.stdout.readline()
        dask.scheduler.kill()
        written, errors = run.communicate(timeout=100)
    assert run.returncode == 1 and b"Traceback" not in errors
    assert 1 + len(written.splitlines()) + len(errors.splitlines()) == 80


@pytest.mark.skipif(sys.platform != "linux", reason="memory is measured as Linux counts it")
def test_huge_images_take_turns_on_a_worker(cli, dask):
    huge_among_tiny()
    dask.add_workers(1, "--nthreads", 10, "--memory-limit", 0)
    with cli.start(
        "convtool", "pool", "in", "--size", 8, "-q", "-o", "out/", "--cluster", dask.address
    ) as run:
        megabytes = peak_megabytes(dask.workers[0], until=lambda: run.poll() is not None)
    assert (run.returncode, len(contents("out"))) == (0, 520) and 81 < megabytes < 800


DEADLY = """
import os
from convtool.batch import recipe
from convtool.files import formats

recipe.open_decoder = lambda file, *_: os._exit(9) if "21.png" in file.path else formats.open_decoder(file)
"""


@pytest.mark.parametrize("dask", [["DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES=0"]], indirect=True)
def test_an_input_that_kills_every_worker_fails_alone(cli, dask):
    tiny(96), (dask.folder / "deadly.py").write_text(DEADLY)
    dask.add_workers(3, "--preload", "deadly.py")
    done = cli("pool", "in", "-o", "out/", "--cluster", dask.address, status=1)
    assert [line.split(b": ")[1] for line in done.stderr.splitlines()] == [b"in/00021.png"]
    assert len(done.stdout.split()) == len(contents("out")) == 95


def test_a_cluster_with_no_worker(dask, monkeypatch, capfd):
    monkeypatch.setattr(cluster, "NO_WORKER_SECONDS", 1)
    photo("a.png")
    assert run_command(["pool", "a.png", "--cluster", dask.address]) == 1
    assert "no worker" in capfd.readouterr().err


def test_no_scheduler(monkeypatch, capfd):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.5)
    photo("a.png")
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        assert run_command(["pool", "a.png", "--cluster", f"127.0.0.1:{ours.getsockname()[1]}"]) == 1
    (line,) = capfd.readouterr().err.splitlines()
    assert "cannot reach a Dask scheduler" in line and not Path("a_pool.png").exists()
