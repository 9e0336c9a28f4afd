"""Find a hub model's export in the cache, or make it. Finding it takes no network and no heavy import."""

import os
import re
import shutil
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np

from convtool.banks.bank import checksum
from convtool.errors import ConvtoolError, needing_extra
from convtool.files.atomic import atomic_write
from convtool.terms import Pair, dimensions

PREFIX = "hf:"
NAME = re.compile(r"(?P<repository>\w[\w.-]*/\w[\w.-]*)(?:@(?P<revision>\w[\w.-]*(?:/\w[\w.-]*)*))?")
COMMIT = re.compile(rb"[0-9a-f]{40}")
FILES = ["config.json", "preprocessor_config.json", "processor_config.json", "model*.safetensors*"]
EXPORTS = "exports-2"  # a new number retires the exports of earlier releases
GRAPH, CHECKSUM = "model.onnx", "checksum"

Notify = Callable[[str], None]


def export_of_folder(folder: str, size: Pair | None, notify: Notify) -> str:
    """The path of the ONNX file. It is found by the folder's content, so new weights get a new one."""
    files = [path for path in files_of(folder) if path.stat().st_size]
    revision = checksum(*(np.memmap(path, mode="r") for path in files))
    return _export(_entry(_cache() / "folders", revision, size), Path(folder), size, notify)


def export_of_name(name: str, size: Pair | None, notify: Notify) -> str:
    if not (parts := NAME.fullmatch(name.removeprefix(PREFIX))):
        raise ConvtoolError("a hub model is named hf:OWNER/NAME, as in hf:timm/resnet18.a1_in1k")
    repository, revision = parts["repository"], parts["revision"] or "main"
    stem = f"models--{repository.replace('/', '--')}"
    home, record = _cache() / stem, Path("refs", revision)
    # The hub's own cache knows of any newer download. Ours still knows once that one is cleared.
    commit = _commit_in(_hub_cache() / stem / record) or _commit_in(home / record)
    if commit and _is_intact(entry := _entry(home, commit, size)):
        path = str(entry / GRAPH)
    else:
        with needing_extra("hub"):
            from convtool.graphs.hub.download import download

        folder = download(repository, revision, FILES)
        commit = folder.name
        path = _export(_entry(home, commit, size), folder, size, notify)
    if _commit_in(home / record) != commit:
        # A cache that cannot be written to, such as a shared one, still serves the models that it has.
        with suppress(ConvtoolError), atomic_write(str(home / record), overwrite=True) as out:
            out.write(commit.encode())
    return path


def files_of(folder: str | Path) -> list[Path]:
    files = [path for pattern in FILES for path in sorted(Path(folder).glob(pattern))]
    if Path(folder, "saved_model.pb").exists():
        raise ConvtoolError("it is a TensorFlow SavedModel; save it with model.save('model.keras')")
    if not Path(folder, "config.json").is_file():
        raise ConvtoolError("it has no config.json, which a timm or transformers model needs")
    if not any(path.name in ("model.safetensors", "model.safetensors.index.json") for path in files):
        raise ConvtoolError("it has no model.safetensors; pickled weights can run code, so they are not read")
    return files


def _cache_home() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser()


def _cache() -> Path:
    return Path(os.environ.get("CONVTOOL_CACHE") or _cache_home() / "convtool").expanduser() / EXPORTS


def _hub_cache() -> Path:
    home = Path(os.environ.get("HF_HOME") or _cache_home() / "huggingface")
    return Path(os.environ.get("HF_HUB_CACHE") or home / "hub").expanduser()


def _entry(home: Path, revision: str, size: Pair | None) -> Path:
    return home / (f"{revision}-{dimensions(size)}" if size else revision)


def _commit_in(record: Path) -> str | None:
    """Return the commit that a revision stands for, or None if its record is missing or damaged."""
    try:
        content = record.read_bytes().strip()
    except OSError:
        return None
    return content.decode() if COMMIT.fullmatch(content) else None


def _checksum_of(entry: Path) -> bytes:
    """Return one checksum of the graph and of the weights beside it. An empty file cannot be mapped."""
    files = sorted(entry.glob(f"{GRAPH}*"))
    return checksum(*(np.memmap(path, mode="r") for path in files if path.stat().st_size)).encode()


def _is_intact(entry: Path) -> bool:
    """Whether the files are as they were when they passed their check.

    Zeroed weights would load and give wrong scores, so every byte is read. ONNX Runtime is about to read
    them anyway.
    """
    try:
        return (entry / CHECKSUM).read_bytes() == _checksum_of(entry)
    except OSError:
        return False


def _export(entry: Path, folder: Path, size: Pair | None, notify: Notify) -> str:
    if entry.exists():
        if _is_intact(entry):
            return str(entry / GRAPH)
        shutil.rmtree(entry, ignore_errors=True)  # Another run may be removing it too.
    files_of(folder)
    with needing_extra("hub"):
        from convtool.graphs.hub.export import export

    try:
        entry.parent.mkdir(parents=True, exist_ok=True)
        scratch = tempfile.TemporaryDirectory(prefix=".", dir=entry.parent)
    except OSError as error:
        raise ConvtoolError(
            f"cannot write to {entry.parent}; set CONVTOOL_CACHE to another folder"
        ) from error
    with scratch:
        # The graph and its weights appear together, by one rename.
        (made := Path(scratch.name, "export")).mkdir()
        export(folder, size, made / GRAPH, lambda: notify(f"converting the model, once, into {entry}"))
        (made / CHECKSUM).write_bytes(_checksum_of(made))
        if not _is_intact(entry):  # Another run may have finished first.
            made.replace(entry)
    return str(entry / GRAPH)
