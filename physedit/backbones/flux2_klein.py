"""FLUX.2 klein, 4B and 9B, base and distilled."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from diffusers.pipelines.flux2.pipeline_flux2_klein import compute_empirical_mu
from einops import rearrange
from torch import Tensor

from ..editor import Context
from ..families import FLUX2_KLEIN
from ..pictures import Picture, size_of
from ..positions import Rope
from .backbone import Embedding
from .pipeline import PipelineBackbone, text_or_blank

REFERENCE_STRIDE = 10


class Flux2Klein(PipelineBackbone):
    """A latent's cell is a token: 2 × 2 of the VAE's own cells."""

    family = FLUX2_KLEIN

    def __init__(self, name: str, pipeline: Any) -> None:
        super().__init__(name, pipeline)
        self.rope = Rope(tuple(self.network.config.axes_dims_rope), self.network.config.rope_theta)
        if pipeline.config.is_distilled:
            self.defaults = replace(self.defaults, steps=4, cfg=1)

    def attention_layers(self) -> Sequence[Any]:
        return [block.attn for block in (*self.network.transformer_blocks, *self.network.single_transformer_blocks)]

    def log_shift(self, tokens: int, steps: int) -> float:
        return float(compute_empirical_mu(tokens, steps))

    def encode(self, pictures: Tensor) -> Tensor:
        latents: Tensor = self.pipeline._encode_vae_image(self.to_vae(pictures), None)
        return latents.to(self.device, torch.float32)

    def decode(self, latents: Tensor) -> Tensor:
        vae = self.pipeline.vae
        mean, variance = (each.to(latents)[:, None, None] for each in (vae.bn.running_mean, vae.bn.running_var))
        cells = self.pipeline._unpatchify_latents(latents * (variance + vae.config.batch_norm_eps).sqrt() + mean)
        return self.from_vae(vae.decode(cells.to(vae.device, vae.dtype)).sample)

    def embed(self, text: str, pictures: Sequence[Picture]) -> Embedding:
        return {"text": self.pipeline.encode_prompt(text, device=self.encoder_device)[0]}

    def forward(self, latents: Tensor, times: Tensor, context: Context) -> Tensor:
        frames = [latents, *context.references]
        text = text_or_blank(context, latents, self.network.config.joint_attention_dim)
        frame_ids = [_ids(REFERENCE_STRIDE * index, *size_of(frame), 1) for index, frame in enumerate(frames)]
        output: Tensor = self.network(
            hidden_states=torch.cat([rearrange(frame, "b c h w -> b (h w) c") for frame in frames], dim=1),
            encoder_hidden_states=text,
            timestep=times,
            img_ids=torch.cat(frame_ids).to(latents.device),
            txt_ids=_ids(0, 1, 1, text.shape[1]).to(latents.device),
        ).sample
        return rearrange(output[:, : len(frame_ids[0])], "b (h w) c -> b c h w", h=latents.shape[-2])


def _ids(frame: int, rows: int, columns: int, words: int) -> Tensor:
    return torch.cartesian_prod(torch.tensor([frame]), *map(torch.arange, (rows, columns, words)))
