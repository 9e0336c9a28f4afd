"""Tell whether a graph was made for pixels from 0 to 255, by the arithmetic that it starts with.

ONNX has many ways to write a constant, and a graph may also compute one. So the constants are never read:
a black and a white image go through the first steps, which shows the gain and the offset directly.
"""

from collections.abc import Callable

import numpy as np

from convtool.errors import ConvtoolError
from convtool.graphs import operators
from convtool.graphs.outline import Outline
from convtool.graphs.runtime import Runtime

SCALING = operators.ARITHMETIC | {"Sum", "BatchNormalization", "ImageScaler", "Scaler"}
KEEPING_RANGE = operators.HELPERS | {"Flatten", "Pad", "Resize", "Slice", "Split", "Gather", "Concat", "Clip"}
# This one takes its scale from each image, so nothing after it shows what range the graph was made for.
KEEPING_RANGE -= {"DynamicQuantizeLinear"}
# To divide by more than this, or to subtract more, makes no sense for pixels from 0 to 1.
LARGE = 20


def expects_bytes(runtime: Runtime, uniform_input: Callable[[float], np.ndarray]) -> bool:
    """Tell whether the graph starts by bringing pixels down from 0 to 255.

    `uniform_input` makes an input for the graph in which every pixel has the given value.
    """
    outline = runtime.outline
    steps = _first_steps(outline)
    if not steps:
        return False
    feeds = [{outline.input: uniform_input(level)} for level in (0, 1)]
    try:
        from_black, from_white = (runtime.run(steps, feed) for feed in feeds)
    except ConvtoolError:
        # A graph with free sides may not take the trial size. Any other fault shows when it is really run.
        return False
    for offsets, white in zip(from_black, from_white, strict=True):
        gains = np.abs(white - offsets)
        follows_pixels = gains > 0  # padding does not
        if not follows_pixels.any() or gains.max() > LARGE:
            return False
        if gains.max() < 1 / LARGE or np.abs(offsets[follows_pixels]).min() > LARGE:
            return True
    return False


def _first_steps(outline: Outline) -> list[str]:
    """List the results of the chain of steps, at the graph's start, that scale or shift by constants."""
    # A constant that is cast to the image's type depends on the image, but not on its values.
    casts = (node for node in outline.image_nodes if node.operator == "CastLike")
    constants = {node.outputs[0] for node in casts if node.inputs[0] not in outline.image_tensors}
    steps = []
    chain_end = {outline.input}  # the last step's result, and every rearrangement of it
    for node in outline.image_nodes:
        sources = [name for name in outline.image_inputs(node) if name not in constants]
        if chain_end.isdisjoint(sources):
            continue
        if node.operator in KEEPING_RANGE:
            chain_end.update(node.outputs)
        elif node.operator in SCALING and len(sources) == 1:
            steps.append(node.outputs[0])
            chain_end = {node.outputs[0]}
        else:
            break
    return steps
