"""What really changed between two aligned pictures.

An editor redraws every pixel, and errs most where the picture is busy. So each difference is measured in units of the
noise that this pair shows on untouched ground of the same busyness: sharply for thin things, blurred for faint ones.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from ..pictures import Mask, Picture, size_of
from .filters import blur, close, connected, detail, grow, rescale, shrink

SURE, LIKELY, POSSIBLE = 7.0, 3.5, 2.5  # in units of the median noise
SPECK = 0.7  # the mean excess over LIKELY, within a few pixels, below which a lone change is the editor's slip


@dataclass(frozen=True)
class Bounds:
    """What noise can be. It is fitted as a floor plus a slope times the texture."""

    least: float
    """The lowest floor, so that what nobody could see is no change."""
    most: float
    """The highest floor, so that a change everywhere cannot pass for noise."""
    steepest: float


SCALES = {  # by the blur, in pixels
    1: Bounds(0.9 / 255, 4 / 255, 0.5),
    3: Bounds(0.55 / 255, 2 / 255, 0.2),
    8: Bounds(0.25 / 255, 1.5 / 255, 0.1),
}


def reach_of(picture: Tensor) -> float:
    """The distance in pixels over which regions are tidied and faded: 1 % of the frame."""
    return max(1.5, math.sqrt(math.prod(size_of(picture))) / 100)


def texture_of(original: Picture, edited: Picture) -> Tensor:
    """How busy both pictures are. An edge that only one of them has is a change, and excuses nothing."""
    return blur(detail(torch.stack([original.mean(0), edited.mean(0)]), 2).square_(), 2).amin(0).sqrt_()


def expected_noise(sizes: Tensor, texture: Tensor, untouched: Mask, bounds: Bounds) -> Tensor:
    """The line through the median of `sizes` on the plainest half of the untouched ground and on the busiest tenth."""
    stride = sizes.numel() // 20_000 | 1
    trusted = rescale(untouched, size_of(sizes)).flatten()[::stride] > 0.1
    sizes, textures = sizes.flatten()[::stride][trusted], texture.flatten()[::stride][trusted]
    if len(sizes) < 20:
        return torch.full_like(texture, bounds.least)
    plain, busy = textures <= textures.median(), textures >= textures.quantile(0.9)
    rise = sizes[busy].median() - sizes[plain].median()
    run = textures[busy].median() - textures[plain].median()
    slope = (rise / (run + 1 / 255)).clamp(bounds.steepest / 5, bounds.steepest)
    return (sizes[plain] - slope * textures[plain]).median().clamp(bounds.least, bounds.most) + slope * texture


def find_change(difference: Tensor, texture: Tensor, untouched: Mask, seeds: Tensor) -> Tensor:
    """The sure changes and `seeds`, each followed outwards for as long as a change is likely."""
    score = torch.stack([_score(difference, texture, untouched, scale) for scale in SCALES]).amax(0)
    solid = blur((score - LIKELY).clamp_min_(0), 4) > SPECK
    found, reach = connected(score > LIKELY, seeds | ((score > SURE) & solid)), reach_of(seeds)
    # Consequences gather around their cause, so less evidence will do there.
    near = grow(found, 3 * reach) & (score > POSSIBLE)
    return close(connected(near, found), reach)


def _score(difference: Tensor, texture: Tensor, untouched: Mask, scale: int) -> Tensor:
    """The difference at one of `SCALES`, in units of the noise."""
    sigma = min(scale, 2 * reach_of(texture))  # or on a small picture a change would smear over half the frame
    step = max(1, sigma / 1.5)
    sizes = blur(shrink(difference, step), sigma / step).square_().mean(0).sqrt_()
    noise = expected_noise(sizes, blur(shrink(texture, step), sigma / step), untouched, SCALES[scale])
    if scale < max(SCALES):
        # Editors also redraw the grain of one surface and not the next. A real thing stands out from its surroundings.
        noise = blur((sizes + 1e-4).log_(), 12).exp_().clamp(noise, 2.5 * noise)
    return rescale(sizes / noise, size_of(texture))
