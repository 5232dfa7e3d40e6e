"""Qwen-Image 2.1, whose stock weights are block-causal already."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from einops import rearrange
from torch import Tensor
from torch.nn.functional import pad

from ..editor import Context
from ..families import QWEN_IMAGE_21
from ..pictures import Picture, to_pil
from ..positions import Rope
from .backbone import Embedding
from .pipeline import QwenPipelineBackbone

TOKENS_PER_SLOT = 4


def run_transformer(transformer: Any, frames: Sequence[Tensor], times: Tensor, prompt: Embedding | None) -> Tensor:
    """Predict for the last of `frames`. Those that have no slots in the prompt get empty ones after it."""
    target = frames[-1]
    if prompt is None:
        text = target.new_zeros(len(target), 0, transformer.config.context_in_dim)
        prompt = {"text": text, "slots": text[..., 0].bool()}
    tokens = torch.cat([rearrange(frame, "b c h w -> b (h w) c") for frame in frames], dim=1)
    target_tokens = target.shape[-2] * target.shape[-1]
    missing = (tokens.shape[1] - target_tokens) // TOKENS_PER_SLOT - int(prompt["slots"][0].sum())
    output: Tensor = transformer(
        hidden_states=tokens,
        encoder_hidden_states=pad(prompt["text"], (0, 0, 0, missing)),
        timestep=times,
        img_shapes=[[(1, *frame.shape[-2:]) for frame in frames]],
        img_mask=pad(prompt["slots"], (0, missing + target_tokens // TOKENS_PER_SLOT), value=True),
    ).sample
    return rearrange(output[:, -target_tokens:], "b (h w) c -> b c h w", h=target.shape[-2])


class QwenImage21(QwenPipelineBackbone):
    family = QWEN_IMAGE_21
    history = "prefix"

    def __init__(self, name: str, pipeline: Any) -> None:
        super().__init__(name, pipeline)
        self.rope = Rope(tuple(self.network.pos_embed.axes_dim), self.network.pos_embed.theta)
        # A distilled checkpoint brings its own times.
        self._own_times = pipeline.config.sample_sigmas
        if self._own_times:
            self.defaults = replace(self.defaults, steps=len(self._own_times))

    def attention_layers(self) -> Sequence[Any]:
        return [block.attn for block in self.network.transformer_blocks]

    def unshifted_times(self, steps: int) -> Any:
        return self._own_times if self._own_times and len(self._own_times) == steps else super().unshifted_times(steps)

    def to_vae(self, pictures: Tensor) -> Tensor:
        opaque = pad(pictures, (0, 0, 0, 0, 0, 1), value=1)
        return super().to_vae(opaque)

    def embed(self, text: str, pictures: Sequence[Picture]) -> Embedding:
        images = [to_pil(picture) for picture in pictures] or None
        embedded, _, slots = self.pipeline.encode_prompt(text, image=images, device=self.encoder_device)
        return {"text": embedded, "slots": slots}

    def forward(self, latents: Tensor, times: Tensor, context: Context) -> Tensor:
        return run_transformer(self.network, [*context.references, latents], times, context.prompt)
