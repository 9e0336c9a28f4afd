"""Write a timm or transformers model as ONNX, with its preparation, labels, modules and arrangements."""

import io
import json
import logging
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxscript.optimizer
import torch
from onnx_ir.passes import common as passes
from onnxscript.rewriter import rewrite
from onnxscript.rewriter.rules.common import remove_optional_bias_from_conv_rule

from convtool.errors import ConvtoolError, describe, needing_extra
from convtool.graphs.arrangement import Arrangement, write_arrangements
from convtool.graphs.hub.built import BuiltModel
from convtool.graphs.hub.checking import check_export
from convtool.graphs.hub.tracing import trace
from convtool.graphs.layout import as_recorded
from convtool.graphs.naming import SCOPES_KEY
from convtool.graphs.notes import write_notes
from convtool.graphs.operators import TO_PROBABILITIES
from convtool.graphs.runtime import Runtime
from convtool.terms import Pair, Shape

INPUT = "the input"
INNER_MODULE = "inner"  # the name of the library's module inside _Predictor
MAX_ERROR_LENGTH = 300


def export(folder: Path, size: Pair | None, path: Path, on_start: Callable[[], None]) -> None:
    """Convert the model in a folder, and check the file. `on_start` is called before the slow part."""
    with _quietly("cannot load it"):
        built = _build(folder, size)
        assert built.preparation.channels and built.preparation.size
        shape = (1, built.preparation.channels, *built.preparation.size)
        predictor = _Predictor(built).float().eval().requires_grad_(False)
        predictor(torch.zeros(shape))  # A model that cannot take this size says why more clearly here.
    on_start()
    with _quietly("cannot convert it to ONNX"):
        _write_graph(predictor, shape, path)
        result_arrangement = _add_metadata(path, built, shape)

        def reference(pixels: np.ndarray) -> np.ndarray:
            result: np.ndarray = predictor(torch.tensor(pixels)).numpy()
            if built.gives_hidden_state:
                return as_recorded(result, result_arrangement)
            is_depth_map = result.ndim == 3  # It is (1, H, W), so its batch axis serves as the channel.
            return result if is_depth_map else result[0]

        check_export(path, built, reference)


def _build(folder: Path, size: Pair | None) -> BuiltModel:
    config = json.loads((folder / "config.json").read_bytes())
    with needing_extra("hub"):
        if "architecture" in config:  # This key is timm's. That of transformers is "architectures".
            from convtool.graphs.hub.from_timm import build
        else:
            from convtool.graphs.hub.from_transformers import build
    return build(folder, config, size)


class _Predictor(torch.nn.Module):  # type: ignore[misc]
    """The library's module together with the steps after it, such as a softmax, as one module to export."""

    def __init__(self, built: BuiltModel) -> None:
        super().__init__()
        self.add_module(INNER_MODULE, built.module)
        self._built = built

    def forward(self, pixels: Any) -> Any:
        return self._built.predict(pixels)


def _write_graph(predictor: _Predictor, shape: Shape, path: Path) -> None:
    # The exporter's own optimiser would fold each BatchNorm into its convolution, and lose a module.
    program = torch.onnx.export(
        predictor, (torch.zeros(shape),), input_names=[INPUT], optimize=False, verbose=False
    )
    assert program is not None
    _simplify(program.model)
    _tidy_names(program.model)
    program.save(path, external_data=True)


def _simplify(model: Any) -> None:
    onnxscript.optimizer.inline(model)
    onnxscript.optimizer.fold_constants(model, onnx_shape_inference=True)
    passes.LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0)(model)
    rewrite(model, [remove_optional_bias_from_conv_rule])  # biases of zero would count as parameters
    passes.RemoveUnusedNodesPass()(model)


def _tidy_names(model: Any) -> None:
    """Leave each node only the record of its modules, under the library's names, and name the result."""
    for node in model.graph:
        scopes = node.metadata_props.get(SCOPES_KEY, "")
        scopes = scopes.replace(f"'{INNER_MODULE}.", "'").replace(f"'{INNER_MODULE}', ", "")
        node.metadata_props.clear()  # The rest is stack traces, with this computer's paths.
        node.metadata_props[SCOPES_KEY] = scopes
        for output in node.outputs:
            output.metadata_props.clear()
            output.name = f"#{output.name}"  # so that no tensor takes a module's name
    (result,) = model.graph.outputs
    last_operator = result.producer().op_type
    result.name = last_operator.lower() if last_operator in TO_PROBABILITIES else "result"


def _add_metadata(path: Path, built: BuiltModel, shape: Shape) -> Arrangement | None:
    """Record the preparation, labels and arrangements in the file. Return the result's arrangement."""
    model = onnx.load(path, load_external_data=False)
    arrangements = trace(Runtime(str(path)), model.graph.node, shape)
    metadata = write_notes(built.preparation, built.labels) | write_arrangements(arrangements)
    onnx.helper.set_model_props(model, metadata)
    onnx.save(model, path)
    return arrangements.get(model.graph.output[0].name)


@contextmanager
def _quietly(failure: str) -> Iterator[None]:
    """Silence the libraries, and turn any error of theirs into one line that starts with `failure`.

    They print advice for programmers, and raise errors of any class and of many lines.
    """
    previous_level = logging.root.manager.disable
    discarded = io.StringIO()
    logging.disable()
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stdout(discarded), redirect_stderr(discarded):
            yield
    except (ConvtoolError, MemoryError):
        raise
    except Exception as error:
        cause = error.__cause__ if isinstance(error.__cause__, Exception) else error
        raise ConvtoolError(f"{failure}: {describe(cause)[:MAX_ERROR_LENGTH]}") from error
    finally:
        logging.disable(previous_level)
