"""Build a transformers image model from its folder, with only the library's own code."""

import inspect
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers.models.auto import modeling_auto

from convtool.errors import ConvtoolError, listing
from convtool.graphs.hub.built import BuiltModel, probabilities, real_names
from convtool.graphs.hub.processors import match_processor
from convtool.terms import Pair

LOCAL_ONLY: dict[str, Any] = {"local_files_only": True, "trust_remote_code": False}
# The heads that convtool knows: the library's table of their classes, and the output that holds the result.
HEADS = (
    (modeling_auto.MODEL_FOR_IMAGE_CLASSIFICATION_MAPPING_NAMES, "logits"),
    (modeling_auto.MODEL_FOR_SEMANTIC_SEGMENTATION_MAPPING_NAMES, "logits"),
    (modeling_auto.MODEL_FOR_DEPTH_ESTIMATION_MAPPING_NAMES, "predicted_depth"),
)
# These outputs may hold the result of a model without a head. The best comes first.
EMBEDDINGS = ("pooler_output", "last_hidden_state")
MAX_WEIGHTS_LISTED = 3


def build(folder: Path, config: dict[str, Any], size: Pair | None) -> BuiltModel:
    """Build the model for pictures of this size, or of its own. `config` is its config.json."""
    _check_folder(folder, config)
    module, output_names = load_module(folder, config)
    # A model of images and text gives the image's embedding.
    forward = getattr(module, "get_image_features", module)
    parameters = inspect.signature(getattr(module, "get_image_features", module.forward)).parameters
    if "pixel_values" not in parameters:
        raise ConvtoolError(f"it is a {type(module).__name__}, which takes no image")
    image_processor = transformers.AutoImageProcessor.from_pretrained(folder, **LOCAL_ONLY)
    preparation, processor = match_processor(image_processor, size)
    options = {}
    if size is not None and "interpolate_pos_encoding" in parameters:
        options["interpolate_pos_encoding"] = True

    assert preparation.size is not None
    outputs = forward(pixel_values=torch.zeros(1, preparation.channels, *preparation.size), **options)
    output_name = next((name for name in output_names if name in outputs), None)
    if output_name is None:
        raise ConvtoolError(f"it is a {type(module).__name__}, which gives no embedding of an image")

    def predict(pixels: Any) -> Any:
        values = forward(pixel_values=pixels, **options)[output_name]
        if output_name == "logits":
            return probabilities(values, module.config.problem_type)
        return values.flatten(1) if output_name == "pooler_output" else values

    labels = real_names(class_names(module)) if output_name == "logits" else []
    gives_hidden_state = output_name == "last_hidden_state"
    return BuiltModel(module, predict, preparation, processor, labels, gives_hidden_state)


def _check_folder(folder: Path, config: dict[str, Any]) -> None:
    model_type = config.get("model_type")
    if model_type not in transformers.CONFIG_MAPPING:
        if "auto_map" in config:
            raise ConvtoolError("it needs code of its own, which convtool never runs")
        raise ConvtoolError(f"neither timm nor transformers knows its type, {model_type}")
    if not any(folder.glob("*processor_config.json")):
        raise ConvtoolError("it has no preprocessor_config.json, which an image model needs")


def class_names(module: Any) -> list[str]:
    """Return the names that a transformers module's config gives its classes, in order."""
    return [label for _, label in sorted(module.config.id2label.items())]


def _output_names(class_name: str) -> tuple[str, ...]:
    """Return the outputs that may hold the result of this class, or refuse a head that is not known."""
    for table, output in HEADS:
        if class_name in _classes_in(table):
            return (output,)
    if class_name.endswith("VisionModelWithProjection"):
        return ("image_embeds",)
    headless_classes = _classes_in(modeling_auto.MODEL_MAPPING_NAMES) | {"AutoModel"}
    if class_name in headless_classes or class_name.endswith("VisionModel"):
        return EMBEDDINGS
    raise ConvtoolError(
        f"it is a {class_name}, whose head convtool does not know; "
        "it runs classifiers, semantic segmenters, depth models and embedding models"
    )


def _classes_in(table: Mapping[str, str | tuple[str, ...]]) -> set[str]:
    """Return the class names in one of the library's tables, which has one or several for each model type."""
    classes: set[str] = set()
    for names in table.values():
        classes.update([names] if isinstance(names, str) else names)
    return classes


def load_module(folder: Path, config: dict[str, Any]) -> tuple[Any, tuple[str, ...]]:
    """Return the module, as the class that was saved, and the names of the outputs that may be its result."""
    class_name = (config.get("architectures") or ["AutoModel"])[0]
    output_names = _output_names(class_name)
    module, report = getattr(transformers, class_name).from_pretrained(
        folder,
        use_safetensors=True,
        attn_implementation="eager",
        dtype=torch.float32,
        output_loading_info=True,
        **LOCAL_ONLY,
    )
    # The library fills missing weights with random numbers, and drops those that the class has no use for.
    missing = sorted(key for key in report["missing_keys"] if not key.startswith("pooler."))
    if missing:
        raise ConvtoolError(f"its weights lack {listing(missing, MAX_WEIGHTS_LISTED)}")
    unused = sorted(key for key in report["unexpected_keys"] if key.endswith(".weight"))
    if unused and output_names == EMBEDDINGS:
        head = listing(unused, MAX_WEIGHTS_LISTED)
        raise ConvtoolError(f"it has a head ({head}) that `architectures` in its config.json does not name")
    if report["missing_keys"]:  # Only the pooler is missing, so its output would be random.
        output_names = tuple(name for name in output_names if name != "pooler_output")
    return module.requires_grad_(False), output_names
