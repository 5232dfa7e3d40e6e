"""The demo model: a small Qwen-Image 2.1 transformer on raw pixels, with a vocabulary in place of a text encoder."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import torch
from diffusers import ModelMixin, QwenImage21Transformer2DModel
from diffusers.models.transformers.transformer_qwenimage21 import QwenImage21Rope
from pydantic import TypeAdapter, ValidationError
from torch import Tensor, nn
from torch.nn.functional import adaptive_avg_pool2d, pixel_shuffle, pixel_unshuffle

from ...checkpoint import read_card
from ...editor import Context
from ...errors import PhysEditError, first_problem
from ...families import DEMO
from ...flow import Time, per_row, shifted_schedule
from ...pictures import Picture, Size, size_of
from ...positions import Rope
from ...verify import is_blank
from ..backbone import Backbone, Embedding
from ..qwen_image_21 import run_transformer
from .brush import PAINT_CHANNELS, Brush
from .world import Scenery, words_of

PATCH = DEMO.patch
PROMPT_WORDS = 16
PLACE_WAVES = 8
ROPE = Rope((16, 24, 24), theta=100)
# Neighbouring pixels agree, so the layout of a scene shows through all but the heaviest noise.
TIME_SHIFT = 10
# Training spends nothing on lighter noise, so the network is told of no earlier time.
EARLIEST_TIME = 0.3
INSTEAD = "For photos and free wording, use Qwen-Image 2.1, Qwen-Image-Edit, FLUX.2 klein or OmniGen2."


@dataclass(frozen=True)
class Architecture:
    size: Size
    vocabulary: tuple[str, ...]
    examples: tuple[str, ...]
    """Instructions to show a user whose own is refused."""
    layers: int
    heads: int


class Network(ModelMixin):
    _supports_gradient_checkpointing = True
    _no_split_modules = QwenImage21Transformer2DModel._no_split_modules

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        width = architecture.heads * sum(ROPE.axes)
        self.words = nn.Embedding(len(architecture.vocabulary) + 1, width)
        self.scenery = Scenery()
        self.brush = Brush()
        self.transformer = QwenImage21Transformer2DModel(
            in_channels=6 * PATCH**2 + 2 * PLACE_WAVES,
            out_channels=PAINT_CHANNELS * PATCH**2,
            num_layers=architecture.layers,
            attention_head_dim=sum(ROPE.axes),
            num_attention_heads=architecture.heads,
            context_in_dim=width,
            mlp_ratio=2,
            axes_dims_rope=ROPE.axes,
        )
        self.transformer.pos_embed = QwenImage21Rope(ROPE.theta, list(ROPE.axes))

    def forward(self, frames: Sequence[Tensor], times: Tensor, words: Tensor | None, source: Tensor) -> Tensor:
        """The clean estimate of the last frame."""
        prompt = (
            None if words is None else {"text": self.words(words), "slots": torch.zeros_like(words, dtype=torch.bool)}
        )
        sources = [adaptive_avg_pool2d(source, size_of(frame)) for frame in frames]
        tokens = [*map(_tokens, frames[:-1], sources), _tokens(frames[-1], sources[-1], times)]
        # The time embedding is so fine that bf16's rounding of a time would look like another time altogether.
        told = times.clamp(min=EARLIEST_TIME).where(times > 0, 0) / 32
        paint = pixel_shuffle(run_transformer(self.transformer, tokens, told, prompt), PATCH)
        clean: Tensor = self.brush(sources[-1], paint)
        return clean


def _tokens(frame: Tensor, source: Tensor, time: Time = 0.0) -> Tensor:
    """Each patch of the source, how the frame departs from it, and its place: perspective needs absolute places."""
    signal = 1 - per_row(time, frame)
    # Pure noise says nothing, so it is faded out here rather than left for the network to cancel.
    change = signal.sqrt() * (frame - signal * source)
    patches = pixel_unshuffle(torch.cat([change, source], dim=1), PATCH)
    places = torch.meshgrid(
        [(torch.arange(side, device=frame.device) + 0.5) / side for side in size_of(patches)], indexing="ij"
    )
    frequencies = torch.pi * torch.arange(1, PLACE_WAVES + 1, device=frame.device)[:, None, None]
    waves = torch.cat([(frequencies * place).cos() for place in places])
    return torch.cat([patches, waves.to(patches).expand(len(patches), -1, -1, -1)], dim=1)


class Demo(Backbone):
    family = DEMO
    history = "prefix"
    rope = ROPE
    trained = True
    takes_stages = False
    has_encoders = False
    side_multiple = 2 * PATCH

    def __init__(self, architecture: Architecture, name: str = "demo") -> None:
        super().__init__(name, Network(architecture))
        self.architecture = architecture
        self.defaults = replace(self.defaults, megapixels=architecture.size[0] * architecture.size[1] / 1024**2)
        self._word_ids = {word: number for number, word in enumerate(architecture.vocabulary, start=1)}

    @classmethod
    def load(cls, path: Path, device: torch.device) -> Self:
        try:
            architecture = TypeAdapter(Architecture).validate_python(read_card(path).architecture)
        except ValidationError as error:
            raise PhysEditError(f"{path}: {first_problem(error)}.") from None
        with torch.random.fork_rng(devices=[]):
            editor = cls(architecture)
        editor.apply_weights(path)
        editor.name = path.stem
        editor.network.to(device)
        return editor

    def attention_layers(self) -> Sequence[Any]:
        return [block.attn for block in self.network.transformer.transformer_blocks]

    def working_size(self, size: Size, megapixels: float) -> Size:
        return self.architecture.size

    def encode(self, pictures: Tensor) -> Tensor:
        return 2 * pictures - 1

    def decode(self, latents: Tensor) -> Tensor:
        return (latents.cpu() / 2 + 0.5).clamp(0, 1)

    def schedule(self, steps: int, shape: Sequence[int]) -> Tensor:
        return shifted_schedule(steps, TIME_SHIFT)

    def admit(self, source: Picture, instruction: str) -> None:
        (height, width), (own_height, own_width) = size_of(source), self.architecture.size
        # A plain photo can pass for a scene in a thumbnail, but it is never this small.
        fits = height * own_width == width * own_height and height <= 2 * own_height
        if not fits or is_blank(source) or self.network.scenery.strangeness(source[None]) > 1:
            raise self._refusal(f"edits only simulated tabletop scenes of {own_width}x{own_height}, as in its demo")
        if not words_of(instruction):
            raise self._refusal("takes one short instruction")

    def embed(self, text: str, pictures: Sequence[Picture]) -> Embedding:
        words = words_of(text)
        if unknown := [word for word in words if word not in self._word_ids]:
            raise self._refusal(f"does not know the word '{unknown[0]}'")
        if len(words) > PROMPT_WORDS:
            raise self._refusal("takes one short instruction")
        # Padding is a learnt word like any other, so prompts batch without a mask.
        return {"words": torch.tensor([[0] * (PROMPT_WORDS - len(words)) + [self._word_ids[word] for word in words]])}

    def forward(self, latents: Tensor, times: Tensor, context: Context) -> Tensor:
        source = torch.zeros_like(latents) if context.source is None else context.source
        words = None if context.prompt is None else context.prompt["words"]
        clean: Tensor = self.network([*context.references, latents], times, words, source)
        # A write pass runs at t = 0, where there is no velocity and none is used.
        return (latents - clean) / per_row(times, latents).clamp(min=1e-3)

    def _refusal(self, cause: str) -> PhysEditError:
        examples = " or ".join(f'"{example}"' for example in self.architecture.examples)
        return PhysEditError(f"The demo model {cause}. It makes edits such as {examples}. {INSTEAD}")
