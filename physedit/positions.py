"""Moving a frame's tokens after the model has placed them.

Rotary embeddings compose: turning queries and keys by the angles of an offset equals giving the model other position
ids. So no host has to expose its ids, and every host puts a frame in the same place.
"""

from dataclasses import dataclass
from functools import lru_cache

import torch
from torch import Tensor

from .families import Family
from .pictures import Size


@dataclass(frozen=True)
class Rope:
    """A model's rotary embedding. The first three axes are frame, row and column."""

    axes: tuple[int, ...]
    theta: float


@dataclass(frozen=True)
class Placement:
    """Where a frame belongs, given that the model treats it as a stock target."""

    family: Family
    rope: Rope
    offset: int
    """Along the frame axis."""
    grid: Size
    """The frame's size in tokens."""
    source_grid: Size
    """A smaller frame is spread over this, or it would read as a crop of the source."""

    @property
    def tokens(self) -> int:
        return self.grid[0] * self.grid[1]

    def apply(self, heads: Tensor) -> Tensor:
        """Turn queries or keys, shaped (batch, heads, text then frame tokens, channels)."""
        turns = _turns(self, heads.shape[2] - self.tokens, heads.device)
        pairs = torch.view_as_complex(heads.float().unflatten(-1, (-1, 2)))
        return torch.view_as_real(pairs * turns).flatten(-2).to(heads.dtype)


# Every layer and step asks for the same table. It may be built while sampling and reused while training.
@lru_cache(maxsize=16)
@torch.inference_mode(False)
def _turns(placement: Placement, text_tokens: int, device: torch.device) -> Tensor:
    family, rope = placement.family, placement.rope
    rows, columns = (
        _spread(*sides, family.centred) for sides in zip(placement.grid, placement.source_grid, strict=True)
    )
    moves = torch.zeros(text_tokens + placement.tokens, len(rope.axes), dtype=torch.float64)
    moves[text_tokens:, 0] = placement.offset
    moves[text_tokens:, 1:3] = torch.cartesian_prod(rows, columns)
    if family.follows_text:
        # Only differences matter, so moving everything back frees the cached keys from the prompt's length.
        moves[:, 0] -= text_tokens
    frequencies = [rope.theta ** -(torch.arange(0, size, 2, dtype=torch.float64) / size) for size in rope.axes]
    angles = torch.cat([torch.outer(*pair) for pair in zip(moves.T, frequencies, strict=True)], dim=1)
    return torch.polar(torch.ones_like(angles), angles).to(device, torch.complex64)


def _spread(count: int, source_count: int, centred: bool) -> Tensor:
    """How far each of `count` rows must move to lie over the part of the source that it shows."""
    index = torch.arange(count, dtype=torch.float64)
    move = (index + 0.5) * source_count / count - 0.5 - index
    return move + (count + 1) // 2 - (source_count + 1) // 2 if centred else move
