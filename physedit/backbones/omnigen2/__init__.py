"""OmniGen2. diffusers has no pipeline for it, so its prompt and its parts are spelt out here."""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import torch
from diffusers import AutoencoderKL
from torch import Tensor
from transformers import AutoTokenizer, Qwen2_5_VLForConditionalGeneration

from ...editor import Context
from ...families import OMNIGEN2, omnigen2_schedule
from ...pictures import Picture
from ...positions import Rope
from ..backbone import Embedding
from ..folder import PipelineFolder
from ..pipeline import PipelineBackbone, text_or_blank
from .transformer import ROPE_THETA, OmniGen2Transformer2DModel

CHAT = (
    "<|im_start|>system\nYou are a helpful assistant that generates high-quality images based on user instructions."
    "<|im_end|>\n<|im_start|>user\n{}<|im_end|>\n"
)


class OmniGen2(PipelineBackbone):
    family = OMNIGEN2

    def __init__(self, name: str, pipeline: Any) -> None:
        super().__init__(name, pipeline)
        self.rope = Rope(tuple(self.network.config.axes_dim_rope), ROPE_THETA)

    @staticmethod
    def read_pipeline(folder: PipelineFolder) -> Any:
        # The folder's index names Python files that lie beside the weights. Our own classes stand in for them.
        return SimpleNamespace(
            transformer=folder.load("transformer", OmniGen2Transformer2DModel),
            vae=folder.load("vae", AutoencoderKL),
            text_encoder=folder.load("mllm", Qwen2_5_VLForConditionalGeneration),
            tokenizer=folder.load("processor", AutoTokenizer),
        )

    def attention_layers(self) -> Sequence[Any]:
        return [block.attn for block in self.network.layers]

    def schedule(self, steps: int, shape: Sequence[int]) -> Tensor:
        return omnigen2_schedule(steps, shape)

    def encode(self, pictures: Tensor) -> Tensor:
        vae = self.pipeline.vae
        cells: Tensor = vae.encode(self.to_vae(pictures)).latent_dist.mode().to(self.device, torch.float32)
        return (cells - float(vae.config.shift_factor)) * float(vae.config.scaling_factor)

    def decode(self, latents: Tensor) -> Tensor:
        vae = self.pipeline.vae
        cells = latents / vae.config.scaling_factor + vae.config.shift_factor
        return self.from_vae(vae.decode(cells.to(vae.device, vae.dtype)).sample)

    def embed(self, text: str, pictures: Sequence[Picture]) -> Embedding:
        ids = self.pipeline.tokenizer(CHAT.format(text), return_tensors="pt").input_ids.to(self.encoder_device)
        return {"text": self.pipeline.text_encoder.model(ids, use_cache=False).last_hidden_state}

    def forward(self, latents: Tensor, times: Tensor, context: Context) -> Tensor:
        text = text_or_blank(context, latents, self.network.config.text_feat_dim)
        # Its own time runs the other way, from noise at 0 to the picture at 1.
        towards_picture: Tensor = self.network(latents, 1 - times, text, context.references)
        return -towards_picture
