import sys
from pathlib import Path
from types import SimpleNamespace

from conftest import photo

from convtool.cli import commands


def test_wildcards_expand_on_windows(monkeypatch):
    for name in ("in [1]/b.png", "in [1]/a.png", "1"):
        Path(name).parent.mkdir(exist_ok=True)
        photo(name) if name != "1" else Path(name).touch()
    monkeypatch.setattr(commands, "sys", SimpleNamespace(platform="win32", stdout=sys.stdout))
    assert commands.run_command(["filter", "in [1]/*.png", "-k", "[1,2]", "-o", "out/"]) == 0
    assert sorted(path.name for path in Path("out").glob("*.png")) == ["a_filter.png", "b_filter.png"]
    assert commands.expand_wildcards(["[1,2]", "none*.png"]) == ["[1,2]", "none*.png"]
