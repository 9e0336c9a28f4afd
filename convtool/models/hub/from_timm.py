"""Build a timm model from its folder."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import timm
import timm.data

from convtool.models.hub.built import Built
from convtool.models.preparation import Preparation
from convtool.terms import Pair

FITS = {"center": "crop", "squash": "squash", "border": "pad"}


def build(folder: Path, config: dict[str, Any], size: Pair | None) -> Built:
    is_fixed = config.get("pretrained_cfg", config).get("fixed_input_size")
    resized: dict[str, Any] = {"img_size": size} if size and is_fixed else {}
    module = timm.create_model(f"local-dir:{folder}", pretrained=True, exportable=True, **resized)
    data = timm.data.resolve_model_data_config(module)
    channels, height, width = data["input_size"]
    preparation = Preparation(
        channels,
        size or (height, width),
        normalize=(tuple(data["mean"]), tuple(data["std"])),
        fit=FITS[data["crop_mode"]],
        resample=data["interpolation"] if data["interpolation"] in ("bilinear", "nearest") else "bicubic",
        crop_share=min(data["crop_pct"], 1),
    )
    if not module.num_classes:
        return Built(module, module, preparation)
    return Built(module, lambda pixels: module(pixels).softmax(1), preparation, _labels(module))


def _labels(module: Any) -> Sequence[str]:
    names, descriptions = map(module.pretrained_cfg.get, ("label_names", "label_descriptions"))
    if names:
        names = list(names.values()) if isinstance(names, dict) else names
        return [str((descriptions or {}).get(name, name)) for name in names]
    if subset := timm.data.infer_imagenet_subset(module):
        return list(map(timm.data.ImageNetInfo(subset).index_to_description, range(module.num_classes)))
    return ()
