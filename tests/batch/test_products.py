import pickle
import shlex
from pathlib import Path

import numpy as np
import pytest
import tifffile
from conftest import photo

from convtool.cli import processing
from convtool.cli.commands import run_command
from convtool.files.stamp import read_stamp

CLASSIFIER = "conv:2,3 relu pool:global flatten dense:2"
# These are the checksums that release 2.0 gives the recipes.
RECIPE_STAMPS = {
    "filter -k box --pool 2 --cmap jet": 0xABBA9E17,
    "apply -k box --keep-metadata": 0xF0F890EF,
    f"heatmap --net '{CLASSIFIER}' --class 1": 0xCCDEB907,
    "run --net conv:2,3 --layer conv1 --then 'pool:global flatten' --top 1 --figure": 0xFA7C0A5E,
}


@pytest.mark.parametrize("command", RECIPE_STAMPS)
def test_stamps_let_a_run_of_an_earlier_release_resume(command):
    photo("a.png")
    assert run_command([*shlex.split(command), "a.png", "-o", "out.png"]) == 0
    assert read_stamp("out.png").recipe == RECIPE_STAMPS[command]


@pytest.mark.parametrize("command", RECIPE_STAMPS)
def test_a_pickled_recipe_writes_the_same_file(command, monkeypatch):
    dumps = pytest.importorskip("cloudpickle").dumps  # This is how a recipe goes to a cluster.
    photo("a.png")
    assert run_command([*shlex.split(command), "a.png", "-o", "here.png"]) == 0
    executor = processing.OneAtATime
    monkeypatch.setattr(
        processing, "OneAtATime", lambda recipe, count: executor(pickle.loads(dumps(recipe)), count)
    )
    assert run_command([*shlex.split(command), "a.png", "-o", "there.png"]) == 0
    assert Path("there.png").read_bytes() == Path("here.png").read_bytes()


def test_the_notes_on_a_stack_come_once_each_and_in_order(cli):
    tifffile.imwrite("black.tif", np.zeros((40, 16, 16), np.uint8))
    network = "conv:box relu pool:global flatten dense:2"
    done = cli("heatmap", "black.tif", "--net", network, "-o", "heat.tif", "-j", 4, "--json")
    origins = [line.split(": ")[1] for line in done.stderr.decode().splitlines()]
    assert origins == [f"black.tif#{frame}" for frame in range(40)]
