"""Qwen-Image-Edit and its successors, 2509 and 2511."""

from collections.abc import Sequence
from typing import Any

import torch
from diffusers.pipelines.qwenimage.pipeline_qwenimage_edit_plus import CONDITION_IMAGE_SIZE, calculate_dimensions
from einops import rearrange
from PIL import Image
from torch import Tensor

from ..editor import Context, keep_token_lengths
from ..families import QWEN_IMAGE_EDIT
from ..pictures import Picture, to_pil
from ..positions import Rope
from .backbone import Embedding
from .pipeline import QwenPipelineBackbone, text_or_blank

PICTURE_SLOT = "<|vision_start|><|image_pad|><|vision_end|>"


class QwenImageEdit(QwenPipelineBackbone):
    family = QWEN_IMAGE_EDIT

    def __init__(self, name: str, pipeline: Any) -> None:
        super().__init__(name, pipeline)
        self.rope = Rope(tuple(self.network.pos_embed.axes_dim), self.network.pos_embed.theta)

    def attention_layers(self) -> Sequence[Any]:
        return [block.attn for block in self.network.transformer_blocks]

    def show(self, number: int, image: Image.Image) -> tuple[str, Image.Image]:
        """What stands for a picture in the prompt, and what the text encoder sees of it."""
        return PICTURE_SLOT, image

    def embed(self, text: str, pictures: Sequence[Picture]) -> Embedding:
        # The pipeline's own method leaves out the token types, and so gives a picture the positions of a line of text.
        shown = [self.show(number, to_pil(picture)) for number, picture in enumerate(pictures, start=1)]
        template = self.pipeline.prompt_template_encode.replace(PICTURE_SLOT, "")
        chat = template.format("".join(slot for slot, _ in shown) + text)
        inputs = self.pipeline.processor(text=[chat], images=[image for _, image in shown] or None, return_tensors="pt")
        hidden = self.pipeline.text_encoder.model(**inputs.to(self.encoder_device), use_cache=False).last_hidden_state
        return {"text": hidden[:, self.pipeline.prompt_template_encode_start_idx :]}

    def forward(self, latents: Tensor, times: Tensor, context: Context) -> Tensor:
        frames = [latents, *context.references]
        grids = [(1, frame.shape[-2] // 2, frame.shape[-1] // 2) for frame in frames]
        tokens = [rearrange(frame, "b c (h p) (w q) -> b (h w) (c p q)", p=2, q=2) for frame in frames]
        output: Tensor = self.network(
            hidden_states=torch.cat(tokens, dim=1),
            encoder_hidden_states=text_or_blank(context, latents, self.network.config.joint_attention_dim),
            timestep=times,
            img_shapes=[grids] * len(latents),
        ).sample
        _, rows, columns = grids[0]
        return rearrange(output[:, : rows * columns], "b (h w) (c p q) -> b c (h p) (w q)", h=rows, p=2, q=2)

    def rescale(self, guided: Tensor, positive: Tensor) -> Tensor:
        return keep_token_lengths(guided, positive)


class QwenImageEditPlus(QwenImageEdit):
    """From 2509 on, pictures are numbered and the text encoder sees them small."""

    def show(self, number: int, image: Image.Image) -> tuple[str, Image.Image]:
        size = calculate_dimensions(CONDITION_IMAGE_SIZE, image.width / image.height)
        return f"Picture {number}: {PICTURE_SLOT}", image.resize(size, Image.Resampling.LANCZOS)
