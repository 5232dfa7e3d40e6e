"""Where each family differs from any other editor in ComfyUI.

A stock model samples as its ComfyUI template does. With an adapter, it samples as it did for the trainer.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import node_helpers
import torch
from comfy_extras.nodes_cfg import CFGNorm
from comfy_extras.nodes_flux import get_schedule
from comfy_extras.nodes_qwen import TextEncodeQwenImageEdit, TextEncodeQwenImageEditPlus
from torch import Tensor

from ...physedit.checkpoint import Card
from ...physedit.editor import Context, keep_token_lengths
from ...physedit.errors import PhysEditError
from ...physedit.families import FLUX2_KLEIN, OMNIGEN2, QWEN_IMAGE_21, QWEN_IMAGE_EDIT, omnigen2_schedule
from ...physedit.flow import shifted_schedule
from ...physedit.pictures import Picture
from ...physedit.positions import Rope
from ..sockets import to_image
from .caching import Layout
from .editor import Conditioning, HostEditor


class QwenImage21(HostEditor):
    """ComfyUI puts references that have no slot in the text after it, and caches them itself."""

    family = QWEN_IMAGE_21
    history = "native"

    def adopt(self, card: Card) -> None:
        card.configure(self)
        self.history = "native"

    def encode_text(self, text: str, **settings: Any) -> Conditioning:
        return super().encode_text(text, prevent_empty_text=True, **settings)

    def family_schedule(self, steps: int, shape: Sequence[int]) -> Tensor | None:
        return _qwen_schedule(steps, shape[-2] * shape[-1]) if self.trained else None


class QwenImageEdit(HostEditor):
    """Its releases have one architecture, so only the user, or a mark in a 2511 file, can tell them apart."""

    family = QWEN_IMAGE_EDIT

    def find_layout(self, network: Any) -> Layout:
        blocks = network.transformer_blocks
        return Layout(_rope(network.pe_embedder), len(blocks), network.inner_dim, network.txt_in.in_features)

    def embed(self, text: str, pictures: Sequence[Picture]) -> Conditioning:
        node, most = (TextEncodeQwenImageEdit, 1) if self.release == "first" else (TextEncodeQwenImageEditPlus, 3)
        if len(pictures) > most:
            raise PhysEditError(f"This release of {self.family.title} takes at most {most - 1} extra references.")
        conditioning: Conditioning = node.execute(self.clip, text, None, *(to_image([each]) for each in pictures))[0]
        return conditioning

    def conditioning(self, context: Context) -> Conditioning:
        method = {"reference_latents_method": "index_timestep_zero"} if self.release == "2511" else {}
        conditioning: Conditioning = node_helpers.conditioning_set_values(super().conditioning(context), method)
        return conditioning

    def family_schedule(self, steps: int, shape: Sequence[int]) -> Tensor:
        return _qwen_schedule(steps, shape[-2] * shape[-1] // 4) if self.trained else shifted_schedule(steps, 3)

    def cfg_corrections(self) -> list[Callable[[dict[str, Any]], Tensor]]:
        def as_trained(step: dict[str, Any]) -> Tensor:
            noisy: Tensor = step["input"]
            return noisy - keep_token_lengths(noisy - step["denoised"], noisy - step["cond_denoised"])

        if self.trained:
            return [as_trained]
        return list(CFGNorm.execute(self.model, 1.0)[0].model_options["sampler_post_cfg_function"])


class Flux2Klein(HostEditor):
    family = FLUX2_KLEIN

    def find_layout(self, network: Any) -> Layout:
        layers = len(network.double_blocks) + len(network.single_blocks)
        return Layout(_rope(network.pe_embedder), layers, network.hidden_size, network.params.context_in_dim)

    def family_schedule(self, steps: int, shape: Sequence[int]) -> Tensor:
        times: Tensor = get_schedule(steps, shape[-2] * shape[-1])
        return times


class OmniGen2(HostEditor):
    family = OMNIGEN2

    def find_layout(self, network: Any) -> Layout:
        attention, text_layer = network.layers[0].attn, network.time_caption_embed.caption_embedder[1]
        return Layout(
            _rope(network.rope_embedder),
            len(network.layers),
            attention.kv_heads * attention.dim_head,
            text_layer.in_features,
            refiners=len(network.context_refiner) + len(network.noise_refiner),
        )

    def encode_text(self, text: str, **settings: Any) -> Conditioning:
        # ComfyUI reads brackets as emphasis here, and the trainer reads them as brackets.
        literal = {"disable_weights": True} if self.trained else {}
        return super().encode_text(text, **literal, **settings)

    def conditioning(self, context: Context) -> Conditioning:
        if len(context.references) > 5:
            raise PhysEditError("OmniGen2 takes 5 pictures, with the source and a state. Use fewer extra references.")
        return super().conditioning(context)

    def family_schedule(self, steps: int, shape: Sequence[int]) -> Tensor | None:
        return omnigen2_schedule(steps, shape) if self.trained else None


def editor_kind(model: Any) -> type[HostEditor]:
    match model.model.model_config.unet_config:
        case {"image_model": "qwen_image21"}:
            return QwenImage21
        case {"image_model": "qwen_image"}:
            return QwenImageEdit
        case {"image_model": "flux2", "guidance_embed": False}:
            return Flux2Klein
        case {"image_model": "omnigen2"}:
            return OmniGen2
    if not model.model.extra_conds_shapes(reference_latents=[torch.empty(1, 16, 2, 2)]):
        raise PhysEditError(
            f"{type(model.model).__name__} takes no reference pictures, so it cannot edit one. "
            "Load an editor, such as Qwen-Image 2.1, Qwen-Image-Edit, FLUX.2 klein or OmniGen2."
        )
    return HostEditor


def _rope(embedder: Any) -> Rope:
    return Rope(tuple(embedder.axes_dim), embedder.theta)


def _qwen_schedule(steps: int, tokens: int) -> Tensor:
    """What the scheduler_config.json of Qwen's pipelines describes: a shift that follows the size, ending at 0.02."""
    times = shifted_schedule(steps, math.exp(0.5 + 0.4 * (tokens - 256) / (8192 - 256)))
    if steps > 1:
        times[:-1] = 1 - (1 - times[:-1]) * 0.98 / (1 - times[-2])
    return times
