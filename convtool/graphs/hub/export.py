"""Write a timm or transformers model as ONNX, with its preprocessing, class names, modules and places."""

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
from convtool.graphs.arrangement import write_arrangements
from convtool.graphs.hub.built import Built
from convtool.graphs.hub.checking import check
from convtool.graphs.hub.tracing import trace
from convtool.graphs.layout import as_recorded
from convtool.graphs.naming import SCOPES_KEY
from convtool.graphs.notes import write_notes
from convtool.graphs.operators import TO_PROBABILITIES
from convtool.graphs.runtime import Runtime
from convtool.terms import Pair

INPUT, INNER = "the input", "inner"


def export(folder: Path, size: Pair | None, path: Path, on_start: Callable[[], None]) -> None:
    """Convert the model in a folder, and check the file. `on_start` is called before the slow part."""
    with _quietly("cannot load it"):
        built = _build(folder, size)
        assert built.preparation.channels and built.preparation.size
        shape = 1, built.preparation.channels, *built.preparation.size
        whole = _Whole(built).float().eval().requires_grad_(False)
        whole(torch.zeros(shape))  # A model that cannot take this size says why more clearly here.
    on_start()
    with _quietly("cannot convert it to ONNX"):
        program = torch.onnx.export(
            whole, (torch.zeros(shape),), input_names=[INPUT], optimize=False, verbose=False
        )
        assert program is not None
        _tidy(program.model)
        program.save(path, external_data=True)
        model = onnx.load(path, load_external_data=False)
        arrangements = trace(Runtime(str(path)), model.graph.node, shape)
        notes = write_notes(built.preparation, built.labels) | write_arrangements(arrangements)
        onnx.helper.set_model_props(model, notes)
        onnx.save(model, path)

        def reference(pixels: np.ndarray) -> np.ndarray:
            result: np.ndarray = whole(torch.tensor(pixels)).numpy()
            if built.gives_hidden_state:
                return as_recorded(result, arrangements.get(model.graph.output[0].name))
            is_depth_map = result.ndim == 3  # It is (1, H, W), so its batch axis serves as the channel.
            return result if is_depth_map else result[0]

        check(path, built, reference)


def _build(folder: Path, size: Pair | None) -> Built:
    config = json.loads((folder / "config.json").read_bytes())
    with needing_extra("hub"):
        if "architecture" in config:
            from convtool.graphs.hub.from_timm import build
        else:
            from convtool.graphs.hub.from_transformers import build
    return build(folder, config, size)


class _Whole(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, built: Built) -> None:
        super().__init__()
        self.add_module(INNER, built.module)
        self._built = built

    def forward(self, pixels: Any) -> Any:
        return self._built.result(pixels)


def _tidy(model: Any) -> None:
    """The exporter's own optimiser would fold each BatchNorm into its convolution, and lose a module."""
    onnxscript.optimizer.inline(model)
    onnxscript.optimizer.fold_constants(model, onnx_shape_inference=True)
    passes.LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0)(model)
    rewrite(model, [remove_optional_bias_from_conv_rule])  # zeros, which would count as parameters
    passes.RemoveUnusedNodesPass()(model)
    for node in model.graph:
        # The rest is stack traces, with this computer's paths.
        scopes = (
            node.metadata_props.get(SCOPES_KEY, "").replace(f"'{INNER}.", "'").replace(f"'{INNER}', ", "")
        )
        node.metadata_props.clear()
        node.metadata_props[SCOPES_KEY] = scopes
        for output in node.outputs:
            output.metadata_props.clear()
            output.name = f"#{output.name}"  # so that none takes a module's name
    (result,) = model.graph.outputs
    last = result.producer().op_type
    result.name = last.lower() if last in TO_PROBABILITIES else "result"


@contextmanager
def _quietly(failure: str) -> Iterator[None]:
    """The libraries print advice for programmers, and raise errors of any class and many lines."""
    level, chatter = logging.root.manager.disable, io.StringIO()
    logging.disable()
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stdout(chatter), redirect_stderr(chatter):
            yield
    except (ConvtoolError, MemoryError):
        raise
    except Exception as error:
        cause = error.__cause__ if isinstance(error.__cause__, Exception) else error
        raise ConvtoolError(f"{failure}: {describe(cause)[:300]}") from error
    finally:
        logging.disable(level)
