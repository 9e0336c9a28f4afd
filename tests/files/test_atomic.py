import errno
import os
from pathlib import Path

import pytest
from conftest import contents, photo

from convtool.files.atomic import atomic_write


@pytest.mark.parametrize("output", ["x.png", "x.npy", "x.tif"])
def test_a_failed_write_loses_nothing(cli, output):
    photo("a.png", (300, 300))
    Path(output).write_bytes(b"earlier")
    # The limit would also cut any bytecode that Python wrote, and so break later runs.
    done = cli.shell(f"ulimit -f 8; PYTHONDONTWRITEBYTECODE=1 convtool filter a.png -f -o {output}", status=1)
    assert done.stderr == f"convtool: a.png: cannot write {output}: file too large\n".encode()
    assert (sorted(os.listdir()), Path(output).read_bytes()) == (["a.png", output], b"earlier")


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="no device that is always full")
@pytest.mark.parametrize("rest", ["-o /dev/full", "-o - > /dev/full", "> /dev/full"])
def test_a_full_disk(cli, rest):
    photo("a.png")
    (line,) = cli.shell(f"convtool filter a.png {rest}", status=1).stderr.splitlines()
    assert b"no space left" in line


@pytest.mark.parametrize("refused", [["chmod"], ["chmod", "link"]])
def test_a_file_system_with_no_modes_or_links(monkeypatch, refused):
    def refuse(*arguments, **options):
        raise PermissionError(errno.EPERM, "Operation not permitted")

    for name in refused:
        monkeypatch.setattr(os, name, refuse)
    if "link" in refused:
        monkeypatch.delattr(os, "O_TMPFILE", raising=False)
    for content, overwrite in [(b"old", False), (b"new", True)]:
        with atomic_write("x", overwrite) as out:
            out.write(content)
        assert contents(".") == {"x": content}


def test_replacing_keeps_the_mode_and_the_link():
    Path("private").touch(0o600), os.symlink("private", "link")
    with atomic_write("new/../link", overwrite=True) as out:
        out.write(b"new")
    assert Path("link").is_symlink() and Path("private").read_bytes() == b"new"
    assert os.stat("private").st_mode & 0o777 == 0o600
