"""Build a timm model from its folder, whether timm or transformers saved it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import timm
import timm.data
import timm.layers
import torch

from convtool.errors import ConvtoolError
from convtool.graphs.hub.built import Built, probabilities, real_names
from convtool.graphs.hub.matching import Processor, as_pillow, best_match
from convtool.graphs.preparation import Preparation
from convtool.terms import Pair

FITS = {"squash": "squash", "border": "pad"}  # timm treats any other `crop_mode` as a centre crop


def build(folder: Path, config: dict[str, Any], size: Pair | None) -> Built:
    # A model with a fixed size, such as a vision transformer, has to be rebuilt for another one.
    new_size = size if config.get("pretrained_cfg", config).get("fixed_input_size") else None
    if config.get("model_type") == "timm_wrapper":
        module = _unwrapped(folder, config, new_size)
    else:
        resized = {"img_size": new_size} if new_size else {}
        module = timm.create_model(f"local-dir:{folder}", pretrained=True, exportable=True, **resized)
    data = timm.data.resolve_model_data_config(module)
    channels, *own_size = data["input_size"]
    height, width = size or own_size
    processor = _processor(data | {"input_size": (channels, height, width)})
    suggestion = Preparation(
        channels,
        (height, width),
        normalize=(tuple(data["mean"]), tuple(data["std"])),
        fit=FITS.get(data["crop_mode"], "crop"),
        resample=data["interpolation"] if data["interpolation"] in ("bilinear", "nearest") else "bicubic",
        crop_share=min(data["crop_pct"], 1),
        round_cover=height != width,
    )
    preparation = best_match(processor, [suggestion], channels)
    if not module.num_classes:
        return Built(module, module, preparation, processor, gives_hidden_state=True)

    def result(pixels: Any) -> Any:
        return probabilities(module(pixels), config.get("problem_type"))

    return Built(module, result, preparation, processor, real_names(_labels(module)))


def _unwrapped(folder: Path, config: dict[str, Any], new_size: Pair | None) -> Any:
    """Return the timm model inside one that transformers saved. timm cannot read its weights' names."""
    from convtool.graphs.hub.from_transformers import load  # slow to import

    if "pretrained_cfg" not in config:
        raise ConvtoolError("its config.json has no `pretrained_cfg`, which says how to prepare a picture")
    with timm.layers.set_exportable(True):
        wrapper, _ = load(folder, config)
    module = wrapper.timm_model
    labels = [label for _, label in sorted(wrapper.config.id2label.items())] if module.num_classes else []
    module.pretrained_cfg = config["pretrained_cfg"] | {"label_names": labels}
    if new_size:
        module.set_input_size(img_size=new_size)
    return module


def _processor(data: dict[str, Any]) -> Processor:
    transform = timm.data.create_transform(**data)

    def prepare(picture: np.ndarray) -> np.ndarray:
        if picture.shape[2] in (1, 3):
            return np.asarray(transform(as_pillow(picture)))
        # Pillow cannot hold the bands of a satellite image, so timm takes those as a tensor.
        return np.asarray(transform(torch.tensor(picture).permute(2, 0, 1) / 255))

    settings = ", ".join(f"{key}={data[key]}" for key in ("crop_mode", "crop_pct", "interpolation"))
    return Processor(f"its timm transform ({settings})", prepare)


def _labels(module: Any) -> Sequence[str]:
    names, descriptions = map(module.pretrained_cfg.get, ("label_names", "label_descriptions"))
    if names:
        names = list(names.values()) if isinstance(names, dict) else names
        return [str((descriptions or {}).get(name, name)) for name in names]
    if subset := timm.data.infer_imagenet_subset(module):
        return list(map(timm.data.ImageNetInfo(subset).index_to_description, range(module.num_classes)))
    return ()
