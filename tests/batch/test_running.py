import json
import os
import pty
import subprocess
from pathlib import Path

import numpy as np
import pytest
from conftest import contents, photo
from folders import many


@pytest.mark.parametrize("options", ["--threshold mean", "--size 21 --format npy"])
def test_the_same_bytes_alone_or_in_a_batch_for_any_workers(cli, options):
    for seed, size in enumerate([(900, 1300), (60, 70), (700, 2000)]):
        photo(f"in/{seed}.jpg", size, seed)
    cli.shell(f"for f in in/*; do convtool filter $f {options} -j 3 -o alone/; done")
    for workers in (1, 2, 5):
        cli("filter", "in", *options.split(), "-j", workers, "-o", f"j{workers}/")
        assert contents(f"j{workers}") == contents("alone")


@pytest.fixture
def mixed():
    photo("in/a_good.jpg"), photo("in/d.png"), os.rename("in/d.png", "in/d_misnamed.jpg")
    Path("in/b_cut.jpg").write_bytes(Path("in/a_good.jpg").read_bytes()[:900])
    Path("in/c_empty.jpg").touch()


def test_bad_files_are_named_and_the_rest_go_on(cli, mixed):
    done = cli("filter", "in", "-o", "out/", status=1)
    assert done.stdout.split() == [b"out/a_good_filter.png", b"out/d_misnamed_filter.png"]
    assert [line.split(b": ")[1] for line in done.stderr.splitlines()] == [b"in/b_cut.jpg", b"in/c_empty.jpg"]
    assert len(os.listdir("out")) == 2


def test_fail_fast_and_quiet(cli, mixed):
    done = cli("filter", "in", "-o", "out/", "--fail-fast", "-q", status=1)
    assert (done.stdout, len(done.stderr.splitlines()), os.listdir("out")) == (b"", 1, ["a_good_filter.png"])


def test_json_lines(cli, mixed):
    good, cut, _, _ = map(json.loads, cli("filter", "in", "--json", status=1).stdout.splitlines())
    maps = cli.maps("filter", "in/a_good.jpg")[0]
    assert good == {
        "input": "in/a_good.jpg",
        "output": "a_good_filter.png",
        "shape": [1, 2, 32, 42],
        "maps": [
            pytest.approx({"name": str(at), "min": each.min(), "mean": each.mean(), "max": each.max()})
            for at, each in enumerate(maps)
        ],
    }
    assert list(cut) == ["input", "error"]


def test_progress_shows_on_a_terminal(cli):
    many(30)
    ours, theirs = pty.openpty()
    with cli.start("convtool", "pool", "in", "-o", "out/", stdout=subprocess.PIPE, stderr=theirs) as process:
        assert len(process.stdout.read().splitlines()) == 30
    shown = os.read(ours, 1 << 16).decode()
    os.close(ours), os.close(theirs)
    assert "/30 [" in shown and "images/s" in shown and "30 done in" in shown


def test_processes_share_an_output_folder(cli):
    many(24)
    done = cli.shell("find in -type f -print0 | xargs -0 -n 3 -P 4 convtool pool -o new/deep/")
    assert len(done.stdout.split()) == len(os.listdir("new/deep")) == 24


def test_what_a_failed_input_wrote_is_reported(cli):
    photo("a.png"), os.symlink("a.png/no folder", "a_filter_m001.png")
    done = cli("filter", "a.png", "--split", "-f", status=1)
    assert done.stdout == b"a_filter_m000.png\n" and b"cannot write a_filter_m001.png" in done.stderr


REWRITING = """
from convtool.batch.feature_maps import FeatureMaps
from convtool.cli.main import main

writing = FeatureMaps.write_frame


def rewrite_and_write(product, files, *rest):
    if files.job.file.path == "in/1.npy":
        open("in/1.npy", "wb").close()  # as np.save begins
        open("in/3.npy", "wb").close()
    return writing(product, files, *rest)


FeatureMaps.write_frame = rewrite_and_write
main()
"""


def test_arrays_that_are_rewritten_during_a_batch(cli, rng):
    """One is emptied while it is in work, and one between the plan and its turn."""
    os.mkdir("in"), Path("rewriting.py").write_text(REWRITING)
    values = rng.random((5, 300, 300), np.float32)
    for index, each in enumerate(values):
        np.save(f"in/{index}.npy", each)
    done = cli.shell("python rewriting.py convert in -j 1 -o 'out/{stem}.npy'", status=1)
    assert done.stderr == b"convtool: in/3.npy: the file is empty\n"
    for index in (0, 1, 2, 4):
        np.testing.assert_array_equal(np.load(f"out/{index}.npy")[0, 0], values[index])


def test_blas_is_looked_for_before_any_worker_starts(cli, mixed):
    """Or the search can deadlock with a worker that is importing a decoder."""
    Path("watch.py").write_text(
        "import threading, threadpoolctl\n"
        "from convtool.cli.main import main\n"
        "finder = threadpoolctl.ThreadpoolController\n"
        "search = finder.__init__\n"
        "finder.__init__ = lambda self: print(threading.active_count()) or search(self)\n"
        "main()\n"
    )
    assert cli.shell("python watch.py filter in -o out/ -q -j 2", status=1).stdout == b"1\n"
