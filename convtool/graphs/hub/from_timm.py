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
from convtool.graphs.hub.built import BuiltModel, probabilities, real_names
from convtool.graphs.hub.matching import Processor, as_pillow, best_match
from convtool.graphs.preparation import Preparation
from convtool.terms import Pair

FITS = {"squash": "squash", "border": "pad"}  # timm treats any other `crop_mode` as a centre crop


def build(folder: Path, config: dict[str, Any], size: Pair | None) -> BuiltModel:
    """Build the model for pictures of this size, or of its own. `config` is its config.json."""
    module = _load_module(folder, config, size)
    data_config = timm.data.resolve_model_data_config(module)
    channels, *default_size = data_config["input_size"]
    height, width = size or default_size
    data_config = data_config | {"input_size": (channels, height, width)}
    processor = _processor(data_config)
    preparation = best_match(processor, [_suggestion(data_config)], channels)
    if not module.num_classes:
        return BuiltModel(module, module, preparation, processor, gives_hidden_state=True)

    def predict(pixels: Any) -> Any:
        return probabilities(module(pixels), config.get("problem_type"))

    return BuiltModel(module, predict, preparation, processor, real_names(_labels(module)))


def _load_module(folder: Path, config: dict[str, Any], size: Pair | None) -> Any:
    # A model with a fixed size, such as a vision transformer, has to be rebuilt for another one.
    has_fixed_size = config.get("pretrained_cfg", config).get("fixed_input_size")
    new_size = size if has_fixed_size else None
    if config.get("model_type") == "timm_wrapper":
        return _load_wrapped_module(folder, config, new_size)
    options = {"img_size": new_size} if new_size else {}
    return timm.create_model(f"local-dir:{folder}", pretrained=True, exportable=True, **options)


def _load_wrapped_module(folder: Path, config: dict[str, Any], new_size: Pair | None) -> Any:
    """Return the timm model inside one that transformers saved. timm cannot read its weights' names."""
    from convtool.graphs.hub.from_transformers import class_names, load_module  # slow to import

    if "pretrained_cfg" not in config:
        raise ConvtoolError("its config.json has no `pretrained_cfg`, which says how to prepare a picture")
    with timm.layers.set_exportable(True):
        wrapper, _ = load_module(folder, config)
    module = wrapper.timm_model
    labels = class_names(wrapper) if module.num_classes else []
    module.pretrained_cfg = config["pretrained_cfg"] | {"label_names": labels}
    if new_size:
        module.set_input_size(img_size=new_size)
    return module


def _suggestion(data_config: dict[str, Any]) -> Preparation:
    """Return the preparation that timm's settings seem to describe."""
    channels, height, width = data_config["input_size"]
    interpolation = data_config["interpolation"]
    return Preparation(
        channels,
        (height, width),
        normalize=(tuple(data_config["mean"]), tuple(data_config["std"])),
        fit=FITS.get(data_config["crop_mode"], "crop"),
        resample=interpolation if interpolation in ("bilinear", "nearest") else "bicubic",
        crop_share=min(data_config["crop_pct"], 1),
        round_cover=height != width,
    )


def _processor(data_config: dict[str, Any]) -> Processor:
    transform = timm.data.create_transform(**data_config)

    def prepare(picture: np.ndarray) -> np.ndarray:
        if picture.shape[2] in (1, 3):
            return np.asarray(transform(as_pillow(picture)))
        # Pillow cannot hold the bands of a satellite image, so timm takes those as a tensor.
        return np.asarray(transform(torch.tensor(picture).permute(2, 0, 1) / 255))

    settings = ", ".join(f"{key}={data_config[key]}" for key in ("crop_mode", "crop_pct", "interpolation"))
    return Processor(f"its timm transform ({settings})", prepare)


def _labels(module: Any) -> Sequence[str]:
    """Return the model's own class names, or else ImageNet's if it was trained on that."""
    if names := module.pretrained_cfg.get("label_names"):
        if isinstance(names, dict):
            names = list(names.values())
        descriptions = module.pretrained_cfg.get("label_descriptions") or {}
        return [str(descriptions.get(name, name)) for name in names]
    if subset := timm.data.infer_imagenet_subset(module):
        imagenet = timm.data.ImageNetInfo(subset)
        return [imagenet.index_to_description(index) for index in range(module.num_classes)]
    return ()
