"""The Keras layers that convtool runs. Any other, and any unknown setting, is refused by name."""

from typing import Any

from convtool.errors import ConvtoolError
from convtool.graphs.keras import activations, geometry, operations, scaling, windows
from convtool.graphs.keras.builder import Tensor
from convtool.graphs.keras.call import USE_ONNX, Call, Translator
from convtool.graphs.keras.entries import Entry, is_built_in, name_of

ONLY_IN_TRAINING = """
    Dropout SpatialDropout1D SpatialDropout2D AlphaDropout GaussianDropout GaussianNoise
    StochasticDepth AugMix CutMix MixUp RandAugment RandomBrightness
    RandomColorDegeneration RandomColorJitter RandomContrast RandomElasticTransform RandomErasing RandomFlip
    RandomGaussianBlur RandomGrayscale RandomHeight RandomHue RandomInvert RandomPerspective
    RandomPosterization RandomRotation RandomSaturation RandomSharpness RandomShear RandomTranslation
    RandomWidth RandomZoom
"""
# Keras 2 wraps each bare TensorFlow operation of a model in a layer of one of these classes.
WRAPPERS = ("TFOpLambda", "SlicingOpLambda", "TensorFlowOpLayer")


def _unchanged(call: Call) -> Tensor:
    call.unread.clear()
    return call.x


def _random(outside_training: Translator) -> Translator:
    """Make the translator of a layer that draws random numbers in training."""

    def translate(call: Call) -> Tensor | list[Tensor]:
        if call.training:
            raise ConvtoolError(
                "it is called with training=True, so its result is random; save the model without that"
            )
        return outside_training(call)

    return translate


LAYERS: dict[str, Translator] = {
    **operations.LAYERS,
    **activations.LAYERS,
    **geometry.LAYERS,
    **scaling.LAYERS,
    **windows.LAYERS,
    **dict.fromkeys(ONLY_IN_TRAINING.split(), _random(_unchanged)),
    "RandomCrop": _random(geometry.random_crop),
    "Identity": _unchanged,
    "ActivityRegularization": _unchanged,
}


def kind_of(entry: Entry) -> str:
    """Return a layer's key in `LAYERS`, or refuse the layer if it has none."""
    kind = str(entry["class_name"])
    config = entry["config"]
    if kind in WRAPPERS:
        kind = config["node_def"]["op"] if "node_def" in config else config["function"].rpartition(".")[2]
    elif kind == "Reshape" and "newshape" in config:  # the operation, which also gives the batch's side
        kind = "reshape"
    elif kind == "Average" and "axis" in config:  # the operation, which reduces one tensor and merges none
        kind = "Mean"
    # A class of the author's own may bear the name of one of Keras's.
    if kind not in LAYERS or not is_built_in(entry):
        raise ConvtoolError(f"the layer {name_of(entry)}, a {kind}, is not supported; {USE_ONNX}")
    return kind


def settings_and_arguments(entry: Entry, arguments: list[Any]) -> tuple[dict[str, Any], list[Any]]:
    """Return a layer's settings and its call's arguments, with those of a wrapped operation unwrapped."""
    config = entry["config"]
    if entry["class_name"] not in WRAPPERS:
        return dict(config), arguments
    if "node_def" not in config:
        return {}, arguments
    # TensorFlow 2.0 to 2.3 kept an operation's constants and attributes in the layer.
    arguments = list(arguments[0]) if isinstance(arguments[0], list) else list(arguments)
    for position, value in sorted(config.get("constants", {}).items()):
        arguments.insert(int(position), value)
    attributes = config["node_def"].get("attr", {})
    return {"keepdims": attributes.get("keep_dims", {}).get("b")}, arguments
