"""Wan2.2, which animates a photo as an instruction says."""

import math
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from physedit.errors import PhysEditError
from physedit.files import typed_path
from physedit.pictures import Picture, resize, size_of, to_pil

# The camera must stand still, or the background would differ between states.
PROMPT = "Locked-off shot from a tripod; the camera does not move. {instruction} The scene then comes to rest."
NEGATIVE_PROMPT = "camera movement, pan, zoom, shake, cut, frozen picture, blur, flicker, overexposure, text, artefacts"


@dataclass(frozen=True)
class ClipSettings:
    steps: int
    guidance: float
    shift: float
    frames: int
    megapixels: float


# The makers' settings, which differ from the pipeline's defaults.
A14B = ClipSettings(steps=40, guidance=3.5, shift=5.0, frames=81, megapixels=480 * 832 / 2**20)
TI2V_5B = ClipSettings(steps=50, guidance=5.0, shift=5.0, frames=121, megapixels=704 * 1280 / 2**20)


class Wan:
    def __init__(self, pipeline: Any, **overrides: Any) -> None:
        self.pipeline = pipeline
        # Only the 5B model takes its first frame as tokens at t = 0.
        self.settings = replace(TI2V_5B if pipeline.config.expand_timesteps else A14B, **overrides)
        scheduler = pipeline.scheduler
        shift = "flow_shift" if "flow_shift" in scheduler.config else "shift"
        pipeline.scheduler = scheduler.from_config(scheduler.config, **{shift: self.settings.shift})
        pipeline.set_progress_bar_config(leave=False, disable=None)

    @classmethod
    def load(cls, model: str, *, offload: bool = False, **overrides: Any) -> "Wan":
        """Load a Hub id or a diffusers folder. `offload` keeps only the part in use on the GPU."""
        from diffusers import WanImageToVideoPipeline

        device = torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
        dtypes = {"default": torch.float32 if device.type == "cpu" else torch.bfloat16, "vae": torch.float32}
        location = str(typed_path(model)) if model.startswith("~") else model
        try:
            if not WanImageToVideoPipeline.load_config(location)["_class_name"].startswith("Wan"):
                raise ValueError("it is another kind of model")
            pipeline = WanImageToVideoPipeline.from_pretrained(location, dtype=dtypes, use_safetensors=True)
        except (OSError, ValueError) as error:
            raise PhysEditError(f"{model}: not a Wan2.2 folder or Hub model that loads ({error})") from error
        if (
            pipeline.transformer.config.in_channels == pipeline.vae.config.z_dim
            and not pipeline.config.expand_timesteps
        ):
            raise PhysEditError(f"{model}: makes video from text alone. Use the I2V or TI2V model.")
        if offload and device.type != "cpu":
            pipeline.enable_model_cpu_offload(device=device)
        else:
            pipeline.to(device)
        return cls(pipeline, **overrides)

    def fit(self, photo: Picture) -> Picture:
        """The photo at the size of its clip."""
        multiple = self.pipeline.vae_scale_factor_spatial * self.pipeline.transformer.config.patch_size[1]
        scale = 1024 * math.sqrt(self.settings.megapixels / math.prod(size_of(photo)))
        height, width = (max(1, round(side * scale / multiple)) * multiple for side in size_of(photo))
        return resize(photo, (height, width))

    def animate(self, source: Picture, instruction: str, seed: int) -> Tensor:
        """A clip as (frames, 3, height, width) in 0..1, from a source that `fit` has sized."""
        height, width = size_of(source)
        [clip] = self.pipeline(
            image=to_pil(source),
            prompt=PROMPT.format(instruction=instruction if not instruction[-1].isalnum() else f"{instruction}."),
            negative_prompt=NEGATIVE_PROMPT,
            height=height,
            width=width,
            num_frames=self.settings.frames,
            num_inference_steps=self.settings.steps,
            guidance_scale=self.settings.guidance,
            generator=torch.Generator().manual_seed(seed),
            output_type="pt",
        ).frames
        if not clip.isfinite().all():
            raise PhysEditError("The clip came out as NaN. Check that the weights are whole and not in fp16.")
        frames: Tensor = clip.to("cpu", torch.float32)
        return frames
