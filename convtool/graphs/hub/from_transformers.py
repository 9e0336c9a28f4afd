"""Build a transformers image model from its folder, with only the library's own code."""

import inspect
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers.models.auto import modeling_auto

from convtool.errors import ConvtoolError, listing
from convtool.graphs.hub.built import Built, probabilities, real_names
from convtool.graphs.hub.processors import match_processor
from convtool.terms import Pair

LOCAL: dict[str, Any] = {"local_files_only": True, "trust_remote_code": False}
# The heads that convtool knows: the library's table of their classes, and the output that holds the result.
HEADS = (
    (modeling_auto.MODEL_FOR_IMAGE_CLASSIFICATION_MAPPING_NAMES, "logits"),
    (modeling_auto.MODEL_FOR_SEMANTIC_SEGMENTATION_MAPPING_NAMES, "logits"),
    (modeling_auto.MODEL_FOR_DEPTH_ESTIMATION_MAPPING_NAMES, "predicted_depth"),
)
EMBEDDINGS = ("pooler_output", "last_hidden_state")  # of a model without a head, the best first


def build(folder: Path, config: dict[str, Any], size: Pair | None) -> Built:
    if config.get("model_type") not in transformers.CONFIG_MAPPING:
        raise ConvtoolError(
            "it needs code of its own, which convtool never runs"
            if "auto_map" in config
            else f"neither timm nor transformers knows its type, {config.get('model_type')}"
        )
    if not any(folder.glob("*processor_config.json")):
        raise ConvtoolError("it has no preprocessor_config.json, which an image model needs")
    module, output_names = load(folder, config)
    # A model of images and text gives the image's embedding.
    forward = getattr(module, "get_image_features", module)
    parameters = inspect.signature(getattr(module, "get_image_features", module.forward)).parameters
    if "pixel_values" not in parameters:
        raise ConvtoolError(f"it is a {type(module).__name__}, which takes no image")
    image_processor = transformers.AutoImageProcessor.from_pretrained(folder, **LOCAL)
    preparation, processor = match_processor(image_processor, size)
    is_resized = size is not None and "interpolate_pos_encoding" in parameters
    settings = {"interpolate_pos_encoding": True} if is_resized else {}

    assert preparation.size is not None
    outputs = forward(pixel_values=torch.zeros(1, preparation.channels, *preparation.size), **settings)
    name = next((name for name in output_names if name in outputs), None)
    if name is None:
        raise ConvtoolError(f"it is a {type(module).__name__}, which gives no embedding of an image")

    def result(pixels: Any) -> Any:
        values = forward(pixel_values=pixels, **settings)[name]
        if name == "logits":
            return probabilities(values, module.config.problem_type)
        return values.flatten(1) if name == "pooler_output" else values

    labels = [label for _, label in sorted(module.config.id2label.items())] if name == "logits" else []
    return Built(module, result, preparation, processor, real_names(labels), name == "last_hidden_state")


def _output_names(class_name: str) -> tuple[str, ...]:
    """Return the outputs that may hold the result of this class, or refuse a head that is not known."""
    for table, output in HEADS:
        if _lists(table, class_name):
            return (output,)
    if class_name.endswith("VisionModelWithProjection"):
        return ("image_embeds",)
    is_bare = _lists(modeling_auto.MODEL_MAPPING_NAMES, class_name) or class_name.endswith("VisionModel")
    if is_bare or class_name == "AutoModel":
        return EMBEDDINGS
    raise ConvtoolError(
        f"it is a {class_name}, whose head convtool does not know; "
        "it runs classifiers, semantic segmenters, depth models and embedding models"
    )


def _lists(table: Mapping[str, str | tuple[str, ...]], class_name: str) -> bool:
    return any(class_name in ((names,) if isinstance(names, str) else names) for names in table.values())


def load(folder: Path, config: dict[str, Any]) -> tuple[Any, tuple[str, ...]]:
    """Return the module, as the class that was saved, and the names of the outputs that may be its result."""
    class_name = (config.get("architectures") or ["AutoModel"])[0]
    output_names = _output_names(class_name)
    module, report = getattr(transformers, class_name).from_pretrained(
        folder,
        use_safetensors=True,
        attn_implementation="eager",
        dtype=torch.float32,
        output_loading_info=True,
        **LOCAL,
    )
    # The library fills missing weights with random numbers, and drops those that the class has no use for.
    if missing := sorted(key for key in report["missing_keys"] if not key.startswith("pooler.")):
        raise ConvtoolError(f"its weights lack {listing(missing, 3)}")
    unused = sorted(key for key in report["unexpected_keys"] if key.endswith(".weight"))
    if unused and output_names == EMBEDDINGS:
        raise ConvtoolError(
            f"it has a head ({listing(unused, 3)}) that `architectures` in its config.json does not name"
        )
    if report["missing_keys"]:
        output_names = tuple(name for name in output_names if name != "pooler_output")
    return module.requires_grad_(False), output_names
