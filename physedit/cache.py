"""The KV cache, and the three things that a model pass can do with it.

A host intercepts each joint attention layer, after the rotary embedding, and hands its queries, keys and values to an
`AttentionHook`. All are (batch, heads, tokens, channels), with any text first and the frame last.
"""

from dataclasses import dataclass, field
from typing import Protocol

import torch
from torch import Tensor

from .positions import Placement

type Entry = dict[int, tuple[Tensor, Tensor]]
"""One frame's keys and values, by layer."""

type Heads = tuple[Tensor, Tensor, Tensor]


def match_batch(tensor: Tensor, rows: int) -> Tensor:
    """Let one row serve a whole group, such as the candidates that share a source."""
    if len(tensor) in (1, rows):
        return tensor.expand(rows, *tensor.shape[1:])
    return tensor.repeat_interleave(rows // len(tensor), dim=0)


@dataclass(frozen=True, eq=False)
class KVCache:
    """Finished frames. Appending makes a new cache that shares the old entries, so a fork costs nothing and a pass
    that gradient checkpointing runs again sees what it saw the first time."""

    entries: tuple[Entry, ...] = ()

    def appended(self, entry: Entry) -> "KVCache":
        return KVCache((*self.entries, entry))

    def before(self, layer: int, keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
        """The cached keys and values, followed by these."""

        def joined(part: int, new: Tensor) -> Tensor:
            old = (entry[layer][part].to(new, non_blocking=new.is_cuda) for entry in self.entries)
            return torch.cat([*(match_batch(tensor, len(new)) for tensor in old), new], dim=2)

        return joined(0, keys), joined(1, values)

    def bytes_on(self, device: torch.device) -> int:
        tensors = (tensor for entry in self.entries for pair in entry.values() for tensor in pair)
        return sum(tensor.nbytes for tensor in tensors if tensor.device.type == device.type)

    def release(self) -> None:
        """Free the tensors now, in every fork too, even if a traceback still refers to the cache."""
        for entry in self.entries:
            entry.clear()


class AttentionHook(Protocol):
    def __call__(self, layer: int, queries: Tensor, keys: Tensor, values: Tensor) -> Heads: ...


@dataclass(frozen=True)
class Read:
    """A denoising step: the text and the noisy state see the cache and each other. Equal ones can share a batch."""

    cache: KVCache
    placement: Placement

    def __call__(self, layer: int, queries: Tensor, keys: Tensor, values: Tensor) -> Heads:
        return self.placement.apply(queries), *self.cache.before(layer, self.placement.apply(keys), values)


@dataclass(frozen=True, eq=False)
class Write:
    """A clean frame sees the cache and itself, but no text, and leaves its keys and values in `entry`."""

    cache: KVCache
    placement: Placement
    offload: bool = False
    entry: Entry = field(default_factory=dict)

    def __call__(self, layer: int, queries: Tensor, keys: Tensor, values: Tensor) -> Heads:
        frame = slice(-self.placement.tokens, None)
        keys, values = self.placement.apply(keys)[:, :, frame], values[:, :, frame]
        # When gradient checkpointing runs the layer again, the tensors that the graph knows must stay.
        self.entry.setdefault(layer, (_stored(keys, self.offload), _stored(values, self.offload)))
        return self.placement.apply(queries), *self.cache.before(layer, keys, values)


@dataclass(frozen=True, eq=False)
class Prefill:
    """A stock pass of a model that is causal already, which leaves all that precedes its target in `entry`."""

    target_tokens: int
    offload: bool = False
    entry: Entry = field(default_factory=dict)

    def __call__(self, layer: int, queries: Tensor, keys: Tensor, values: Tensor) -> Heads:
        # Such a model attends block by block. The target comes last, and only it sees every key.
        if queries.shape[2] == self.target_tokens:
            prefix = slice(-self.target_tokens)
            kept = _stored(keys[:, :, prefix], self.offload), _stored(values[:, :, prefix], self.offload)
            if layer not in self.entry or self.entry[layer][0].shape[2] < kept[0].shape[2]:
                self.entry[layer] = kept
        return queries, keys, values


def _stored(tensor: Tensor, offload: bool) -> Tensor:
    """A copy, since a view would keep the layer's whole projection alive. Pinned memory uploads while layers run."""
    if offload:
        return torch.empty(tensor.shape, dtype=tensor.dtype, pin_memory=tensor.is_cuda).copy_(tensor)
    return tensor.clone()
