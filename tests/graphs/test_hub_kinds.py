"""Tiny random models of each kind that the hub holds, against timm and transformers themselves.

A model is converted in this process, which has PyTorch loaded already. The command then runs it.
"""

import json
from pathlib import Path

import numpy as np
import pytest
from conftest import CAT, pixels
from PIL import Image

from convtool.errors import ConvtoolError
from convtool.graphs.opening import read_model

# PyTorch and its kin warn of each other's deprecations.
pytestmark = pytest.mark.filterwarnings("ignore")

ENCODER = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
VIT = ENCODER | {"image_size": 32, "patch_size": 8, "initializer_range": 0.2}
SQUARE = {"height": 32, "width": 32}


@pytest.fixture(autouse=True)
def own_cache(cli, tmp_path_factory, monkeypatch):
    folder = str(tmp_path_factory.mktemp("exports"))
    monkeypatch.setenv("CONVTOOL_CACHE", folder)
    monkeypatch.setitem(cli.environment, "CONVTOOL_CACHE", folder)


@pytest.fixture(autouse=True)
def torch():
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    with torch.no_grad():
        yield torch


@pytest.fixture
def timm():
    return pytest.importorskip("timm")


@pytest.fixture
def transformers():
    return pytest.importorskip("transformers")


@pytest.fixture
def photos():
    """A wide and a tall photo. Their crops cannot be centred exactly, so the rounding of each one shows."""
    cat = pixels(CAT)
    pictures = {"wide.png": Image.fromarray(cat[:, :425]), "tall.png": Image.fromarray(cat[:, 100:313])}
    for name, picture in pictures.items():
        picture.save(name)
    return pictures


def saved(module, processor):
    module.eval().save_pretrained("mine")
    processor.save_pretrained("mine")
    return module


def saved_by_timm(timm, name, preprocessing, **arguments):
    module = timm.create_model(name, pretrained_cfg_overlay=preprocessing, **arguments).eval()
    timm.models._hub.save_for_hf(module, "mine", model_args=arguments, safe_serialization=True)
    return module


def by_processor(processor, **settings):
    return lambda picture: processor(picture, return_tensors="pt", **settings)["pixel_values"]


def by_timm(timm, module, **settings):
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(module) | settings)
    return lambda picture: transform(picture)[None]


def assert_agrees(cli, photos, prepare, library, size=None, layer=None):
    """The command gives the library's result for each photo, up to the rounding of a few pixels."""
    read_model("mine", size)
    options = [
        *(["--resize", f"{size[0]}x{size[1]}"] if size else []),
        *(["--layer", layer] if layer else []),
    ]
    for name, picture in photos.items():
        result, expected = (
            cli.maps("run", name, "--model", "mine", *options),
            library(prepare(picture)).numpy(),
        )
        assert result.shape == expected.shape
        assert np.linalg.norm(result - expected) < 0.005 * np.linalg.norm(expected), name


def refusal(size=None):
    with pytest.raises(ConvtoolError) as caught:
        read_model("mine", size)
    return str(caught.value)


def vit_tokens(module, **settings):
    def library(x):
        tokens = module(x, **settings).last_hidden_state[:, 1:]
        return tokens.mT.reshape(1, -1, x.shape[2] // 8, x.shape[3] // 8)

    return library


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("Levit", {"size": {"shortest_edge": 32}, "crop_size": SQUARE}),
        ("Bit", {"size": {"shortest_edge": 36}, "crop_size": SQUARE}),
        ("DeiT", {"size": {"height": 39, "width": 39}, "crop_size": SQUARE}),
        ("MobileViT", {"size": {"shortest_edge": 36}, "crop_size": SQUARE}),
    ],
)
def test_a_model_is_fed_what_its_processor_makes(cli, transformers, photos, kind, settings):
    processor = getattr(transformers, f"{kind}ImageProcessor")(**settings)
    module = saved(transformers.ViTModel(transformers.ViTConfig(**VIT), add_pooling_layer=False), processor)
    assert_agrees(cli, photos, by_processor(processor), vit_tokens(module))


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("Perceiver", {"size": SQUARE, "crop_size": {"height": 36, "width": 36}}),
        ("Sam", {"size": {"longest_edge": 32}, "pad_size": SQUARE}),
        ("Owlv2", {"size": SQUARE}),
        ("Donut", {"size": SQUARE}),
        ("DepthPro", {"size": {"height": 700, "width": 700}}),  # It differs only on pictures that it shrinks.
        ("Siglip2", {}),
    ],
)
@pytest.mark.parametrize("size", [None, (64, 64)])
def test_a_processor_that_convtool_cannot_equal_is_refused_by_name(transformers, kind, settings, size):
    processor = getattr(transformers, f"{kind}ImageProcessor")(**settings)
    saved(transformers.ViTModel(transformers.ViTConfig(**VIT)), processor)
    assert f"{kind}ImageProcessor" in refusal(size)


