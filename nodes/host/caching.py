"""Putting an `AttentionHook` inside a ComfyUI model, and telling the memory manager what the cache takes."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from comfy import model_management
from comfy.patcher_extension import WrappersMP, add_wrapper
from torch import Tensor
from torch.nn.functional import pad

from ...physedit.cache import AttentionHook, Read, Write
from ...physedit.errors import PhysEditError
from ...physedit.positions import Rope

HOOK = "physedit_hook"
"""The name under which a conditioning carries its hook to the model."""

_OVERRIDE = "optimized_attention_override"


@dataclass(frozen=True)
class Layout:
    """What the cache has to know of a network."""

    rope: Rope
    layers: int
    """Those in which text and pictures attend to each other."""
    key_width: int
    text_width: int
    refiners: int = 0
    """Attention layers that run before the joint ones."""

    def blank_prompt(self) -> list[Any]:
        """One token, for a pass whose text nothing sees."""
        return [[torch.zeros(1, 1, self.text_width), {"attention_mask": torch.ones(1, 1, dtype=torch.long)}]]

    def bytes_per_layer(self, model: Any, tokens: int) -> int:
        return 2 * tokens * self.key_width * int(model.model.get_dtype_inference().itemsize)

    def fits_beside(self, model: Any, tokens: int) -> bool:
        """Whether the device holds the whole model, its activations, this cache and one layer's joined keys."""
        cache = (self.layers + 2) * self.bytes_per_layer(model, tokens)
        needed = model.model_size() + model_management.minimum_inference_memory() + cache
        return bool(needed <= model_management.get_total_memory(model.load_device))

    def install(self, options: dict[str, Any], hook: AttentionHook | None) -> None:
        """Make one sampling run obey the hooks in its conditionings, of which this is the largest."""
        assert isinstance(hook, Read | Write)
        add_wrapper(WrappersMP.APPLY_MODEL, self._run_hooked, options, is_model_options=True)
        add_wrapper(WrappersMP.PREPARE_SAMPLING, partial(self._make_room, hook), options, is_model_options=True)

    def _make_room(
        self, hook: Read | Write, prepare: Any, model: Any, shape: Sequence[int], *arguments: Any, **keywords: Any
    ) -> Any:
        """What is written already shows as used memory. This adds what the run is about to take."""
        cached = sum(entry[0][0].shape[2] for entry in hook.cache.entries)
        coming = 2 * self.bytes_per_layer(model, cached + hook.placement.tokens)
        if isinstance(hook, Write) and not hook.offload:
            coming += self.layers * self.bytes_per_layer(model, hook.placement.tokens)
        # The manager takes no number of bytes, but its estimate grows in step with the latent's width.
        wider = math.ceil(shape[-1] * (1 + coming / model.model.memory_required(shape)))
        return prepare(model, (*shape[:-1], wider), *arguments, **keywords)

    def _run_hooked(
        self,
        run: Any,
        noisy: Tensor,
        times: Tensor,
        concat: Any,
        text: Any,
        control: Any,
        options: Any,
        **keywords: Any,
    ) -> Any:
        attention = _HookedAttention(keywords.pop(HOOK), self, options.get(_OVERRIDE))
        output = run(noisy, times, concat, text, control, options | {_OVERRIDE: attention}, **keywords)
        if attention.layer != self.layers:
            raise _conflict("A node that skips or replaces the model's layers")
        return output


class _HookedAttention:
    """Stands in for attention during one model pass, and counts the layers as they come."""

    def __init__(self, hook: AttentionHook, layout: Layout, earlier: Callable[..., Tensor] | None) -> None:
        self.hook, self.layers, self.layer = hook, layout.layers, -layout.refiners
        # There is one slot for an override, and a node such as Sage Attention may have held it.
        self.earlier = earlier

    @torch.compiler.disable
    def __call__(
        self,
        attend: Callable[..., Tensor],
        queries: Tensor,
        keys: Tensor,
        values: Tensor,
        heads: int,
        mask: Tensor | None = None,
        **keywords: Any,
    ) -> Tensor:
        if 0 <= self.layer < self.layers:
            queries, keys, values = self.hook(self.layer, queries, keys, values)
            if mask is not None:
                mask = pad(mask, (keys.shape[2] - mask.shape[-1], 0))
        self.layer += 1
        attend = attend if self.earlier is None else partial(self.earlier, attend)
        return attend(queries, keys, values, heads, mask=mask, **keywords)


def require_no_rival_cache(model: Any) -> None:
    options = model.model_options["transformer_options"]
    if "easycache" in options:
        raise _conflict("EasyCache or LazyCache")
    if any(type(patch).__name__ == "KV_Attn_Input" for patch in options.get("patches", {}).get("attn1_patch", ())):
        raise _conflict("Flux KV Cache")


def _conflict(node: str) -> PhysEditError:
    return PhysEditError(f"{node} conflicts with the cache of a cDiT adapter. Take that node off the model.")
