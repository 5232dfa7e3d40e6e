"""Each family at its real size, against what its makers publish."""

from importlib import import_module
from types import SimpleNamespace

import pytest
import torch
from diffusers import Flux2Transformer2DModel, QwenImage21Transformer2DModel, QwenImageTransformer2DModel
from support.pipelines import OMNIGEN2_SETTINGS

from physedit.backbones.flux2_klein import Flux2Klein
from physedit.backbones.omnigen2 import OmniGen2
from physedit.backbones.omnigen2.transformer import OmniGen2Transformer2DModel
from physedit.backbones.qwen_image_21 import QwenImage21
from physedit.backbones.qwen_image_edit import QwenImageEditPlus
from physedit.editor import Context
from physedit.positions import Rope

# From each model's transformer/config.json.
QWEN = {"attention_head_dim": 128, "axes_dims_rope": [16, 56, 56], "in_channels": 64}
QWEN_21 = QWEN | {"num_layers": 32, "num_attention_heads": 32, "context_in_dim": 4096, "out_channels": 64}
QWEN_EDIT = QWEN | {"num_layers": 60, "num_attention_heads": 24, "joint_attention_dim": 3584, "zero_cond_t": True}
KLEIN = {"in_channels": 128, "axes_dims_rope": [32] * 4, "rope_theta": 2000, "guidance_embeds": False}
KLEIN_4B = KLEIN | {"num_layers": 5, "num_single_layers": 20, "num_attention_heads": 24, "joint_attention_dim": 7680}
KLEIN_9B = KLEIN | {"num_layers": 8, "num_single_layers": 24, "num_attention_heads": 32, "joint_attention_dim": 12288}
OMNIGEN2 = {
    "axes_dim_rope": [40, 40, 40],
    "axes_lens": [1024, 1664, 1664],
    "ffn_dim_multiplier": None,
    "hidden_size": 2520,
    "in_channels": 16,
    "multiple_of": 256,
    "norm_eps": 1e-05,
    "num_attention_heads": 21,
    "num_kv_heads": 7,
    "num_layers": 32,
    "num_refiner_layers": 2,
    "out_channels": None,
    "patch_size": 2,
    "text_feat_dim": 2048,
    "timestep_scale": 1000.0,
}


def on_meta(kind, config):
    with torch.device("meta"):
        return kind.from_config(config)


def shapes(network):
    return {name: tensor.shape for name, tensor in network.state_dict().items()}


@pytest.mark.parametrize(
    ("backbone", "kind", "config", "tensors", "weights", "layers", "rope"),
    [
        (QwenImage21, QwenImage21Transformer2DModel, QWEN_21, 297, 7_115_124_736, 32, Rope((16, 56, 56), 1e4)),
        (QwenImageEditPlus, QwenImageTransformer2DModel, QWEN_EDIT, 1933, 20_430_401_088, 60, Rope((16, 56, 56), 1e4)),
        (Flux2Klein, Flux2Transformer2DModel, KLEIN_4B, 169, 3_875_544_576, 25, Rope((32,) * 4, 2000)),
        (Flux2Klein, Flux2Transformer2DModel, KLEIN_9B, 233, 9_078_581_248, 32, Rope((32,) * 4, 2000)),
        (OmniGen2, OmniGen2Transformer2DModel, OMNIGEN2, 582, 3_967_161_400, 32, Rope((40,) * 3, 1e4)),
    ],
    ids=["qwen-image-2.1", "qwen-image-edit", "klein 4B", "klein 9B", "omnigen2"],
)
def test_the_real_size_has_the_checkpoints_tensors(backbone, kind, config, tensors, weights, layers, rope):
    network = on_meta(kind, config)
    settings = SimpleNamespace(sample_sigmas=None, is_distilled=False)
    editor = backbone("real", SimpleNamespace(transformer=network, config=settings))
    found = shapes(network).values()
    assert (len(found), sum(shape.numel() for shape in found)) == (tensors, weights)
    assert (len(editor.attention_layers()), editor.rope) == (layers, rope)


def comfyui_omnigen2(**settings):
    """ComfyUI's port, which loads the published checkpoint with no key renamed."""
    kind = import_module("comfy.ldm.omnigen.omnigen2").OmniGen2Transformer2DModel
    return kind(**settings, operations=import_module("comfy.ops").disable_weight_init)


@pytest.mark.usefixtures("comfyui")
def test_omnigen2_has_the_published_names_and_shapes():
    assert shapes(on_meta(OmniGen2Transformer2DModel, OMNIGEN2)) == shapes(comfyui_omnigen2(**OMNIGEN2, device="meta"))


@pytest.mark.usefixtures("comfyui")
@pytest.mark.parametrize("references", [0, 1])
@torch.no_grad()
def test_omnigen2_equals_comfyuis_port(load, references):
    """With more references they part: ComfyUI refines them together, and the makers' code one by one, as we do."""
    editor, theirs = load("omnigen2"), comfyui_omnigen2(**OMNIGEN2_SETTINGS)
    torch.manual_seed(0)
    for weight in editor.network.parameters():
        weight += 0.1 * torch.randn_like(weight) * (weight.ndim == 1)
    theirs.load_state_dict(editor.network.state_dict())
    latents, text, times = torch.randn(2, 4, 6, 10), torch.randn(2, 7, 16), torch.tensor([0.25, 0.875])
    shown = [torch.randn(2, 4, 8, 4)] * references
    ours = editor.predict(latents, times, Context({"text": text}, tuple(shown)))
    torch.testing.assert_close(ours, theirs(latents, times, text, 7, shown or None), atol=1e-5, rtol=0)


def test_omnigen2_steps_as_its_own_scheduler_does(load):
    towards_picture = torch.linspace(0, 1, 6)
    at_one_megapixel = towards_picture / (3.2 - 2.2 * towards_picture)
    torch.testing.assert_close(load("omnigen2").schedule(5, (1, 16, 128, 128)), 1 - at_one_megapixel)
