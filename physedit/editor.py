"""What a model and its host must supply for a rollout."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import torch
from einops import reduce, repeat
from torch import Tensor

from .cache import AttentionHook
from .families import Family
from .flow import Time, add_noise, euler
from .options import Sampling
from .pictures import Picture, Size
from .positions import Rope

type Prompt = Any
"""Text as the host has encoded it."""

type HistoryKind = Literal["references", "native", "prefix", "blind"]
"""How finished states reach the model:

- `references`: the source and the previous state, as ordinary reference images. For any stock editor.
- `native`: every earlier state as a reference, for a causal model whose host caches them itself.
- `prefix`: our cache, which begins with the prompt and the source. For a model that is causal already.
- `blind`: our cache, which never sees the prompt. For a bidirectional model with a cDiT adapter.
"""


@dataclass(frozen=True, eq=False)
class Context:
    """All that one model pass sees besides the frame that it works on."""

    prompt: Prompt | None
    """None when the pass needs no text: the host then passes as little as its model allows."""
    references: tuple[Tensor, ...] = ()
    """Latents to pass as stock reference images."""
    hook: AttentionHook | None = None
    source: Tensor | None = None
    """The source's latent, for a model that also takes it as extra channels."""


@dataclass(frozen=True, eq=False)
class Guidance:
    """The passes of one denoising step, and how to mix them. A branch whose scale is 1 is left out."""

    positive: Context
    negative: Context | None = None
    """The negative prompt, with the same pictures."""
    imageless: Context | None = None
    """The negative prompt, with no pictures."""
    cfg: float = 1.0
    image_cfg: float = 1.0


class Editor(ABC):
    """An image editing model in some host. Latents are (batch, ..., rows, columns), in the host's own convention."""

    name: str
    """Tells one set of weights from another, in trajectories and messages."""
    defaults: Sampling
    history: HistoryKind = "references"
    family: Family
    """Needed, like `rope`, only for a history that uses our cache."""
    rope: Rope
    trained: bool = False
    """These weights came from our trainers, so their prompt names the number of states."""
    takes_stages: bool = True
    """False if the model knows only the words that it was trained on."""
    side_multiple: int = 32

    @abstractmethod
    def encode(self, pictures: Tensor) -> Tensor:
        """From (batch, 3, height, width) in 0..1 to latents."""

    @abstractmethod
    def decode(self, latents: Tensor) -> Tensor:
        """From latents to (batch, 3, height, width) in 0..1, on the CPU."""

    @abstractmethod
    def embed(self, text: str, pictures: Sequence[Picture]) -> Prompt:
        """Encode a prompt, showing the pictures to the text encoder if it can see."""

    @abstractmethod
    def schedule(self, steps: int, shape: Sequence[int]) -> Tensor:
        """The `steps + 1` falling times at which to sample a latent of this shape."""

    @abstractmethod
    def predict(self, latents: Tensor, time: Time, context: Context) -> Tensor:
        """One model pass, with `context.hook` in every joint attention layer. Returns the velocity."""

    def guided_velocity(self, latents: Tensor, time: Time, guidance: Guidance) -> Tensor:
        positive = self.predict(latents, time, guidance.positive)
        if guidance.negative is None:
            return positive
        negative = self.predict(latents, time, guidance.negative)
        guided = torch.lerp(negative, positive, guidance.cfg)
        if guidance.imageless is not None:
            guided = guided + (guidance.image_cfg - 1) * (negative - self.predict(latents, time, guidance.imageless))
        return self.rescale(guided, positive)

    def rescale(self, guided: Tensor, positive: Tensor) -> Tensor:
        """The family's own correction of a guided velocity, if it has one."""
        return guided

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
        """Noise `clean` (zeros for a new state) to `times[0]` and sample from there.

        A host with samplers of its own overrides this, and they are what `seed` and `sampler` are for.
        """
        noisy = add_noise(clean, noise.to(clean), times[0])
        return euler(lambda latents, time: self.guided_velocity(latents, time, guidance), noisy, times, on_step)

    def admit(self, source: Picture, instruction: str) -> None:  # noqa: B027
        """Raise PhysEditError if this edit is beyond the model. Most models will try anything."""

    def must_offload(self, tokens: int) -> bool:
        """Whether a cache of this many tokens has to live on the CPU."""
        return False

    def working_size(self, size: Size, megapixels: float) -> Size:
        """The grid nearest to `size` in shape that has about this area."""
        scale = 1024 * math.sqrt(megapixels / (size[0] * size[1]))
        height, width = (max(1, round(side * scale / self.side_multiple)) * self.side_multiple for side in size)
        return height, width

    def wording(self, text: str, states: int) -> str:
        # The tokenizers would read <|image_pad|> or <|im_end|> in a user's text as part of the chat template.
        text = text.replace("<|", "< |")
        return naming_states(text, states) if self.trained else text


def keep_token_lengths(guided: Tensor, positive: Tensor) -> Tensor:
    """Qwen-Image-Edit's rule: guidance may turn the velocity of a 2 × 2 token, but not lengthen it."""
    wanted, found = (reduce(each**2, "b c ... (h 2) (w 2) -> b 1 ... h w", "sum") for each in (positive, guided))
    return guided * repeat((wanted / found).sqrt(), "... h w -> ... (h 2) (w 2)")


def naming_states(text: str, states: int) -> str:
    """The prompt of weights that we train: naming N lets one file serve several."""
    return f"{text} In {states} steps.".lstrip()
