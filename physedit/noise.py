"""Seeds derived from what the noise is for, so that no two purposes share any."""

import hashlib

import torch
from torch import Tensor

from .pictures import Picture, to_pil


def derive_seed(*purpose: int | str) -> int:
    return int.from_bytes(hashlib.sha256(repr(purpose).encode()).digest()[:8]) >> 1


def fingerprint(picture: Picture) -> str:
    """Names a picture by its 8-bit content, which survives a trip through a PNG file."""
    return hashlib.sha256(to_pil(picture).tobytes()).hexdigest()


def state_seed(seed: int, source: Picture, state: int, candidate: int = 0) -> int:
    """The source counts too: a result edited again with the noise that made it comes back as a harsh near-copy."""
    return derive_seed(seed, fingerprint(source), state, candidate)


def seeded_noise(shape: tuple[int, ...], seed: int) -> Tensor:
    """Drawn on the CPU, so that a seed means the same on every device."""
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))
