import json
import os
import pty
import shutil
import signal
import subprocess
import threading
import time
from pathlib import Path

import numpy as np
import pytest
from conftest import ENVIRONMENT, contents, photo, pixels
from PIL import Image

from convtool.batch.memory import Gate


def many(count, size=(40, 50)):
    photo("in/0000.jpg", size)
    for index in range(1, count):
        shutil.copy("in/0000.jpg", f"in/{index:04}.jpg")


def test_scans_are_sorted_and_pass_over_what_is_no_image(cli):
    for name in ("in/b.PNG", "in/a.jpg", "in/.hidden.png", "in/sub/c.png", "in/.git/d.png"):
        photo(name)
    Path("in/notes.txt").write_text("1 2")
    assert cli.text("pool", "in", "-o", "flat/").split() == ["flat/a_pool.png", "flat/b_pool.png"]
    assert cli.text("pool", "in", "-r", "-o", "deep/").split()[2:] == ["deep/sub/c_pool.png"]
    assert cli.text("pool", "in", "-o", "by/{stem}/x.npy").split() == ["by/a/x.npy", "by/b/x.npy"]


@pytest.mark.parametrize("options", ["", "-r -o out/", "--split", "--format npy"])
def test_running_twice_in_one_folder_is_harmless(cli, options):
    photo("a.jpg")
    first = cli.text("filter", ".", *options.split())
    assert "already exist" in cli.error("filter", ".", *options.split())
    assert cli.text("filter", ".", "-f", *options.split()) == first
    assert cli.text("filter", ".", "--skip-existing", *options.split()) == ""


def test_names_are_literal(cli):
    names = [
        "50%d.jpg",
        "a[0].png",
        "{stem}.png",
        "a b.png",
        "é猫.png",
        "v1.2.png",
        "-n.png",
        "new\nline.png",
        os.fsdecode(b"\xff.png"),
    ]
    for name in names:
        photo(f"in/{name}")
    cli.shell("find in -type f -print0 | convtool pool --files-from - -0 -o 'out/{stem}%d{}.png'")
    assert set(os.listdir("out")) == {f"{Path(name).stem}%d{{}}.png" for name in names}
    assert [json.loads(line)["input"] for line in cli.text("pool", "in", "--json").splitlines()] == sorted(
        f"in/{name}" for name in names
    )


def test_a_list_as_windows_saves_it(cli):
    many(2)
    Path("list.txt").write_bytes(b"\xef\xbb\xbfin/0001.jpg\r\n\r\nin/0000.jpg\r\n")
    assert cli.text("pool", "--files-from", "list.txt").split() == ["0001_pool.png", "0000_pool.png"]


def test_two_inputs_with_one_output_are_refused_by_name(cli):
    names = ["a.jpg", "a.png", "sub/a.jpg"]
    for name in [*names, "first.png"]:
        photo(name)
    line = cli.error("filter", "first.png", *names, "-o", "out/", "-f")
    assert "a.jpg, a.png, sub/a.jpg would all write out/a_filter.png" in line


@pytest.mark.parametrize("inputs", ["a.png", "."])
@pytest.mark.parametrize("link", [None, os.symlink, os.link])
def test_an_input_is_never_replaced(cli, link, inputs):
    original = photo("a.png")
    os.mkdir("out")
    if link:
        link(os.path.abspath("a.png"), "out/a_pool.png")
    assert "is an input" in cli.error("pool", inputs, "-f", "-o", "out/" if link else "{stem}.png")
    np.testing.assert_array_equal(pixels("a.png"), original)


def test_a_photo_is_not_taken_for_an_earlier_output(cli):
    photo("a.jpg"), photo("a.png")
    assert "is an input" in cli.error("pool", ".", "-f", "-o", "{stem}.png")


def test_a_kernel_file_is_never_replaced(cli):
    photo("a.png"), np.save("k.npy", np.eye(2))
    assert "is an input" in cli.error("filter", "a.png", "-k", "k.npy", "-f", "-o", "k.npy")


def test_dry_run(cli):
    many(2)
    assert cli.text("filter", "in", "-o", "out/", "--dry-run").splitlines() == [
        f"in/000{index}.jpg -> out/000{index}_filter.png" for index in range(2)
    ]
    assert not Path("out").exists()


@pytest.mark.parametrize("change", ["--seed 1", "--gray", "--pool 2", "--cmap jet", "--correlate", "-k box"])
def test_skipping_refuses_another_recipe(cli, change):
    photo("a.png")
    cli("filter", "a.png")
    assert "another recipe" in cli.error("filter", "a.png", "--skip-existing", *change.split())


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
        "maps": [pytest.approx({"min": each.min(), "mean": each.mean(), "max": each.max()}) for each in maps],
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


