import json
import os
import pstats
import signal
import subprocess
from pathlib import Path

import pytest
from conftest import contents, photo
from folders import many


def test_ctrl_c_stops_the_shell_loop_too(cli):
    many(400, (480, 640))
    script = "for n in 1 2; do convtool filter in -o out$n/; done"
    with cli.start(
        "bash", "-c", script, stdout=subprocess.PIPE, stderr=subprocess.PIPE, start_new_session=True
    ) as shell:
        shell.stdout.readline()
        os.killpg(shell.pid, signal.SIGINT)
        assert shell.communicate(timeout=30)[1] == b""
    assert shell.returncode == -signal.SIGINT and not Path("out2").exists()
    assert len(set(contents("out1").values())) == 1 and len(os.listdir("out1")) < 400


def test_a_closed_pipe_is_quiet(cli):
    many(400, (480, 640))
    for command in ("filter in -o out/", "filter in/0000.jpg -o -", "run in --net flatten"):
        assert cli.shell(f"convtool {command} | head -c 1", status=141).stderr == b""


def test_a_profiler_writes_its_results(cli):
    photo("a.png")
    cli.shell("python -m cProfile -o profile -m convtool filter a.png")
    assert "write_png_grid" in pstats.Stats("profile").get_stats_profile().func_profiles
    assert b"function calls" in cli.shell("python -m cProfile -m convtool filter a.png -f").stdout


def test_coverage_writes_its_results(cli):
    pytest.importorskip("coverage")
    photo("a.png")
    cli.shell("coverage run --source convtool.drawing -m convtool filter a.png && coverage json -q")
    files = json.loads(Path("coverage.json").read_text())["files"]
    (grid,) = (file for name, file in files.items() if name.endswith("grid.py"))
    assert grid["functions"]["write_png_grid"]["executed_lines"]
