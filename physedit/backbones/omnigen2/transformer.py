"""OmniGen2's transformer: Lumina 2's blocks, with a stem of their own for reference pictures.

Modules and settings carry the names that they have in the published checkpoint.
"""

from collections.abc import Sequence
from typing import Any

import torch
from diffusers import ConfigMixin, ModelMixin
from diffusers.configuration_utils import register_to_config
from diffusers.loaders import PeftAdapterMixin
from diffusers.models.embeddings import apply_rotary_emb, get_1d_rotary_pos_embed
from diffusers.models.normalization import LuminaLayerNormContinuous
from diffusers.models.transformers.transformer_lumina2 import (
    Lumina2CombinedTimestepCaptionEmbedding,
    Lumina2TransformerBlock,
)
from einops import rearrange
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

from ...errors import PhysEditError

ROPE_THETA = 10000
MAX_REFERENCES = 5
PATCH = {"p": 2, "q": 2}


class GroupedAttention:
    """Lumina 2's processor repeats each key for every head of its group, which would triple the cache."""

    def __call__(
        self,
        attn: Any,
        hidden_states: Tensor,
        encoder_hidden_states: Tensor,
        attention_mask: None,
        image_rotary_emb: Tensor,
    ) -> Tensor:
        queries, keys, values = (
            project(hidden_states).unflatten(-1, (-1, attn.inner_dim // attn.heads))
            for project in (attn.to_q, attn.to_k, attn.to_v)
        )
        queries, keys = (
            apply_rotary_emb(normed, image_rotary_emb, use_real=False).to(values)
            for normed in (attn.norm_q(queries), attn.norm_k(keys))
        )
        queries, keys, values = (each.transpose(1, 2) for each in (queries, keys, values))
        mixed = scaled_dot_product_attention(queries, keys, values, enable_gqa=True)
        output: Tensor = attn.to_out[0](mixed.transpose(1, 2).flatten(2))
        return output


class OmniGen2Transformer2DModel(ModelMixin, ConfigMixin, PeftAdapterMixin):
    _supports_gradient_checkpointing = True
    _no_split_modules = ["Lumina2TransformerBlock"]  # noqa: RUF012

    @register_to_config
    def __init__(
        self,
        in_channels: int = 16,
        hidden_size: int = 2520,
        num_layers: int = 32,
        num_refiner_layers: int = 2,
        num_attention_heads: int = 21,
        num_kv_heads: int = 7,
        multiple_of: int = 256,
        norm_eps: float = 1e-5,
        axes_dim_rope: Sequence[int] = (40, 40, 40),
        text_feat_dim: int = 2048,
        timestep_scale: float = 1000.0,
    ) -> None:
        super().__init__()

        def blocks(count: int, timed: bool = True) -> nn.ModuleList:
            shape = hidden_size, num_attention_heads, num_kv_heads, multiple_of, None, norm_eps
            made = [Lumina2TransformerBlock(*shape, modulation=timed) for _ in range(count)]
            for block in made:
                block.attn.set_processor(GroupedAttention())
            return nn.ModuleList(made)

        patch_width = in_channels * PATCH["p"] * PATCH["q"]
        self.time_caption_embed = Lumina2CombinedTimestepCaptionEmbedding(hidden_size, text_feat_dim, norm_eps=norm_eps)
        self.time_caption_embed.time_proj.scale = timestep_scale
        self.context_refiner = blocks(num_refiner_layers, timed=False)
        self.ref_image_patch_embedder = nn.Linear(patch_width, hidden_size)
        self.image_index_embedding = nn.Parameter(torch.randn(MAX_REFERENCES, hidden_size))
        self.ref_image_refiner = blocks(num_refiner_layers)
        self.x_embedder = nn.Linear(patch_width, hidden_size)
        self.noise_refiner = blocks(num_refiner_layers)
        self.layers = blocks(num_layers)
        self.norm_out = LuminaLayerNormContinuous(
            hidden_size, min(hidden_size, 1024), elementwise_affine=False, eps=1e-6, out_dim=patch_width
        )
        self.gradient_checkpointing = False

    def forward(self, latents: Tensor, times: Tensor, text: Tensor, references: Sequence[Tensor] = ()) -> Tensor:
        """Predict x − ε, at times that run from noise (0) to the picture (1). The text has no padding."""
        if len(references) > MAX_REFERENCES:
            raise PhysEditError(
                f"OmniGen2 looks at {MAX_REFERENCES} pictures at most, counting the source and the previous state. "
                "Use fewer extra references."
            )
        time, text = self.time_caption_embed(latents, times, text)
        frames = [rearrange(frame, "b c (h p) (w q) -> b h w (p q c)", **PATCH) for frame in (*references, latents)]
        turns = [self._turns(ids.to(latents.device)) for ids in _position_ids(text.shape[1], frames)]
        *shown, target = (frame.flatten(1, 2) for frame in frames)

        # The text and each picture are refined alone before they meet.
        parts = [self._through(self.context_refiner, text, turns[0], None)]
        for index, reference in enumerate(shown):
            tokens = self.ref_image_patch_embedder(reference) + self.image_index_embedding[index]
            parts.append(self._through(self.ref_image_refiner, tokens, turns[1 + index], time))
        parts.append(self._through(self.noise_refiner, self.x_embedder(target), turns[-1], time))

        joint = self._through(self.layers, torch.cat(parts, dim=1), torch.cat(turns, dim=1), time)
        output: Tensor = self.norm_out(joint[:, -target.shape[1] :], time)
        return rearrange(output, "b (h w) (p q c) -> b c (h p) (w q)", h=frames[-1].shape[1], **PATCH)

    def _through(self, blocks: nn.ModuleList, tokens: Tensor, turns: Tensor, time: Tensor | None) -> Tensor:
        for block in blocks:
            if self.gradient_checkpointing and torch.is_grad_enabled():
                tokens = self._gradient_checkpointing_func(block, tokens, None, turns, time)
            else:
                tokens = block(tokens, None, turns, time)
        return tokens

    def _turns(self, ids: Tensor) -> Tensor:
        axes = zip(self.config.axes_dim_rope, ids.T, strict=True)
        return torch.cat([get_1d_rotary_pos_embed(size, axis, ROPE_THETA) for size, axis in axes], dim=1)[None]


def _position_ids(words: int, frames: Sequence[Tensor]) -> list[Tensor]:
    """Words run along the diagonal. Pictures follow on the frame axis, each as far on as the last one's longer side."""
    ids, place = [torch.arange(words)[:, None].expand(-1, 3)], words
    for frame in frames:
        rows, columns = frame.shape[1:3]
        ids.append(torch.cartesian_prod(torch.tensor([place]), torch.arange(rows), torch.arange(columns)))
        place += max(rows, columns)
    return ids
