import json
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from conftest import CAT, DATA, array, contents, photo
from folders import many, stack

from convtool.cli.commands import run_command


@pytest.mark.parametrize("change", ["--seed 1", "--gray", "--pool 2", "--cmap jet", "--correlate", "-k box"])
def test_skipping_refuses_another_recipe(cli, change):
    photo("a.png")
    cli("filter", "a.png")
    assert "another recipe" in cli.error("filter", "a.png", "--skip-existing", *change.split())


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


OUTPUTS = {
    "png": "filter -o out/{stem}.png",
    "npy": "filter -o out/{stem}.npy",
    "tif": "filter -o out/{stem}.tif",
    "figure": "filter --figure -o out/{stem}.png",
    "svg": "filter --figure -o out/{stem}.svg",
    "pdf": "filter --figure -o out/{stem}.pdf",
    "csv": "run --net conv:2,3|flatten -o out/{stem}.csv",
}


@pytest.fixture(params=OUTPUTS)
def run(request, capfd):
    """In this process, where matplotlib is imported once. Gives the status and both streams."""
    command = [word.replace("|", " ") for word in OUTPUTS[request.param].split()]
    return lambda *arguments: (run_command([*command, *arguments]), *capfd.readouterr())


def assert_stale(run, *arguments):
    before = contents("out")
    status, printed, complaint = run(*arguments, "--skip-existing", "--json")
    assert status and "skipped" not in printed and f"out/{next(iter(before))}" in complaint
    assert contents("out") == before


def test_only_the_same_input_and_recipe_are_skipped(run):
    photo("a.bmp"), photo("other/a.bmp", seed=1)
    run("a.bmp")
    (
        shutil.copytree("out", "moved"),
        shutil.rmtree("out"),
        os.rename("moved", "out"),
        os.utime("a.bmp", (0, 0)),
    )
    status, printed, _ = run("a.bmp", "--skip-existing", "--json")
    assert status == 0 and json.loads(printed)["skipped"]
    assert_stale(run, "other/a.bmp")
    assert_stale(run, "a.bmp", "--seed", "1")
    photo("a.bmp", seed=2), os.utime("a.bmp", (0, 0))  # the same size and date
    assert_stale(run, "a.bmp")


def test_another_frame_is_not_skipped(run):
    stack("a.npy", 3)
    run("a.npy", "--frame", "1")
    assert run("a.npy", "--frame", "1", "--skip-existing") == (0, "", "")
    assert_stale(run, "a.npy", "--frame", "0")
    assert_stale(run, "a.npy", "--frame", "2")


def test_a_changed_output_is_not_skipped(run):
    photo("a.png")
    path = Path(run("a.png")[1].strip())
    whole = path.read_bytes()
    flipped = bytearray(whole)
    flipped[len(whole) // 2] ^= 1
    for content in (b"", whole[:-1], whole[: len(whole) // 2], flipped, whole + b"\n", whole[:-9] + bytes(9)):
        path.write_bytes(content)
        assert_stale(run, "a.png")


@pytest.mark.parametrize(("first", "then"), [([], ["--figure"]), (["--figure"], [])])
def test_a_figure_is_not_a_grid(cli, first, then):
    photo("a.png")
    cli("filter", "a.png", *first)
    assert "another recipe" in cli.error("filter", "a.png", *then, "--skip-existing")


@pytest.mark.parametrize("kind", ["npy", "tif"])
def test_a_kernel_file_counts_by_its_weights(cli, kind):
    photo("a.png"), array("k.npy", np.eye(2))
    cli("filter", "a.png", "-k", "k.npy", "--format", kind)
    array("k.npy", np.ones((2, 2)))
    assert "another recipe" in cli.error(
        "filter", "a.png", "-k", "k.npy", "--format", kind, "--skip-existing"
    )


def test_a_stale_output_stops_no_other_and_a_dry_run_says_so(cli):
    many(3)
    cli("pool", "in", "-o", "out/")
    photo("in/0000.jpg", seed=1), os.remove("out/0001_pool.png")
    planned = cli("pool", "in", "-o", "out/", "--skip-existing", "--dry-run", status=1)
    assert [b"skipped" in line for line in planned.stdout.splitlines()] == [False, True]
    done = cli("pool", "in", "-o", "out/", "--skip-existing", status=1)
    assert done.stdout == b"out/0001_pool.png\n"
    assert done.stderr == planned.stderr and b"out/0000_pool.png was made from another input" in done.stderr


def test_only_the_changed_page_of_a_stack_is_stale(cli):
    stack("a.npy", 3)
    cli("pool", "a.npy")
    np.load("a.npy", mmap_mode="r+")[1, 0, 0, 0] = 9
    lines = cli("pool", "a.npy", "--skip-existing", "--json", status=1).stdout.splitlines()
    assert ["skipped" in json.loads(line) for line in lines] == [True, False, True]


@pytest.mark.parametrize("options", ["--split", "--layer all"])
def test_a_part_of_an_inputs_files_is_made_again(cli, options):
    photo("a.png")
    net = "conv:3,3" if options == "--split" else "conv:3,3 relu flatten"
    command = ["run", "a.png", "--net", net, "-o", "out/", *options.split()]
    paths, before = cli.text(*command).split(), contents("out")
    os.remove(paths[1])
    assert cli.text(*command, "--skip-existing").split() == [paths[1]] and contents("out") == before
    assert cli.text(*command, "--skip-existing") == ""
    shutil.copy(paths[0], paths[1])
    assert (
        paths[1]
        in cli(
            "run", *command[1:], "--skip-existing", status=1 if options == "--split" else 2
        ).stderr.decode()
    )


@pytest.mark.parametrize("output", ["run --figure -o x.png", "run -o x.html", "heatmap -o x.tif"])
def test_other_labels_are_another_recipe(cli, output):
    command = [
        *output.split(),
        CAT.parent / "seven.png",
        "--model",
        DATA / "digits.onnx",
        "--labels",
        "names.txt",
    ]
    Path("names.txt").write_text("\n".join("abcdefghij"))
    cli(*command)
    assert cli.text(*command, "--skip-existing") == ""
    Path("names.txt").write_text("\n".join("klmnopqrst"))
    assert "another recipe" in cli.error(*command, "--skip-existing")
