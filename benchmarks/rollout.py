"""Time rollouts of four states against stock edits, with random weights at the models' real widths.

Each way goes through `physedit.rollout`. The text encoder and the VAE are left out of all of them.
"""

import argparse
import gc
import sys
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace
from typing import Any

import torch
from diffusers import FlowMatchEulerDiscreteScheduler, QwenImage21Transformer2DModel, QwenImageTransformer2DModel
from diffusers.models.transformers.transformer_qwenimage21 import QwenImage21KVCache
from timing import Clock, DistinctKernels, FullDepthClock, building_on, clock_for, peak_memory, report, timed
from torch import Tensor
from torch.nn.functional import pad

from physedit.backbones.backbone import Backbone, Embedding
from physedit.backbones.qwen_image_21 import QwenImage21, run_transformer
from physedit.backbones.qwen_image_edit import QwenImageEditPlus
from physedit.cache import Read, Write
from physedit.editor import Context, HistoryKind
from physedit.flow import Time
from physedit.options import Options, Preset
from physedit.pictures import Picture
from physedit.rollout import rollout

STATES = 4
INSTRUCTION = "Remove the bottom book and let the rest of the stack drop onto the table."
TEMPLATE_TOKENS = 12


class WithoutEncoders(Backbone):
    """Random latents and prompts, of the sizes that the real encoders give."""

    channels: int
    cell_pixels: int

    def encode(self, pictures: Tensor) -> Tensor:
        rows, columns = (side // self.cell_pixels for side in pictures.shape[-2:])
        return torch.randn(1, self.channels, rows, columns, device=self.device)

    def decode(self, latents: Tensor) -> Tensor:
        return torch.zeros(len(latents), 3, *latents.shape[-2:])

    def random_text(self, text: str, picture_tokens: int, width: int) -> Tensor:
        tokens = TEMPLATE_TOKENS + picture_tokens + len(text.split())
        return torch.randn(1, tokens, width, device=self.device, dtype=self.dtype)


class Qwen21(WithoutEncoders, QwenImage21):
    channels, cell_pixels = 64, 16

    def embed(self, text: str, pictures: Sequence[Picture]) -> Embedding:
        slots = torch.ones(1, pictures[0][0].numel() // 32**2, dtype=torch.bool, device=self.device)
        embedded = self.random_text(text, slots.numel(), self.network.config.context_in_dim)
        after = embedded.shape[1] - slots.numel() - TEMPLATE_TOKENS // 2
        return {"text": embedded, "slots": pad(slots, (TEMPLATE_TOKENS // 2, after))}


class StockQwen21(Qwen21):
    """As diffusers' pipeline samples: the first step fills the model's own prefix cache, and the others read it."""

    def denoise(self, *arguments: Any, **keywords: Any) -> Tensor:
        self.cache = QwenImage21KVCache(len(self.network.transformer_blocks))
        latent = super().denoise(*arguments, **keywords)
        del self.cache
        return latent

    def predict(self, latents: Tensor, time: Time, context: Context) -> Tensor:
        self.mode = "extract" if time == 1 else "cached"
        return super().predict(latents, time, context)

    def forward(self, latents: Tensor, times: Tensor, context: Context) -> Tensor:
        network = partial(self.network, kv_cache=self.cache, kv_cache_mode=self.mode)
        return run_transformer(network, [*context.references, latents], times, context.prompt)


class QwenEdit(WithoutEncoders, QwenImageEditPlus):
    channels, cell_pixels = 16, 8

    def embed(self, text: str, pictures: Sequence[Picture]) -> Embedding:
        return {"text": self.random_text(text, (384 // 28 + 1) ** 2, self.network.config.joint_attention_dim)}


@dataclass(frozen=True)
class Way:
    editor: Callable[[str, Any], Backbone]
    history: HistoryKind
    states: int
    preset: Preset = "exact"


@dataclass(frozen=True)
class Model:
    network: Callable[..., Any]
    depth: int
    ways: dict[str, Way]


MODELS = (
    Model(
        QwenImage21Transformer2DModel,
        32,
        {
            "qwen21_stock": Way(StockQwen21, "native", 1),
            "qwen21_chain": Way(StockQwen21, "native", STATES),
            "qwen21_refeed": Way(Qwen21, "native", STATES),
            "qwen21_exact_1": Way(Qwen21, "prefix", 1),
            "qwen21_exact_2": Way(Qwen21, "prefix", 2),
            "qwen21_exact_4": Way(Qwen21, "prefix", STATES),
            "qwen21_draft": Way(Qwen21, "prefix", STATES, "draft"),
            "qwen21_exact_8": Way(Qwen21, "prefix", 8),
        },
    ),
    Model(
        partial(QwenImageTransformer2DModel, zero_cond_t=True),
        60,
        {
            "edit_stock": Way(QwenEdit, "references", 1),
            # An adapter is merged into the weights as it loads, so the layout is all that it changes.
            "edit_draft": Way(QwenEdit, "blind", STATES, "draft"),
        },
    ),
)


class DistinctPasses:
    """Stands in for `predict`. It times each kind of pass once, and books that time again whenever the kind recurs."""

    def __init__(self, editor: Backbone, clock: Clock, repeats: int) -> None:
        self.predict, self.clock, self.repeats = editor.predict, clock, repeats
        self.first_step_differs = isinstance(editor, StockQwen21)
        self.known: dict[object, tuple[Tensor, float]] = {}
        self.booked = self.spent = 0.0

    def __call__(self, latents: Tensor, time: Time, context: Context) -> Tensor:
        cached_frames = len(context.hook.cache.entries) if isinstance(context.hook, Read | Write) else 0
        words = context.prompt["text"].shape if context.prompt else None
        first = self.first_step_differs and time == 1
        kind = type(context.hook), cached_frames, len(context.references), words, latents.shape, first
        if kind not in self.known:
            start = self.clock()
            self.known[kind] = timed(lambda: self.predict(latents, time, context), self.clock, self.repeats)
            self.spent += self.clock() - start
        velocity, seconds = self.known[kind]
        self.booked += seconds
        return velocity


def pipeline_of(network: Any) -> Any:
    scheduler = FlowMatchEulerDiscreteScheduler(use_dynamic_shifting=True)
    return SimpleNamespace(transformer=network, scheduler=scheduler, config=SimpleNamespace(sample_sigmas=None))


def run(editor: Backbone, way: Way, side: int, steps: int | None = None) -> None:
    options = Options(steps=steps, megapixels=side**2 / 1024**2, preset=way.preset)
    rollout(editor, torch.zeros(3, side, side), INSTRUCTION, states=way.states, options=options)


def measure(model: Model, device: torch.device, given: argparse.Namespace) -> dict[str, dict[str, float]]:
    with building_on(device):
        network = model.network(num_layers=given.layers or (model.depth if device.type == "cuda" else 1))
    kernels = DistinctKernels(clock_for(device, given.cpu_time))
    clock = FullDepthClock(kernels, network.transformer_blocks, model.depth)
    found: dict[str, dict[str, float]] = {}
    shortcut = kernels if device.type == "cpu" and not given.every_pass else nullcontext()
    for name, way in model.ways.items():
        for block in network.transformer_blocks:
            vars(block.attn).pop("forward", None)  # The last editor's interception.
        editor = way.editor(name, pipeline_of(network))
        editor.history = way.history
        if not found:
            run(editor, way, side=64, steps=2)  # Loads the kernels.
        passes = DistinctPasses(editor, clock, given.repeats)
        if not given.every_pass:
            editor.predict = passes  # type: ignore[method-assign]
        with peak_memory(device) as peak, shortcut:
            _, seconds = timed(partial(run, editor, way, given.side), clock)
        found[name] = {"seconds": seconds - passes.spent + passes.booked, "peak_gib": peak.gib}
        print(name, found[name], file=sys.stderr, flush=True)
    return found


def main() -> None:
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", type=int, default=1024, help="of the picture, in pixels")
    parser.add_argument("--layers", type=int, help="how many to build (default: all on a GPU, one on a CPU)")
    parser.add_argument("--repeats", type=int, default=2 if device.type == "cuda" else 1, help="of each kind of pass")
    parser.add_argument("--every-pass", action="store_true", help="run all the work, not one piece of each kind")
    parser.add_argument("--cpu-time", action="store_true", help="count CPU time, which a busy machine disturbs less")
    parser.add_argument("--json", action="store_true", help="print on one line")
    given = parser.parse_args()

    ways: dict[str, dict[str, float]] = {}
    for model in MODELS:
        ways |= measure(model, device, given)
        gc.collect()  # An intercepted layer refers to itself.
    seconds, peak = ({name: way[figure] for name, way in ways.items()} for figure in ("seconds", "peak_gib"))
    ratios = {
        "vs_refeed": seconds["qwen21_refeed"] / seconds["qwen21_exact_4"],
        "vs_chain": seconds["qwen21_chain"] / seconds["qwen21_draft"],
        "cost_qwen21": seconds["qwen21_draft"] / seconds["qwen21_stock"],
        "cost_adapter": seconds["edit_draft"] / seconds["edit_stock"],
    }
    by_states = {states: peak[f"qwen21_exact_{states}"] for states in (1, 2, STATES)}
    report(device, given, ways=ways, peak_gib_by_states=by_states, ratios=ratios)


if __name__ == "__main__":
    main()
