"""Build a transformers image model from its folder, with only the library's own code."""

import inspect
from pathlib import Path
from typing import Any

import numpy as np
import transformers
from PIL import Image

from convtool.errors import ConvtoolError, listing
from convtool.models.hub.built import Built
from convtool.models.preparation import Preparation
from convtool.terms import Pair

LOCAL: dict[str, Any] = {"local_files_only": True, "trust_remote_code": False}
TASKS = ("ForImageClassification", "ForSemanticSegmentation", "ForDepthEstimation")
RESULTS = ("logits", "predicted_depth", "pooler_output", "last_hidden_state")
RESAMPLING = {Image.Resampling.NEAREST: "nearest", Image.Resampling.BILINEAR: "bilinear"}
CONVNEXT_STRETCHES_FROM = 384


def build(folder: Path, config: dict[str, Any], size: Pair | None) -> Built:
    if config.get("model_type") not in transformers.CONFIG_MAPPING:
        raise ConvtoolError(
            "it needs code of its own, which convtool never runs"
            if "auto_map" in config
            else f"neither timm nor transformers knows its type, {config.get('model_type')}"
        )
    if not any(folder.glob("*processor_config.json")):
        raise ConvtoolError("it has no preprocessor_config.json, which an image model needs")
    task = next((task for task in TASKS if task in str(config.get("architectures"))), "")
    module, report = getattr(transformers, f"AutoModel{task}").from_pretrained(
        folder, use_safetensors=True, attn_implementation="eager", output_loading_info=True, **LOCAL
    )
    # The library fills in what is missing with random numbers.
    if missing := sorted(key for key in report["missing_keys"] if not key.startswith("pooler.")):
        raise ConvtoolError(f"its weights lack {listing(missing, 3)}")
    results = [name for name in RESULTS if name != "pooler_output" or not report["missing_keys"]]
    preparation = _preparation(transformers.AutoImageProcessor.from_pretrained(folder, **LOCAL))
    # A model of images and text gives the image's embedding.
    forward = getattr(module, "get_image_features", module)
    parameters = inspect.signature(getattr(module, "get_image_features", module.forward)).parameters
    if "pixel_values" not in parameters:
        raise ConvtoolError(f"it is a {type(module).__name__}, which takes no image")
    resized = size not in (None, preparation.size) and "interpolate_pos_encoding" in parameters

    def result(pixels: Any) -> Any:
        outputs = forward(pixel_values=pixels, **{"interpolate_pos_encoding": True} if resized else {})
        name = next(name for name in results if name in outputs)
        values = outputs[name].flatten(1) if name == "pooler_output" else outputs[name]
        if name != "logits" or module.config.problem_type == "regression":
            return values
        is_each_alone = module.config.problem_type == "multi_label_classification" or values.shape[1] == 1
        return values.sigmoid() if is_each_alone else values.softmax(1)

    labels = [name for _, name in sorted(module.config.id2label.items())]
    named = task in TASKS[:2] and labels[0] != "LABEL_0"
    return Built(module, result, preparation._replace(size=size or preparation.size), labels * named)


def _preparation(processor: Any) -> Preparation:
    """Processors scale and order colours by rules of their own, so those are read off three flat pictures."""
    mode = "L" if np.size(getattr(processor, "image_mean", None) or [0] * 3) == 1 else "RGB"
    pictures = [Image.new(mode, (256, 256), colour) for colour in ("black", "white", "red")]
    pixels = processor(pictures, return_tensors="pt")["pixel_values"].double().numpy()
    channels, height, width = pixels.shape[1:]
    black, white, red = pixels[..., height // 2, width // 2]
    deviation = 1 / (white - black)
    means, deviations = (
        tuple(float(f"{x + 0:.6g}") for x in each) for each in (-black * deviation, deviation)
    )
    asked = dict(processor.size or {})
    side, share = asked.get("shortest_edge"), getattr(processor, "crop_pct", None)
    if share and side and side >= CONVNEXT_STRETCHES_FROM and "ConvNext" in type(processor).__name__:
        side, share = None, 1
    elif not share:
        is_cropped = getattr(processor, "do_center_crop", False)
        share = height / (side or asked.get("height") or height) if is_cropped else 1
    return Preparation(
        channels,
        (height, width),
        normalize=(means, deviations),
        bgr=bool(np.argmax((red - black) * deviation) == 2),
        fit="crop" if side else "squash" if share < 1 else "stretch",
        resample=RESAMPLING.get(processor.resample, "bicubic"),
        crop_share=min(share, 1),
    )