def test_resize_sets_the_processor_to_that_size(cli, transformers, photos):
    """ConvNeXt's processor crops below 384 pixels, and stretches from there on."""
    processor = transformers.ConvNextImageProcessor(size={"shortest_edge": 32})
    config = transformers.ConvNextConfig(num_stages=1, hidden_sizes=[8], depths=[1])
    module = saved(transformers.ConvNextModel(config), processor)
    prepare = by_processor(processor, size={"shortest_edge": 384})
    assert_agrees(cli, photos, prepare, lambda x: module(x).last_hidden_state, (384, 384), "encoder")


def test_resize_interpolates_the_positions_of_tokens(cli, transformers, photos):
    processor = transformers.ViTImageProcessor(size=SQUARE)
    module = saved(transformers.ViTModel(transformers.ViTConfig(**VIT), add_pooling_layer=False), processor)
    prepare = by_processor(processor, size={"height": 40, "width": 64})
    assert_agrees(cli, photos, prepare, vit_tokens(module, interpolate_pos_encoding=True), (40, 64))


@pytest.mark.parametrize(("crop_mode", "size"), [("center", (48, 80)), ("squash", None)])
def test_timms_crops_are_equalled(cli, timm, photos, crop_mode, size):
    preprocessing = {"crop_mode": crop_mode, "crop_pct": 0.9, "input_size": (3, 64, 64)}
    module = saved_by_timm(timm, "test_resnet", preprocessing)
    prepare = by_timm(timm, module, input_size=(3, *(size or (64, 64))))
    assert_agrees(cli, photos, prepare, module.conv1, size, "conv1")


def test_timms_border_is_refused_in_one_line(cli, timm):
    saved_by_timm(timm, "test_resnet", {"crop_mode": "border"})
    assert "crop_mode=border" in cli.error("run", CAT, "--model", "mine")


@pytest.mark.parametrize("channels", [1, 5])
def test_a_timm_model_may_take_other_than_three_channels(timm, torch, channels):
    preprocessing = {"input_size": (channels, 32, 32), "mean": (0.4,) * channels, "std": (0.2,) * channels}
    module = saved_by_timm(timm, "test_resnet", preprocessing, in_chans=channels, num_classes=1)
    model, x = read_model("mine"), torch.randn(1, channels, 32, 32)
    np.testing.assert_allclose(model.run(x.numpy(), [model.final_name()])[0], module(x).sigmoid(), atol=1e-5)


def test_a_timm_model_without_pooling_gives_its_tokens_as_maps(cli, timm, photos):
    module = saved_by_timm(timm, "test_vit", {}, depth=1, num_classes=0, global_pool="")
    assert_agrees(cli, photos, by_timm(timm, module), lambda x: module(x)[:, 1:].mT.reshape(1, -1, 10, 10))


def test_a_head_that_is_not_known_is_refused_by_name(transformers):
    module = transformers.YolosForObjectDetection(transformers.YolosConfig(**ENCODER, image_size=[32, 32]))
    saved(module, transformers.YolosImageProcessor(size=SQUARE))
    assert "YolosForObjectDetection" in refusal()
    config = json.loads(Path("mine/config.json").read_text())
    del config["architectures"]
    Path("mine/config.json").write_text(json.dumps(config))
    assert "it has a head (bbox_predictor" in refusal()


def test_detr_is_refused_by_name(transformers):
    backbone = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8], depths=[1], out_indices=[1])
    sizes = {"encoder_layers": 1, "decoder_layers": 1, "encoder_ffn_dim": 8, "decoder_ffn_dim": 8}
    config = transformers.DetrConfig(backbone_config=backbone, d_model=16, **sizes)
    saved(transformers.DetrForObjectDetection(config), transformers.DetrImageProcessor())
    assert "DetrForObjectDetection" in refusal((64, 64))


@pytest.mark.parametrize("has_text", [False, True])
def test_clip_keeps_its_projection(cli, transformers, photos, has_text):
    processor = transformers.CLIPImageProcessor(size={"shortest_edge": 32}, crop_size=SQUARE)
    if has_text:
        text = ENCODER | {"vocab_size": 8}
        module = transformers.CLIPModel(transformers.CLIPConfig(text_config=text, vision_config=VIT))
    else:
        module = transformers.CLIPVisionModelWithProjection(transformers.CLIPVisionConfig(**VIT))
    saved(module, processor)

    def library(x):
        return module.get_image_features(x).pooler_output if has_text else module(x).image_embeds

    assert_agrees(cli, photos, by_processor(processor), library)


@pytest.mark.parametrize("has_head", [True, False])
def test_a_timm_model_that_transformers_saved_keeps_its_head(cli, timm, transformers, photos, has_head):
    config = transformers.TimmWrapperConfig(
        architecture="test_vit",
        model_args={"depth": 1},
        id2label=dict(enumerate(["cat", "indoors", "asleep"])),
        problem_type="multi_label_classification",
        pretrained_cfg=timm.get_pretrained_cfg("test_vit").to_dict(),
    )
    kind = transformers.TimmWrapperForImageClassification if has_head else transformers.TimmWrapperModel
    module = kind(config).eval()
    module.save_pretrained("mine")

    def library(x):
        return module(x).logits.sigmoid() if has_head else module(x).pooler_output

    assert_agrees(cli, photos, by_processor(transformers.AutoImageProcessor.from_pretrained("mine")), library)
    assert read_model("mine", None if has_head else (64, 96)).labels == (
        ["cat", "indoors", "asleep"] if has_head else []
    )


