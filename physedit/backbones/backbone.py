"""An editor that runs on diffusers, and so can also be trained."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ..cache import match_batch
from ..checkpoint import Card, read_card, read_tensors
from ..editor import Context, Editor
from ..errors import PhysEditError
from ..flow import Time
from .interception import hooked, intercept

type Embedding = dict[str, Tensor]
"""A backbone's prompt. Every tensor has the batch first, and none is padded, so no pass needs a mask."""


class Backbone(Editor):
    """Latents are float32, scaled as the network takes them."""

    has_encoders = True
    """False if `encode` and `embed` cost next to nothing, and `embed` looks at no picture."""
    onload_device: torch.device | None = None
    """Where the network runs, if its weights wait on the CPU."""

    def __init__(self, name: str, network: Any) -> None:
        self.name = name
        self.network = network.eval().requires_grad_(False)
        self.defaults = self.family.sampling
        intercept(self.attention_layers())

    @abstractmethod
    def attention_layers(self) -> Sequence[Any]:
        """The modules in which text and pictures attend to each other, in order."""

    @abstractmethod
    def forward(self, latents: Tensor, times: Tensor, context: Context) -> Tensor:
        """Call the network. Every tensor is on its device and has one row for each latent."""

    @property
    def device(self) -> torch.device:
        # The network's own `device` and `dtype` walk every module, which takes milliseconds.
        return self.onload_device or next(self.network.parameters()).device

    @property
    def dtype(self) -> torch.dtype:
        dtype: torch.dtype = next(self.network.parameters()).dtype
        return dtype

    def predict(self, latents: Tensor, time: Time, context: Context) -> Tensor:
        device, dtype = self.device, self.dtype

        def ready(tensor: Tensor) -> Tensor:
            return match_batch(tensor.to(device, dtype if tensor.is_floating_point() else tensor.dtype), len(latents))

        prepared = Context(
            None if context.prompt is None else {name: ready(part) for name, part in context.prompt.items()},
            tuple(map(ready, context.references)),
            source=None if context.source is None else ready(context.source),
        )
        times = torch.as_tensor(time, dtype=torch.float32, device=device).flatten().expand(len(latents))
        with hooked(context.hook):
            return self.forward(ready(latents), times, prepared).to(latents)

    def must_offload(self, tokens: int) -> bool:
        if self.device.type != "cuda":
            return False
        width = self.attention_layers()[0].to_k.out_features
        cache_bytes = 2 * len(self.attention_layers()) * tokens * width * self.dtype.itemsize
        idle = torch.cuda.memory_reserved(self.device) - torch.cuda.memory_allocated(self.device)
        # Activations, and one layer's joined keys, need room beside the cache.
        return bool(1.25 * cache_bytes + 2**31 > torch.cuda.mem_get_info(self.device)[0] + idle)

    def park_encoders(self) -> None:
        """Take the text encoder off the GPU, once every prompt is embedded."""

    @torch.no_grad()
    def apply_weights(self, path: Path) -> None:
        """Take on a weights file from our trainers. Nothing changes unless every tensor in it has its place."""
        card, tensors = read_card(path), read_tensors(path)
        self.require_fit(tensors, card, path)
        if card.kind == "full":
            self.network.load_state_dict(tensors)
        else:
            own = self.network.state_dict()
            for name, factors in _lora_factors(tensors).items():
                up, down = (tensors[factor].to(own[name].device, torch.float32) for factor in factors)
                own[name].copy_(own[name].float() + up @ down)
        card.configure(self)
        self.name = f"{self.name} + {path.name}"

    def require_fit(self, tensors: Mapping[str, Tensor], card: Card, path: Path) -> None:
        card.require_family(self.family, path)
        own = self.network.state_dict()
        shapes: dict[str, tuple[int, ...]]
        if card.kind == "full":
            unmatched = own.keys() - tensors.keys()
            shapes = {name: tuple(tensor.shape) for name, tensor in tensors.items()}
        else:
            factors = _lora_factors(tensors)
            unmatched = tensors.keys() ^ {name for pair in factors.values() for name in pair}
            whole = {name: pair for name, pair in factors.items() if unmatched.isdisjoint(pair)}
            shapes = {name: _product_shape(tensors[up], tensors[down]) for name, (up, down) in whole.items()}
        unmatched |= {name for name, shape in shapes.items() if name not in own or own[name].shape != shape}
        if unmatched:
            raise PhysEditError(
                f"{path}: {len(unmatched)} tensors do not fit {self.name}, such as {min(unmatched)}. "
                f"It was trained on {card.base or 'another model'}."
            )


def _lora_factors(tensors: Mapping[str, Tensor]) -> dict[str, tuple[str, str]]:
    """For each weight that a LoRA changes, the names of the two matrices whose product is the change."""
    modules = {name.rsplit(".", 2)[0] for name in tensors}
    return {f"{module}.weight": (f"{module}.lora_B.weight", f"{module}.lora_A.weight") for module in modules}


def _product_shape(up: Tensor, down: Tensor) -> tuple[int, ...]:
    """Empty if the two do not multiply."""
    return (len(up), down.shape[1]) if up.ndim == down.ndim == 2 and up.shape[1] == len(down) else ()
