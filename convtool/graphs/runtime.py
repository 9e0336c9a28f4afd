"""Run a graph in ONNX Runtime: the whole file where that will do, or else the part that is needed."""

import os
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np

from convtool.banks.bank import checksum
from convtool.errors import ConvtoolError, describe, needing_extra
from convtool.graphs import editing, operators
from convtool.graphs.data_files import find_data_files
from convtool.graphs.outline import Outline
from convtool.onnx_format import external_data
from convtool.onnx_format.wire import Message
from convtool.terms import Shape

ALL_CORES = 0  # as ONNX Runtime reads a number of threads
LOG_ONLY_FATAL_ERRORS = 4

Feed = Mapping[str, np.ndarray]
"""The values of the graph's input, or of other tensors that are fed in its place, by name."""

_session_lock = threading.Lock()


def _import_onnxruntime() -> Any:
    # Unless told not to before it is imported, ONNX Runtime keeps a device ID and sends usage reports.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    with needing_extra("models"):
        import onnxruntime

    onnxruntime.disable_telemetry_events()
    return onnxruntime


@contextmanager
def _reporting_runtime_errors() -> Iterator[None]:
    try:
        yield
    except (ConvtoolError, MemoryError):
        raise
    except Exception as error:  # the runtime's errors share no base class
        raise ConvtoolError(f"ONNX Runtime cannot run the model: {describe(error)}") from error


class Runtime:
    """One ONNX model, which can compute any of its tensors. It keeps the sessions that `run` opens."""

    def __init__(self, source: str | bytes) -> None:
        """Open a model, given the path or the content of its file."""
        _import_onnxruntime()  # a missing extra is reported before any fault of the file
        self._source = os.path.abspath(source) if isinstance(source, str) else source
        self.outline = Outline(self._content())
        self._data_files: dict[str, str] = {}
        if isinstance(self._source, str):
            self._data_files = find_data_files(self._source, external_data.data_files(self.outline.model))
        self._sessions: dict[object, Any] = {}

    def _content(self) -> memoryview:
        if isinstance(self._source, bytes):
            return memoryview(self._source)
        return np.memmap(self._source, mode="r").data

    @cached_property
    def self_contained(self) -> bytes:
        """Return the model with all its weights, for a worker on a cluster that may not see its folder."""
        if not self._data_files:
            return bytes(self._content())
        return external_data.embedded(self.outline.model, self._data_files)

    @property
    def files(self) -> list[str]:
        """Return the paths of the model and of its data files. A model in memory has none."""
        return [self._source, *self._data_files.values()] if isinstance(self._source, str) else []

    def fingerprint(self) -> str:
        """Return a checksum of the model and its data files."""
        data = (np.memmap(path, mode="r") for path in self._data_files.values())
        return checksum(np.asarray(self._content()), *data)

    def run(self, names: Sequence[str], feed: Feed, threads: int = 1) -> list[Any]:
        """Compute the named tensors."""
        key = tuple(names), tuple(feed), threads
        with _reporting_runtime_errors():
            with _session_lock:
                if key not in self._sessions:
                    source = self._source if self._can_run_whole(names, feed) else self._extract(names, feed)
                    self._sessions[key] = self._open_session(source, threads)
            return list(self._sessions[key].run(names, feed))

    def shapes(self, names: Sequence[str], feed: Feed) -> dict[str, Shape]:
        """Compute the shapes of the named tensors, without keeping their values."""
        with _reporting_runtime_errors():
            subgraph = self._extract(names, feed, shapes_only=True)
            shapes = self._open_session(subgraph, ALL_CORES, optimize=False).run(None, feed)
            return {name: tuple(shape.tolist()) for name, shape in zip(names, shapes, strict=True)}

    @cached_property
    def ranks(self) -> dict[str, int]:
        """Return the number of axes of each tensor for which it can be told without running anything."""
        names = [
            node.outputs[0] for node in self.outline.image_nodes if node.operator not in operators.CONTAINERS
        ]
        with _reporting_runtime_errors():
            outputs = self._open_session(self._extract(names, {}), threads=1, optimize=False).get_outputs()
        return {output.name: len(output.shape) for output in outputs if output.shape}

    def constants(self, names: Sequence[str]) -> list[Any]:
        """Compute tensors that do not depend on the input."""
        with _reporting_runtime_errors():
            session = self._open_session(self._extract(names, {}), threads=1, optimize=False)
            return list(session.run(None, {}))

    def _can_run_whole(self, names: Sequence[str], feed: Feed) -> bool:
        """Tell whether the file as it is gives these tensors from this feed."""
        if not set(names) <= set(self.outline.outputs) or list(feed) != [self.outline.input]:
            return False
        return not self._has_linked_data()  # the runtime may refuse to follow a link to a data file

    def _has_linked_data(self) -> bool:
        if not self._data_files:
            return False
        folder = os.path.realpath(os.path.dirname(self.files[0]))
        return any(real_path != os.path.join(folder, name) for name, real_path in self._data_files.items())

    def _extract(self, names: Sequence[str], feed: Feed, shapes_only: bool = False) -> bytes:
        """Encode a part of the model, with its data files named relative to `_data_folder`."""
        subgraph = editing.extract(self.outline, names, feed, shapes_only)
        if not self._data_files:
            return subgraph
        folder = self._data_folder()
        new_names = {name: os.path.relpath(real_path, folder) for name, real_path in self._data_files.items()}
        return external_data.relocated(Message(memoryview(subgraph)), new_names)

    def _data_folder(self) -> str:
        return os.path.commonpath([os.path.dirname(path) for path in self._data_files.values()])

    def _open_session(self, source: str | bytes, threads: int, optimize: bool = True) -> Any:
        onnxruntime = _import_onnxruntime()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = LOG_ONLY_FATAL_ERRORS
        if not optimize:
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        # Idle threads would otherwise spin while convtool's own draw the maps.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        options.add_session_config_entry("session.load_model_format", "ONNX")
        if self._data_files and isinstance(source, bytes):
            setting = "session.model_external_initializers_file_folder_path"
            options.add_session_config_entry(setting, self._data_folder())
        return onnxruntime.InferenceSession(
            source,
            options,
            ["CPUExecutionProvider"],
            enable_fallback=False,
            disabled_optimizers=self._unsafe_optimizers,
        )

    @cached_property
    def _unsafe_optimizers(self) -> list[str]:
        # The runtime moves transposes across a Resize, but cannot shrink bicubically with channels last.
        resizes = (node for node in self.outline.nodes if node.operator == "Resize")
        is_bicubic = any(node.text("mode") == "cubic" for node in resizes)
        return ["TransposeOptimizer", "TransposeOptimizer_CPUExecutionProvider"] if is_bicubic else []