def depth_anything(transformers):
    backbone = transformers.Dinov2Config(
        **ENCODER | {"num_hidden_layers": 2},
        image_size=64,
        patch_size=16,
        out_indices=[1, 2],
        reshape_hidden_states=False,
    )
    config = transformers.DepthAnythingConfig(
        backbone_config=backbone,
        patch_size=16,
        reassemble_hidden_size=16,
        reassemble_factors=[2, 1],
        neck_hidden_sizes=[8, 8],
        fusion_hidden_size=8,
        head_hidden_size=8,
    )
    processor = transformers.DPTImageProcessor(
        size={"height": 256, "width": 256}, keep_aspect_ratio=True, ensure_multiple_of=16
    )
    module = saved(transformers.DepthAnythingForDepthEstimation(config), processor)
    return module, by_processor(processor, keep_aspect_ratio=False)


def glpn(transformers):
    stages = {"depths": [1, 1], "sr_ratios": [8, 4], "patch_sizes": [7, 3], "strides": [4, 2]}
    widths = {"hidden_sizes": [8, 8], "num_attention_heads": [1, 1], "mlp_ratios": [1, 1]}
    config = transformers.GLPNConfig(
        num_encoder_blocks=2, decoder_hidden_size=8, initializer_range=0.1, **stages, **widths
    )
    processor = transformers.GLPNImageProcessor()
    module = saved(transformers.GLPNForDepthEstimation(config), processor)
    return module, lambda picture: by_processor(processor)(picture.resize((256, 256), Image.BILINEAR))


@pytest.mark.parametrize("make", [depth_anything, glpn])
def test_a_depth_model_needs_a_size_and_gives_one_map(cli, transformers, photos, make):
    module, prepare = make(transformers)
    assert "ImageProcessor gives each picture a size of its own" in refusal() and "--resize" in refusal()
    assert_agrees(cli, photos, prepare, lambda x: module(x).predicted_depth[:, None], (256, 256))


def test_hieras_maps_are_in_the_order_of_the_picture(cli, timm, torch, photos):
    module = saved_by_timm(timm, "hiera_tiny_224", {}, embed_dim=8, stages=(1, 1, 1, 1), num_classes=3)
    prepare = by_timm(timm, module)
    for block in (0, 1):
        assert_agrees(
            cli,
            photos,
            prepare,
            lambda x, block=block: module.forward_intermediates(x, indices=[block], norm=False)[1][0],
            layer=f"blocks.{block}",
        )

    # Changes to a layer are maps too, and must reach the tokens that lie at those places.
    model, x = read_model("mine"), prepare(photos["wide.png"])
    change = np.zeros((1, 8, 56, 56), np.float32)
    change[0, 3, 8:16, 40:48] = 5
    ((result,),) = model.run_changed(x[0].numpy(), "blocks.0", change, ["blocks.1"], add=True)
    as_tokens = module.unroll(torch.tensor(change).flatten(2).mT)
    module.blocks[0].register_forward_hook(lambda _, inputs, tokens: tokens + as_tokens)
    seen = module.forward_intermediates(x, indices=[1], norm=False)[1][0]
    np.testing.assert_allclose(result, seen[0], atol=1e-4)


def test_swins_maps_at_384_are_upright_even_in_shifted_windows(cli, timm, torch, photos):
    """At this size the first maps are 96x96x96, so their shape cannot tell which axis holds the channels."""
    arguments = {"depths": (2,), "num_heads": (1,), "mlp_ratio": 1, "num_classes": 3}
    module = saved_by_timm(
        timm, "swin_tiny_patch4_window7_224", {}, img_size=384, window_size=12, **arguments
    )
    prepare = by_timm(timm, module, input_size=(3, 384, 384))
    first, shifted = module.layers[0].blocks

    def block(x):
        return first(module.patch_embed(x))

    def projection(x):
        """It works on each token alone, so it gives the same values outside the windows as inside."""
        return shifted.attn.qkv(shifted.norm1(block(x)))

    for layer, library in [("layers.0.blocks.0", block), ("layers.0.blocks.1.attn.qkv", projection)]:
        assert_agrees(cli, photos, prepare, lambda x, f=library: f(x).permute(0, 3, 1, 2), (384, 384), layer)


def test_a_model_whose_graph_gives_other_results_is_refused(transformers):
    """A masked autoencoder drops patches at random, so no two runs agree."""
    saved(
        transformers.ViTMAEModel(transformers.ViTMAEConfig(**VIT)),
        transformers.ViTImageProcessor(size=SQUARE),
    )
    assert "other results than in PyTorch" in refusal()
