"""Any ComfyUI model that takes reference latents. It samples through the stock guider, so the user's LoRAs, model
patches, quantisation and low-VRAM mode act as they do in a stock graph."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import comfy.samplers
import comfy.utils
import latent_preview
import node_helpers
import torch
from comfy.conds import CONDConstant
from comfy.model_patcher import create_model_options_clone
from torch import Tensor

from ...physedit.checkpoint import Card
from ...physedit.editor import Context, Editor, Guidance
from ...physedit.errors import PhysEditError
from ...physedit.flow import Time
from ...physedit.options import Sampling
from ...physedit.pictures import Picture
from ..sockets import latest_preview, to_image
from .caching import HOOK, Layout, require_no_rival_cache

type Conditioning = list[Any]

# What torch says when a model's first text layer meets another encoder's output.
_WRONG_WIDTH = ("mat1 and mat2 shapes", "normalized_shape")


class HostEditor(Editor):
    """Latents are the VAE's own, as on a LATENT socket."""

    layout: Layout | None = None
    """Set when the history is our cache."""

    def __init__(self, model: Any, clip: Any, vae: Any, release: str = "auto") -> None:
        self.model, self.clip, self.vae, self.release = model, clip, vae, release
        self.side_multiple = math.lcm(self.side_multiple, 2 * vae.spacial_compression_encode())
        if hasattr(self, "family"):
            self.name, self.defaults = self.family.title, self.family.sampling
        else:
            guides_itself = model.model.model_config.unet_config.get("guidance_embed", False)
            self.name, self.defaults = type(model.model).__name__, Sampling(20, cfg=1 if guides_itself else 4)

    def adopt(self, card: Card) -> None:
        """Sample as the adapter that is now in the model was trained to."""
        card.configure(self)
        require_no_rival_cache(self.model)
        self.layout = self.find_layout(self.model.get_model_object("diffusion_model"))
        self.rope = self.layout.rope

    def find_layout(self, network: Any) -> Layout:
        raise NotImplementedError

    def encode(self, pictures: Tensor) -> Tensor:
        # A video VAE would take a batch for the frames of one clip.
        latents = torch.cat([self.vae.encode(to_image([picture])) for picture in pictures]).float()
        wanted = self.model.get_model_object("latent_format")
        if latents.shape[1] != wanted.latent_channels or latents.ndim - 2 != wanted.latent_dimensions:
            raise PhysEditError(
                f"This VAE does not belong to {self.name}. Load the one that the model's template names."
            )
        return latents

    def decode(self, latents: Tensor) -> Tensor:
        pictures: Tensor = self.vae.decode(latents).flatten(0, -4)[..., :3]
        return pictures.movedim(-1, 1).to("cpu", torch.float32)

    def embed(self, text: str, pictures: Sequence[Picture]) -> Conditioning:
        # An encoder that cannot see ignores the pictures.
        return self.encode_text(text, images=[to_image([picture]) for picture in pictures])

    def encode_text(self, text: str, **settings: Any) -> Conditioning:
        conditioning: Conditioning = self.clip.encode_from_tokens_scheduled(self.clip.tokenize(text, **settings))
        return conditioning

    def schedule(self, steps: int, shape: Sequence[int]) -> Tensor:
        own = None if "model_sampling" in self.model.object_patches else self.family_schedule(steps, shape)
        if own is None:
            own = comfy.samplers.calculate_sigmas(self.model.get_model_object("model_sampling"), "simple", steps)
        return own

    def family_schedule(self, steps: int, shape: Sequence[int]) -> Tensor | None:
        """Where it is not ComfyUI's `simple`. A ModelSampling node in the user's graph wins over it."""
        return None

    def cfg_corrections(self) -> list[Callable[[dict[str, Any]], Tensor]]:
        """The family's own post-CFG functions. Any in the user's graph take their place."""
        return []

    def must_offload(self, tokens: int) -> bool:
        return self.layout is not None and not self.layout.fits_beside(self.model, tokens)

    def conditioning(self, context: Context) -> Conditioning:
        prompt, values = context.prompt, dict[str, Any]()
        if context.references:
            values["reference_latents"] = list(context.references)
        if self.layout is not None:
            prompt = prompt or self.layout.blank_prompt()
            # ComfyUI batches two branches only if their constants are equal, so a batch never mixes hooks.
            values["model_conds"] = {HOOK: CONDConstant(context.hook)}
        conditioning: Conditioning = node_helpers.conditioning_set_values(prompt, values)
        return conditioning

    def predict(self, latents: Tensor, time: Time, context: Context) -> Tensor:
        guider, times = self._guider(Guidance(context)), torch.tensor([float(time), 0.0])

        def one_pass(_: Any, noisy: Tensor, sigmas: Tensor, extra_args: dict[str, Any], **__: Any) -> Tensor:
            return _run_branch(guider, "positive", noisy, sigmas[:1].expand(len(noisy)), extra_args["model_options"])

        # Mixed with itself as the noise, a latent stays what it is at any time.
        noise = self.model.model.process_latent_in(latents)
        clean: Tensor = guider.sample(noise, latents, comfy.samplers.KSAMPLER(one_pass), times, seed=0)
        # A write pass runs at t = 0, where there is no velocity and none is used.
        return (latents - clean.to(latents)) / times[0].clamp(min=1e-3)

    def denoise(
        self,
        clean: Tensor,
        noise: Tensor,
        times: Tensor,
        guidance: Guidance,
        *,
        seed: int = 0,
        sampler: Any = None,
        on_step: Callable[[], None] = lambda: None,
    ) -> Tensor:
        previewer = latent_preview.get_previewer(self.model.load_device, self.model.model.latent_format)

        def report(_: int, estimate: Tensor, *__: Any) -> None:
            latest_preview.set(previewer and previewer.decode_latent_to_preview_image("JPEG", estimate))
            on_step()

        sampler, quiet = sampler or comfy.samplers.sampler_object("euler"), not comfy.utils.PROGRESS_BAR_ENABLED
        try:
            # uni_pc edits the sigmas that it is given.
            result: Tensor = self._guider(guidance).sample(
                noise, clean, sampler, times.clone(), callback=report, disable_pbar=quiet, seed=seed
            )
        except RuntimeError as error:
            if any(words in str(error) for words in _WRONG_WIDTH):
                raise PhysEditError(
                    f"This CLIP does not seem to belong to {self.name}. Check the file and the type in Load CLIP."
                ) from error
            raise
        finally:
            latest_preview.set(None)
        return result.to(clean)

    def _guider(self, guidance: Guidance) -> Any:
        guider = comfy.samplers.CFGGuider(self.model)
        guider.model_options = options = create_model_options_clone(self.model.model_options)
        guider.set_cfg(guidance.cfg)
        # Some samplers ask for the negative branch even at cfg 1.
        guider.set_conds(*map(self.conditioning, (guidance.positive, guidance.negative or guidance.positive)))
        after_cfg = options.setdefault("sampler_post_cfg_function", [])
        if guidance.negative is not None and not after_cfg and "sampler_cfg_function" not in options:
            after_cfg += self.cfg_corrections()
        if guidance.imageless is not None:
            guider.inner_set_conds({"imageless": self.conditioning(guidance.imageless)})
            after_cfg.insert(0, partial(_guide_by_image, guider, guidance.image_cfg))
            options["disable_cfg1_optimization"] = True
        if self.layout is not None:
            self.layout.install(options, guidance.positive.hook)
        return guider


def _guide_by_image(guider: Any, scale: float, step: dict[str, Any]) -> Tensor:
    imageless = _run_branch(guider, "imageless", step["input"], step["sigma"], step["model_options"])
    guided: Tensor = step["denoised"] + (scale - 1) * (step["uncond_denoised"] - imageless)
    return guided


def _run_branch(guider: Any, name: str, noisy: Tensor, times: Tensor, options: dict[str, Any]) -> Tensor:
    """One branch's clean estimate, with no guidance."""
    estimate: Tensor = comfy.samplers.calc_cond_batch(guider.inner_model, [guider.conds[name]], noisy, times, options)[
        0
    ]
    return estimate
