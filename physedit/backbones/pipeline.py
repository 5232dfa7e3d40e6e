"""A backbone that borrows its encoders and its schedule from a diffusers pipeline."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from diffusers.hooks import apply_group_offloading
from diffusers.pipelines.qwenimage21.pipeline_qwenimage21 import calculate_shift
from diffusers.utils.torch_utils import get_module_execution_device
from torch import Tensor, nn

from ..editor import Context
from .backbone import Backbone
from .folder import PipelineFolder

WORKING_BYTES = 6 * 2**30
"""GPU memory kept free of weights, for the transformer's and the VAE's activations."""


class PipelineBackbone(Backbone):
    def __init__(self, name: str, pipeline: Any) -> None:
        self.pipeline = pipeline
        super().__init__(name, pipeline.transformer)

    @staticmethod
    def read_pipeline(folder: PipelineFolder) -> Any:
        """Anything that has a `transformer`, a `vae` and a `text_encoder`."""
        return folder.pipeline()

    def move_to(self, device: torch.device, *, may_offload_network: bool) -> None:
        """Weights that do not fit on the GPU stay on the CPU, and visit it a layer at a time."""
        self.pipeline.vae.to(device)
        if may_offload_network and not _fits(self.network, device):
            self.network.enable_group_offload(device, num_blocks_per_group=1, low_cpu_mem_usage=True)
            self.onload_device = device
        else:
            self.network.to(device)
        if _fits(encoder := self.pipeline.text_encoder, device):
            encoder.to(device)
        else:
            apply_group_offloading(encoder, device, offload_type="leaf_level", low_cpu_mem_usage=True)

    @property
    def encoder_device(self) -> torch.device:
        device: torch.device = get_module_execution_device(self.pipeline.text_encoder)
        return device

    def schedule(self, steps: int, shape: Sequence[int]) -> Tensor:
        tokens = shape[-2] * shape[-1] // self.family.patch**2
        scheduler = self.pipeline.scheduler
        # Stretching a one-step schedule to its terminal time divides zero by zero.
        with np.errstate(invalid="ignore"):
            scheduler.set_timesteps(sigmas=self.unshifted_times(steps), mu=self.log_shift(tokens, steps))
        times: Tensor = scheduler.sigmas.nan_to_num(1.0)
        return times

    def unshifted_times(self, steps: int) -> Any:
        return np.linspace(1, 1 / steps, steps)

    def log_shift(self, tokens: int, steps: int) -> float:
        config = self.pipeline.scheduler.config
        return float(
            calculate_shift(
                tokens, config.base_image_seq_len, config.max_image_seq_len, config.base_shift, config.max_shift
            )
        )

    def park_encoders(self) -> None:
        self.pipeline.text_encoder.to("cpu")

    def to_vae(self, pictures: Tensor) -> Tensor:
        vae = self.pipeline.vae
        return (2 * pictures - 1).to(vae.device, vae.dtype)

    def from_vae(self, decoded: Tensor) -> Tensor:
        """Any fourth channel is dropped: a picture is always RGB."""
        return (decoded[:, :3].to("cpu", torch.float32) / 2 + 0.5).clamp(0, 1)


class QwenPipelineBackbone(PipelineBackbone):
    """Qwen's VAEs take one-frame videos, and list their latents' statistics by channel."""

    def encode(self, pictures: Tensor) -> Tensor:
        latents: Tensor = self.pipeline._encode_vae_image(self.to_vae(pictures)[:, :, None], None)
        return latents[:, :, 0].to(self.device, torch.float32)

    def decode(self, latents: Tensor) -> Tensor:
        vae = self.pipeline.vae
        mean, deviation = (
            latents.new_tensor(vae.config[name])[:, None, None] for name in ("latents_mean", "latents_std")
        )
        video = vae.decode((latents * deviation + mean)[:, :, None].to(vae.device, vae.dtype)).sample
        return self.from_vae(video[:, :, 0])


def text_or_blank(context: Context, latents: Tensor, width: int) -> Tensor:
    """A pass that needs no text still takes one token, since not every attention kernel accepts none."""
    return latents.new_zeros(len(latents), 1, width) if context.prompt is None else context.prompt["text"]


def _fits(model: nn.Module, device: torch.device) -> bool:
    needed = sum(parameter.nbytes for parameter in model.parameters()) + WORKING_BYTES
    return device.type != "cuda" or needed < torch.cuda.mem_get_info(device)[0]
