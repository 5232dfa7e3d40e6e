"""A test-only node pack: ComfyUI's own MODEL, CLIP and VAE of each family, a few channels wide, with random weights.

Import it only once ComfyUI is on the path. The text encoders keep their real tokenizers and prompt templates.
"""

from functools import cache, partial

import comfy.model_management
import comfy.model_patcher
import comfy.sd
import comfy.sd1_clip
import comfy.supported_models
import comfy.text_encoders.flux
import comfy.text_encoders.omnigen2
import comfy.text_encoders.qwen_image
import torch
from comfy.ldm.models.autoencoder import AutoencoderKL
from comfy.ldm.wan.vae import WanVAE
from comfy.supported_models_base import ClipTarget

TEXT_WIDTH = 16
FLUX = {"hidden_size": 32, "num_heads": 2, "depth": 1, "depth_single_blocks": 1, "vec_in_dim": None}
CONFIGS = {
    "qwen-image-edit": {
        "image_model": "qwen_image",
        "num_layers": 2,
        "attention_head_dim": 16,
        "num_attention_heads": 2,
        "joint_attention_dim": TEXT_WIDTH,
        "axes_dims_rope": (4, 6, 6),
    },
    "flux2-klein": FLUX
    | {
        "image_model": "flux2",
        "in_channels": 128,
        "out_channels": 128,
        "patch_size": 1,
        "context_in_dim": 3 * TEXT_WIDTH,
        "axes_dim": [4, 4, 4, 4],
        "theta": 2000,
        "mlp_ratio": 3.0,
        "qkv_bias": False,
        "ops_bias": False,
        "guidance_embed": False,
        "global_modulation": True,
        "mlp_silu_act": True,
        "default_ref_method": "index",
        "ref_index_scale": 10.0,
        "txt_ids_dims": [3],
    },
    "omnigen2": {
        "image_model": "omnigen2",
        "hidden_size": 48,
        "num_layers": 2,
        "num_refiner_layers": 1,
        "num_attention_heads": 4,
        "num_kv_heads": 2,
        "multiple_of": 16,
        "axes_dim_rope": (4, 4, 4),
        "text_feat_dim": TEXT_WIDTH,
        "timestep_scale": 1000.0,
    },
    # An editor that PhysEdit knows nothing about.
    "flux-kontext": FLUX
    | {
        "image_model": "flux",
        "in_channels": 16,
        "out_channels": 16,
        "patch_size": 2,
        "context_in_dim": TEXT_WIDTH,
        "axes_dim": [4, 6, 6],
        "theta": 10000,
        "mlp_ratio": 4.0,
        "qkv_bias": True,
        "guidance_embed": True,
        "txt_ids_dims": [],
    },
}
KINDS = {
    "qwen_image": comfy.supported_models.QwenImage,
    "flux2": comfy.supported_models.Flux2,
    "omnigen2": comfy.supported_models.Omnigen2,
    "flux": comfy.supported_models.Flux,
}


def randomised(network, gain=1.0):
    """ComfyUI leaves weights uninitialised. A gain above 1 makes attention sharp enough to show a wrong position."""
    generator = torch.Generator().manual_seed(0)
    for name, parameter in network.named_parameters():
        values = torch.randn(parameter.shape, generator=generator)
        if name.endswith("bias"):
            values *= 0.1
        elif parameter.ndim == 1 or name.endswith("gamma"):
            values = 1 + 0.1 * values
        else:
            values *= gain * parameter[0].numel() ** -0.5
        parameter.data = values.to(parameter.dtype)
    return network


def tiny_model(family, dtype=torch.float32, **changes):
    settings = CONFIGS[family] | changes
    config = KINDS[settings["image_model"]](settings)
    config.set_inference_dtype(dtype, None if dtype == torch.float32 else torch.float32)
    model = config.get_model({})
    randomised(model.diffusion_model)
    return comfy.model_patcher.ModelPatcher(model, comfy.model_management.get_torch_device(), torch.device("cpu"))


class LanguageModel(torch.nn.Module):
    """Each token's output depends on it and on all before it, pictures included."""

    num_layers = 28

    def __init__(self, *_):
        super().__init__()
        self.table = torch.nn.Embedding(997, TEXT_WIDTH)
        self.eye = torch.nn.Linear(12, TEXT_WIDTH)
        randomised(self, gain=4)

    def get_input_embeddings(self):
        return self

    def preprocess_embed(self, embed, device):
        corners = torch.nn.functional.adaptive_avg_pool2d(embed["data"].movedim(-1, 1), 2)
        return self.eye(corners.flatten(1)), None

    def forward(self, tokens, mask=None, *, embeds=None, intermediate_output=None, **_):
        if embeds is None:
            return self.table(tokens % len(self.table.weight))
        hidden = embeds + embeds.cumsum(1).sin()
        return hidden, torch.stack([hidden, hidden.cos(), hidden.sin()], dim=1)


@cache
def tiny_clip(family):
    encoders = comfy.text_encoders
    name, tokenizer, encoder, layer = {
        "qwen-image-edit": ("qwen25_7b", encoders.qwen_image.QwenImageTokenizer, encoders.qwen_image.te(), "last"),
        "flux2-klein": ("qwen3_4b", encoders.flux.KleinTokenizer, encoders.flux.klein_te(), [9, 18, 27]),
        "omnigen2": ("qwen25_3b", encoders.omnigen2.Omnigen2Tokenizer, encoders.omnigen2.te(), "last"),
    }["omnigen2" if family == "flux-kontext" else family]
    inner = partial(
        comfy.sd1_clip.SDClipModel,
        layer=layer,
        textmodel_json_config={},
        special_tokens={"pad": 151643},
        model_class=LanguageModel,
        return_attention_masks=True,
    )
    return comfy.sd.CLIP(ClipTarget(tokenizer, encoder), model_options={f"{name}_class": inner})


@cache
def tiny_vae(family):
    if family == "qwen-image-edit":
        network = WanVAE(dim=4, z_dim=16, temperal_downsample=[False, True, True])
        return comfy.sd.VAE(randomised(network).state_dict(), dtype=torch.float32)
    packed = family == "flux2-klein"
    channels = 32 if packed else 16
    layers = {"ch": 32, "ch_mult": [1, 1, 1, 1], "num_res_blocks": 0, "attn_resolutions": [], "resolution": 256}
    ends = {"in_channels": 3, "out_ch": 3, "double_z": True, "z_channels": channels, "batch_norm_latent": packed}
    settings = {"ddconfig": layers | ends, "embed_dim": channels}
    weights = randomised(AutoencoderKL(**settings), gain=0.7).state_dict()
    vae = comfy.sd.VAE(weights, config={"params": settings}, dtype=torch.float32)
    vae.latent_channels, vae.downscale_ratio, vae.upscale_ratio = (128, 16, 16) if packed else (16, 8, 8)
    return vae


class TinyLoader:
    CATEGORY = "tests"
    FUNCTION = "load"
    RETURN_TYPES = ("MODEL", "CLIP", "VAE")

    @classmethod
    def INPUT_TYPES(cls):
        return {"required": {"family": (list(CONFIGS),)}}

    def load(self, family):
        return tiny_model(family), tiny_clip(family), tiny_vae(family)


NODE_CLASS_MAPPINGS = {"TinyLoader": TinyLoader}
