import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from conftest import contents
from folders import tiny


def test_many_tiny_files_give_the_same_bytes_in_processes(cli):
    tiny(600)
    Path("in/00300.png").write_bytes(b"")
    for command in (["filter", "in", "-f", "-o", "out/"], ["run", "in", "--net", "conv:9,3 flatten dense:2"]):
        runs = [(cli(*command, "-j", workers, status=1), contents("out")) for workers in (1, 2)]
        assert len({(done.stdout, done.stderr, *sorted(files.items())) for done, files in runs}) == 1


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_worker_processes_end_with_the_command(cli, number):
    tiny(4000)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with cli.start("convtool", "filter", "in", "-j", 2, "-o", "out/", **pipes) as process:
        process.stdout.readline()
        process.send_signal(number)
        assert process.communicate(timeout=30)[1] == b""  # the pipes close only when the workers have gone
    assert len(os.listdir("out")) < 4000


@pytest.mark.skipif(sys.platform != "linux", reason="workers are forked on Linux only")
@pytest.mark.parametrize("flags", [[], ["--skip-existing"], ["--overwrite"]])
def test_the_jobs_of_killed_workers_go_to_the_others(cli, flags):
    tiny(1500)
    expected = cli.text("filter", "in", "-j", 1, "-o", "out/").encode()
    files = contents("out")
    if flags != ["--overwrite"]:
        shutil.rmtree("out")
    with cli.start(
        "convtool", "filter", "in", "-j", 2, "-o", "out/", *flags, stdout=subprocess.PIPE
    ) as process:
        first = process.stdout.readline()
        for worker in psutil.Process(process.pid).children():
            worker.kill()
        assert process.poll() is None
        assert first + process.stdout.read() == expected
    assert process.returncode == 0 and contents("out") == files


DEADLY = """
import os
from convtool.batch import recipe
from convtool.cli.main import main

opening = recipe.open_decoder
recipe.open_decoder = lambda file, *_: os._exit(9) if file.path == "in/00300.png" else opening(file)
main()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="workers are forked on Linux only")
@pytest.mark.parametrize("command", ["filter in -o out/", "run in --net flatten"])
def test_an_input_that_kills_every_worker_fails_alone(cli, command):
    tiny(600), Path("deadly.py").write_text(DEADLY)
    done = cli.shell(f"python deadly.py {command} -j 2", status=1)
    assert done.stderr == b"convtool: in/00300.png: 3 worker processes died on this input\n"
    os.remove("in/00300.png")
    assert done.stdout == cli(*command.split(), "-f", "-j", 1).stdout
