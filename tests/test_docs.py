"""The manual's commands run, and print what it says. `bash` blocks need more set-up, and are not run."""

import os
import re
import runpy
import shutil
from pathlib import Path

import pytest
from conftest import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(sh|console|python)\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text("utf-8"))], ids=lambda page: page.name
)
def test_commands(cli, page):
    shutil.copytree(ROOT / "sample_images", "sample_images")
    os.symlink(ROOT / "tests", "tests")
    for language, block in BLOCK.findall(page.read_text("utf-8")):
        if not all(map(shutil.which, re.findall(r"^(parallel|jq) ", block, re.MULTILINE))):
            continue
        if language == "console":
            for command, shown in re.findall(r"^\$ (.*)\n((?:[^$\n].*\n|\n)*)", block, re.MULTILINE):
                pattern = ".*".join(map(re.escape, re.split(r"\.\.\.\n?", shown)))
                assert re.fullmatch(pattern, cli.shell(command).stdout.decode(), re.DOTALL), command
        else:
            Path("block").write_text(block)
            cli.shell("python block" if language == "python" else "bash -e -o pipefail block")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    targets = re.findall(r"\]\(([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_command_reference_is_current():
    generated = runpy.run_path(ROOT / "docs" / "generate.py")["reference"]()
    assert (ROOT / "docs" / "commands.md").read_text("utf-8") == generated, "run python docs/generate.py"
