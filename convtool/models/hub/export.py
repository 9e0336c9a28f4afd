"""Write a timm or transformers model as ONNX, with its preprocessing, class names and module names."""

import io
import json
import logging
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np
import onnxscript.optimizer
import torch
from onnx_ir.passes import common as passes
from onnxscript.rewriter import rewrite
from onnxscript.rewriter.rules.common import remove_optional_bias_from_conv_rule

from convtool.errors import ConvtoolError, describe, needing_extra
from convtool.models.graphs.naming import SCOPES
from convtool.models.graphs.notes import write_notes
from convtool.models.graphs.operators import TO_PROBABILITIES
from convtool.models.graphs.runtime import Runtime
from convtool.models.hub.built import Built
from convtool.terms import Pair

INPUT, INNER = "the input", "inner"
TOLERANCE = 2e-3  # of the largest result


def export(folder: Path, size: Pair | None, path: Path, on_start: Callable[[], None]) -> None:
    with _quietly("cannot load it"):
        built = _build(folder, size)
        assert built.preparation.channels and built.preparation.size
        shape = 1, built.preparation.channels, *built.preparation.size
        pixels = torch.randn(shape, generator=torch.Generator().manual_seed(0))
        whole = _Whole(built).float().eval().requires_grad_(False)
        expected = whole(pixels).numpy()
    on_start()
    with _quietly("cannot convert it to ONNX"):
        program = torch.onnx.export(whole, (pixels,), input_names=[INPUT], optimize=False, verbose=False)
        assert program is not None
        _tidy(program.model)
        program.model.metadata_props.update(
            write_notes(built.preparation._replace(as_bytes=True), built.labels)
        )
        program.save(path, external_data=True)
    runtime = Runtime(str(path))
    (result,) = runtime.run(runtime.outline.outputs, {INPUT: pixels.numpy()})
    if not np.abs(result - expected).max() <= TOLERANCE * np.abs(expected).max():
        raise ConvtoolError("as ONNX it gives other results than in PyTorch, so convtool cannot run it")


def _build(folder: Path, size: Pair | None) -> Built:
    config = json.loads((folder / "config.json").read_bytes())
    with needing_extra("hub"):
        if "architecture" in config:
            from convtool.models.hub.from_timm import build
        else:
            from convtool.models.hub.from_transformers import build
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
        scopes = node.metadata_props.get(SCOPES, "").replace(f"'{INNER}.", "'").replace(f"'{INNER}', ", "")
        node.metadata_props.clear()
        node.metadata_props[SCOPES] = scopes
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
