"""Find a hub model's export in the cache, or make it. Finding it takes no network and no heavy import."""

import os
import re
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

from convtool.banks.bank import checksum
from convtool.errors import ConvtoolError, needing_extra
from convtool.files.atomic import atomic_write
from convtool.terms import Pair, dimensions

PREFIX = "hf:"
NAME = re.compile(r"(?P<repository>\w[\w.-]*/\w[\w.-]*)(?:@(?P<revision>\w[\w.-]*))?")
FILES = ["config.json", "preprocessor_config.json", "processor_config.json", "model*.safetensors*"]
EXPORTS = "exports-1"  # a new number retires the exports of earlier releases
GRAPH = "model.onnx"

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
    known = next((path for path in (_hub_cache() / stem / record, home / record) if path.is_file()), None)
    if known and (graph := _entry(home, known.read_text().strip(), size) / GRAPH).is_file():
        return str(graph)
    with needing_extra("hub"):
        from convtool.models.hub.download import download

    folder = download(repository, revision, FILES)
    path = _export(_entry(home, folder.name, size), folder, size, notify)
    with atomic_write(str(home / record), overwrite=True) as out:
        out.write(folder.name.encode())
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


def _export(entry: Path, folder: Path, size: Pair | None, notify: Notify) -> str:
    if (entry / GRAPH).is_file():
        return str(entry / GRAPH)
    files_of(folder)
    with needing_extra("hub"):
        from convtool.models.hub.export import export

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
        if not (entry / GRAPH).is_file():  # another run may have finished first
            made.replace(entry)
    return str(entry / GRAPH)
