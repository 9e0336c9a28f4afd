"""Any ONNX graph, run by ONNX Runtime."""

import os
import threading
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import onnx

from convtool.engine.maps import Maps, byte_count, from_array
from convtool.errors import ConvtoolError, describe, needing_extra, unknown
from convtool.models import onnx_graph
from convtool.models.model import Model, Stage
from convtool.models.result import Result
from convtool.terms import Shape, dimensions

TRIAL_SIZE = (224, 224)  # to learn the ranks of a graph that takes any size
_building = threading.Lock()


def _runtime() -> Any:
    # Unless told not to before it is imported, ONNX Runtime keeps a device ID and sends usage reports.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    with needing_extra("models"):
        import onnxruntime

    onnxruntime.disable_telemetry_events()
    return onnxruntime


class OnnxModel(Model):
    def __init__(self, path: str) -> None:
        _runtime()
        self.proto = onnx_graph.load(path)
        graph = self.proto.graph
        stored = {tensor.name for tensor in graph.initializer}
        inputs = [value for value in graph.input if value.name not in stored]
        if not graph.output or len(inputs) != 1:
            raise ConvtoolError(f"it has {len(inputs)} inputs; convtool runs ONNX graphs that take one image")
        self.input, tensor = inputs[0].name, inputs[0].type.tensor_type
        self.dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
        self.white = 255 if self.dtype.kind in "iu" else 1
        sides = [dim.dim_value if dim.dim_value > 0 else None for dim in tensor.shape.dim] or [None] * 4
        self.order = _input_order(sides)
        given = dict(zip(self.order, sides, strict=True))
        self.batch, self.channels = given.get("N") or 1, given.get("C", 1)
        height, width = given["H"], given["W"]
        self.size = (height, width) if height and width else None
        self.orders = onnx_graph.axis_orders(graph, self.input, self.order if len(sides) == 4 else "NCHW")
        self._sessions: dict[tuple[str, ...], Any] = {}
        self._shapes: dict[Shape, dict[str, Shape]] = {}

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_sessions": {}}

    def names(self) -> list[str]:
        return list(self._shapes_for(self._trial_shape()))

    def final_name(self) -> str:
        return str(self.proto.graph.output[0].name)

    def resolve(self, name: str) -> str:
        nodes = {node.name: node.output[0] for node in self.proto.graph.node if node.name and node.output}
        tensor = name if name in self.orders else nodes.get(name)
        if tensor is None or tensor == self.input:
            raise unknown("layer", name, [each for each in self.orders if each != self.input])
        return str(tensor)

    def is_flat(self, name: str) -> bool:
        declared = {value.name: len(value.type.tensor_type.shape.dim) for value in self.proto.graph.output}
        if declared.get(name):
            return declared[name] <= 2
        return len(self._shapes_for(self._trial_shape()).get(name, (1,))) == 1

    def stages(self, shape: Shape) -> list[Stage]:
        self.check(shape)
        return list(onnx_graph.stages(self.proto.graph, self._shapes_for(shape), shape))

    def check(self, shape: Shape) -> int:
        wanted = (self.channels or shape[0], *(self.size or shape[1:]))
        if shape != wanted:
            raise ConvtoolError(f"the model takes {dimensions(wanted)}, but the input is {dimensions(shape)}")
        return 64 * byte_count(shape[1:])

    def evaluate(self, source: Maps, names: Sequence[str]) -> Iterator[Result]:
        runs = [self._run(item, names) for item in source.to_array()]
        for name in names:
            if name not in runs[0]:
                raise ConvtoolError(f"{name} is not a tensor of numbers; choose another with --layer")
            yield Result(from_array(np.stack([run.pop(name) for run in runs]), source.workers))

    def _trial_shape(self) -> Shape:
        return (self.channels or 3, *(self.size or TRIAL_SIZE))

    def _shapes_for(self, shape: Shape) -> dict[str, Shape]:
        if shape not in self._shapes:
            # Tensors that only describe another's shape are no stage of the image.
            names = [name for name in self.orders if name != self.input]
            outputs = self._run(np.zeros(shape, np.float32), names, floats_only=True)
            self._shapes[shape] = {name: array.shape for name, array in outputs.items()}
        return self._shapes[shape]

    def _run(
        self, image: np.ndarray, names: Sequence[str], floats_only: bool = False
    ) -> dict[str, np.ndarray]:
        """Each tensor as (C, H, W) or (K,), for one image."""
        batch = np.broadcast_to(image, (self.batch, *image.shape))
        axes = ["NCHW".index(axis) for axis in self.order]
        absent = [axis for axis in range(4) if axis not in axes]
        feed = batch.transpose(absent + axes)[(0,) * len(absent)]
        feed = np.rint(feed).clip(0, 255) if self.dtype.kind in "iu" else feed
        try:
            outputs = self._session(tuple(names)).run(
                list(names), {self.input: np.ascontiguousarray(feed, self.dtype)}
            )
        except Exception as error:  # the runtime's errors share no base class
            raise ConvtoolError(f"ONNX Runtime cannot run the model: {describe(error)}") from error
        kinds = "f" if floats_only else "biuf"
        return {
            name: self._as_ours(name, array)
            for name, array in zip(names, outputs, strict=True)
            if isinstance(array, np.ndarray)
            and array.size
            and (array.dtype.kind in kinds or name == self.final_name())
        }

    def _as_ours(self, name: str, array: np.ndarray) -> np.ndarray:
        if array.ndim == 4:
            array = array.transpose([self.orders.get(name, "NCHW").index(axis) for axis in "NCHW"])
        array = array[:1] if self.batch > 1 and array.ndim and len(array) == self.batch else array
        return np.asarray(array.reshape(-1, *array.shape[-2:] if array.ndim > 2 else ()), np.float32)

    def _session(self, names: tuple[str, ...]) -> Any:
        with _building:
            if names not in self._sessions:
                outputs = self.proto.graph.output
                declared = [value.name for value in outputs]
                outputs.extend(onnx.ValueInfoProto(name=name) for name in names if name not in declared)
                content = self.proto.SerializeToString()
                del outputs[len(declared) :]
                options = _runtime().SessionOptions()
                # One thread, as for BLAS: the workers bring the cores, and results do not depend on them.
                options.intra_op_num_threads, options.log_severity_level = 1, 4
                self._sessions[names] = _runtime().InferenceSession(
                    content, options, ["CPUExecutionProvider"]
                )
            return self._sessions[names]


def _input_order(sides: list[int | None]) -> str:
    if len(sides) == 4:
        return "NHWC" if sides[1] not in (1, 3) and sides[3] in (1, 3) else "NCHW"
    if len(sides) == 3:
        return "HWC" if sides[2] in (1, 3) else "CHW" if sides[0] == 3 else "NHW"
    raise ConvtoolError(f"its input has shape {tuple(sides)}, which is not an image's")