def test_a_kill_and_then_a_resume(cli):
    many(200, (480, 640))
    with cli.start("convtool", "filter", "in", "-o", "out/", stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.kill()
    before = len(list(Path("out").glob("*.png")))
    assert 0 < before < 200
    assert len(cli.text("filter", "in", "-o", "out/", "--skip-existing").split()) == 200 - before
    cli("filter", "in/0000.jpg", "-o", "alone.png")
    assert [path.read_bytes() for path in Path("out").glob("*.png")] == [Path("alone.png").read_bytes()] * 200


@pytest.mark.parametrize("output", ["x.png", "x.npy", "x.tif"])
def test_a_failed_write_loses_nothing(cli, output):
    photo("a.png", (300, 300))
    Path(output).write_bytes(b"earlier")
    done = cli.shell(f"ulimit -f 8; convtool filter a.png -f -o {output}", status=1)
    assert done.stderr == f"convtool: a.png: cannot write {output}: file too large\n".encode()
    assert (sorted(os.listdir()), Path(output).read_bytes()) == (["a.png", output], b"earlier")


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="no device that is always full")
@pytest.mark.parametrize("rest", ["-o /dev/full", "-o - > /dev/full", "> /dev/full"])
def test_a_full_disk(cli, rest):
    photo("a.png")
    (line,) = cli.shell(f"convtool filter a.png {rest}", status=1).stderr.splitlines()
    assert b"no space left" in line


def test_processes_share_an_output_folder(cli):
    many(24)
    done = cli.shell("find in -type f -print0 | xargs -0 -n 3 -P 4 convtool pool -o new/deep/")
    assert len(done.stdout.split()) == len(os.listdir("new/deep")) == 24


def test_pipes_as_inputs(cli):
    photo("a.png")
    cli.shell("convtool filter <(cat a.png) -k <(echo 1 -1) -o piped.npy")
    np.testing.assert_array_equal(np.load("piped.npy"), cli.maps("filter", "a.png", "-k", "1 -1"))


def test_huge_images_take_turns():
    gate, inside, most = Gate(100), [], []

    def job():
        with gate.admit(45):
            inside.append(1)
            most.append(len(inside))
            time.sleep(0.02)
            inside.pop()

    threads = [threading.Thread(target=job) for _ in range(8)]
    [thread.start() for thread in threads], [thread.join() for thread in threads]
    assert len(most) == 8 and max(most) <= 2
    with gate.admit(500):
        pass


def test_memory_stays_bounded_with_many_workers(cli):
    os.mkdir("in")
    for index in range(6):
        Image.new("RGB", (6000, 4000), (index, 0, 0)).save(f"in/{index}.jpg")
    measure = "import resource, subprocess, sys; subprocess.run(sys.argv[1:]); "
    measure += "print(resource.getrusage(-1).ru_maxrss)"
    kilobytes = int(cli.shell(f"python -c '{measure}' convtool filter in -j 6 -q -o out/").stdout)
    assert len(os.listdir("out")) == 6 and kilobytes < 600_000


COMPLETE = {
    "bash": 'eval "$(_CONVTOOL_COMPLETE=bash_source convtool)"; '
    "COMP_WORDS=(convtool filter -k sob); COMP_CWORD=3; "
    "_convtool_completion convtool; echo ${COMPREPLY[@]}",
    "zsh": 'autoload -U compinit; compinit -uD; eval "$(_CONVTOOL_COMPLETE=zsh_source convtool)"; '
    "_describe() { print -l $completions_with_descriptions }; "
    "words=(convtool filter -k sob); CURRENT=4; _convtool_completion",
    "fish": "_CONVTOOL_COMPLETE=fish_source convtool | source; complete -C 'convtool filter -k sob'",
}


@pytest.mark.parametrize("shell", COMPLETE)
def test_completion_offers_kernel_names(shell, tmp_path):
    if not shutil.which(shell):
        pytest.skip(f"{shell} is not installed")
    done = subprocess.run(
        [shell, "-c", COMPLETE[shell]], env=ENVIRONMENT | {"HOME": str(tmp_path)}, capture_output=True
    )
    assert b"sobel-x" in done.stdout and b"gaussian" not in done.stdout, done.stderr


def tiny(count):
    os.mkdir("in")
    for index in range(count):
        Image.new("L", (12, 12), index % 256).save(f"in/{index:05}.png")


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
