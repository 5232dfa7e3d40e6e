"""A tiny Wan2.2 pipeline."""

import torch
from diffusers import AutoencoderKLWan, UniPCMultistepScheduler, WanImageToVideoPipeline, WanTransformer3DModel
from support.pipelines import byte_tokenizer
from transformers import UMT5Config, UMT5EncoderModel


def tiny_wan(five_b=False):
    """A random pipeline with the layout of A14B (two experts) or of TI2V-5B (a 16x VAE and per-token times)."""

    def transformer():
        channels = {"in_channels": 4 if five_b else 12, "out_channels": 4}
        sizes = {"attention_head_dim": 12, "text_dim": 16, "freq_dim": 16, "ffn_dim": 16}
        return WanTransformer3DModel(num_attention_heads=2, num_layers=1, **channels, **sizes)

    patched = {"patch_size": 2, "in_channels": 12, "out_channels": 12, "is_residual": True, "scale_factor_spatial": 16}
    tokenizer = byte_tokenizer()
    text = UMT5Config(vocab_size=len(tokenizer), d_model=16, d_kv=8, d_ff=16, num_layers=1, num_heads=2)
    torch.manual_seed(0)
    return WanImageToVideoPipeline(
        tokenizer=tokenizer,
        text_encoder=UMT5EncoderModel(text).eval(),
        vae=AutoencoderKLWan(
            base_dim=4,
            z_dim=4,
            dim_mult=[1, 1, 1, 1],
            num_res_blocks=1,
            latents_mean=[0] * 4,
            latents_std=[1] * 4,
            **(patched if five_b else {}),
        ),
        scheduler=UniPCMultistepScheduler(prediction_type="flow_prediction", use_flow_sigmas=True, flow_shift=3.0),
        transformer=transformer(),
        transformer_2=None if five_b else transformer(),
        boundary_ratio=None if five_b else 0.9,
        expand_timesteps=five_b,
    )
