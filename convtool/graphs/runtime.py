"""ONNX Runtime's sessions for one graph: of the whole file where that will do, or else of a part of it."""

import os
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np

from convtool.banks.bank import checksum
from convtool.banks.foreign_files import refuse_stand_in
from convtool.errors import ConvtoolError, about, describe, needing_extra
from convtool.graphs import editing, operators
from convtool.graphs.outline import Outline
from convtool.onnx_format import external_data
from convtool.onnx_format.wire import Message
from convtool.terms import Shape

_building = threading.Lock()


def _onnxruntime() -> Any:
    # Unless told not to before it is imported, ONNX Runtime keeps a device ID and sends usage reports.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    with needing_extra("models"):
        import onnxruntime

    onnxruntime.disable_telemetry_events()
    return onnxruntime


@contextmanager
def _running() -> Iterator[None]:
    try:
        yield
    except (ConvtoolError, MemoryError):
        raise
    except Exception as error:  # the runtime's errors share no base class
        raise ConvtoolError(f"ONNX Runtime cannot run the model: {describe(error)}") from error


class Runtime:
    def __init__(self, source: str | bytes) -> None:
        """From a file's path, or from its content."""
        _onnxruntime()
        self._source = os.path.abspath(source) if isinstance(source, str) else source
        self.outline = Outline(self._content())
        self._data_files = self._find_data_files(self._source) if isinstance(self._source, str) else {}
        self._sessions: dict[object, Any] = {}

    @cached_property
    def portable(self) -> bytes:
        """The whole model, for a worker on a cluster that may not see its folder."""
        if not self._data_files:
            return bytes(self._content())
        return external_data.embedded(self.outline.model, self._data_files)

    def _content(self) -> memoryview:
        source = self._source
        return memoryview(source) if isinstance(source, bytes) else np.memmap(source, mode="r").data

    def _find_data_files(self, path: str) -> dict[str, str]:
        """The real path of each. In a Hugging Face cache, the model and its data are links to one folder."""
        folder = os.path.dirname(path)
        homes = os.path.realpath(folder), os.path.dirname(os.path.realpath(path))
        files = {}
        for name in sorted(external_data.data_files(self.outline.model)):
            real = files[name] = os.path.realpath(os.path.join(folder, name))
            inside = real.startswith(os.path.join(homes[0], "")) or os.path.dirname(real) == homes[1]
            if not inside or os.path.isabs(name) or os.path.normpath(name).startswith(os.pardir + os.sep):
                raise ConvtoolError(f"it asks for {name!r}, which is outside the model's folder")
            if not os.path.isfile(real):
                raise ConvtoolError(f"its weights are in {name!r}, which is not beside it")
            with about(name):
                refuse_stand_in(real)
        return files

    @property
    def files(self) -> list[str]:
        return [self._source, *self._data_files.values()] if isinstance(self._source, str) else []

    def fingerprint(self) -> str:
        data = (np.memmap(path, mode="r") for path in self._data_files.values())
        return checksum(np.asarray(self._content()), *data)

    def run(self, names: Sequence[str], feed: Mapping[str, np.ndarray], threads: int = 1) -> list[Any]:
        """These tensors, from the input or from any others that are fed in its place."""
        key = tuple(names), tuple(feed), threads
        with _running():
            with _building:
                if key not in self._sessions:
                    self._sessions[key] = self._open(names, feed, threads)
            return list(self._sessions[key].run(names, feed))

    def shapes(self, names: Sequence[str], feed: Mapping[str, np.ndarray]) -> dict[str, Shape]:
        """Of these tensors, without keeping their values."""
        with _running():
            session = self._session(self._part(names, feed, shapes=True), threads=0, optimize=False)
            return {
                name: tuple(each.tolist()) for name, each in zip(names, session.run(None, feed), strict=True)
            }

    @cached_property
    def ranks(self) -> dict[str, int]:
        """Of the tensors whose rank can be told without running anything."""
        names = [node.outputs[0] for node in self.outline.flow if node.operator not in operators.LISTING]
        with _running():
            outputs = self._session(self._part(names, {}), threads=1, optimize=False).get_outputs()
        return {output.name: len(output.shape) for output in outputs if output.shape}

    def constants(self, names: Sequence[str]) -> list[Any]:
        """Tensors that do not depend on the input."""
        with _running():
            session = self._session(self._part(names, {}), threads=1, optimize=False)
            return list(session.run(None, {}))

    def _open(self, names: Sequence[str], feed: Mapping[str, np.ndarray], threads: int) -> Any:
        if (
            not set(names) <= set(self.outline.outputs)
            or list(feed) != [self.outline.input]
            or self._is_linked()
        ):
            return self._session(self._part(names, feed), threads)
        return self._session(self._source, threads)

    def _is_linked(self) -> bool:
        """The runtime may refuse to follow a link to a data file."""
        folder = os.path.realpath(os.path.dirname(self.files[0])) if self._data_files else ""
        return any(real != os.path.join(folder, name) for name, real in self._data_files.items())

    def _part(self, names: Sequence[str], feed: Mapping[str, np.ndarray], shapes: bool = False) -> bytes:
        content = editing.extract(self.outline, names, feed, shapes)
        places = {name: os.path.relpath(real, self._data_folder()) for name, real in self._data_files.items()}
        return external_data.relocated(Message(memoryview(content)), places) if places else content

    def _data_folder(self) -> str:
        return os.path.commonpath([os.path.dirname(path) for path in self._data_files.values()])

    def _session(self, source: str | bytes, threads: int, optimize: bool = True) -> Any:
        runtime = _onnxruntime()
        options = runtime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = threads, 4
        if not optimize:
            options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_DISABLE_ALL
        # Idle threads would otherwise spin while convtool's own draw the maps.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        options.add_session_config_entry("session.load_model_format", "ONNX")
        if self._data_files and isinstance(source, bytes):
            setting = "session.model_external_initializers_file_folder_path"
            options.add_session_config_entry(setting, self._data_folder())
        return runtime.InferenceSession(
            source,
            options,
            ["CPUExecutionProvider"],
            enable_fallback=False,
            disabled_optimizers=self._unsafe_optimizers,
        )

    @cached_property
    def _unsafe_optimizers(self) -> list[str]:
        """The runtime moves transposes across a Resize, but cannot shrink bicubically with channels last."""
        resizes = (node for node in self.outline.nodes if node.operator == "Resize")
        is_bicubic = any(node.text("mode") == "cubic" for node in resizes)
        return ["TransposeOptimizer", "TransposeOptimizer_CPUExecutionProvider"] if is_bicubic else []
