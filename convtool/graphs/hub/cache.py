"""Find a hub model's export in the cache, or make it. Finding it takes no network and no heavy import.

The cache has a folder for each repository, and `folders` for the models that were given by their path. In
those, an entry is a folder with the export of one revision at one size, and `refs/` records the commit that
each branch or tag stood for, as the hub's own cache does.
"""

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
FILE_PATTERNS = ["config.json", "preprocessor_config.json", "processor_config.json", "model*.safetensors*"]
EXPORTS_FOLDER = "exports-2"  # a new number retires the exports of earlier releases
GRAPH_FILE = "model.onnx"
CHECKSUM_FILE = "checksum"

Notify = Callable[[str], None]
"""A function that tells the user of a conversion before it starts, since that is slow."""


def export_of_folder(folder: str, size: Pair | None, notify: Notify) -> str:
    """Return the path of the ONNX file for the model in a folder, and convert the model if need be.

    The export is found by the folder's content, so new weights get a new one.
    """
    revision = _checksum_of_files(files_of(folder))
    entry = _entry(_cache() / "folders", revision, size)
    _ensure_export(entry, Path(folder), size, notify)
    return str(entry / GRAPH_FILE)


def export_of_name(name: str, size: Pair | None, notify: Notify) -> str:
    """Return the path of the ONNX file for `hf:OWNER/NAME[@REVISION]`. Fetch and convert it if need be."""
    repository, revision = _parse_name(name)
    folder_name = f"models--{repository.replace('/', '--')}"
    exports = _cache() / folder_name
    our_ref = exports / "refs" / revision
    hub_ref = _hub_cache() / folder_name / "refs" / revision
    # The hub's own cache knows of any newer download. Ours still knows once that one is cleared.
    commit = _read_ref(hub_ref) or _read_ref(our_ref)
    if commit is None or not _is_intact(_entry(exports, commit, size)):
        with needing_extra("hub"):
            from convtool.graphs.hub.download import download

        snapshot = download(repository, revision, FILE_PATTERNS)
        commit = snapshot.name
        _ensure_export(_entry(exports, commit, size), snapshot, size, notify)
    _write_ref(our_ref, commit)
    return str(_entry(exports, commit, size) / GRAPH_FILE)


def _parse_name(name: str) -> tuple[str, str]:
    match = NAME.fullmatch(name.removeprefix(PREFIX))
    if not match:
        raise ConvtoolError("a hub model is named hf:OWNER/NAME, as in hf:timm/resnet18.a1_in1k")
    return match["repository"], match["revision"] or "main"


def files_of(folder: str | Path) -> list[Path]:
    """List the files that make up the model in a folder, and refuse a folder that holds no such model."""
    files = [path for pattern in FILE_PATTERNS for path in sorted(Path(folder).glob(pattern))]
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
    return Path(os.environ.get("CONVTOOL_CACHE") or _cache_home() / "convtool").expanduser() / EXPORTS_FOLDER


def _hub_cache() -> Path:
    home = Path(os.environ.get("HF_HOME") or _cache_home() / "huggingface")
    return Path(os.environ.get("HF_HUB_CACHE") or home / "hub").expanduser()


def _entry(exports: Path, revision: str, size: Pair | None) -> Path:
    return exports / (f"{revision}-{dimensions(size)}" if size else revision)


def _read_ref(ref: Path) -> str | None:
    """Return the commit that a revision stands for, or None if its file is missing or damaged."""
    try:
        content = ref.read_bytes().strip()
    except OSError:
        return None
    return content.decode() if COMMIT.fullmatch(content) else None


def _write_ref(ref: Path, commit: str) -> None:
    if _read_ref(ref) == commit:
        return
    # A cache that cannot be written to, such as a shared one, still serves the models that it has.
    with suppress(ConvtoolError), atomic_write(str(ref), overwrite=True) as stream:
        stream.write(commit.encode())


def _checksum_of_files(files: list[Path]) -> str:
    # An empty file cannot be mapped.
    return checksum(*(np.memmap(path, mode="r") for path in files if path.stat().st_size))


def _checksum_of_entry(entry: Path) -> bytes:
    """Return one checksum of the graph and of the weights beside it."""
    return _checksum_of_files(sorted(entry.glob(f"{GRAPH_FILE}*"))).encode()


def _is_intact(entry: Path) -> bool:
    """Tell whether an entry exists, and its files are as they were when they passed their check.

    Zeroed weights would load and give wrong scores, so every byte is read. ONNX Runtime is about to read
    them anyway.
    """
    try:
        return (entry / CHECKSUM_FILE).read_bytes() == _checksum_of_entry(entry)
    except OSError:
        return False


def _ensure_export(entry: Path, model_folder: Path, size: Pair | None, notify: Notify) -> None:
    """Convert a model into an entry of the cache, unless the entry is there and intact."""
    if entry.exists():
        if _is_intact(entry):
            return
        shutil.rmtree(entry, ignore_errors=True)  # Another run may be removing it too.
    files_of(model_folder)  # A folder without a model is refused before the slow import.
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
        draft = Path(scratch.name, "export")
        draft.mkdir()
        message = f"converting the model, once, into {entry}"
        export(model_folder, size, draft / GRAPH_FILE, on_start=lambda: notify(message))
        (draft / CHECKSUM_FILE).write_bytes(_checksum_of_entry(draft))
        if not _is_intact(entry):  # Another run may have finished first.
            draft.replace(entry)
