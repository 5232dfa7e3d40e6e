"""What really changed between two aligned pictures.

An editor redraws every pixel, and errs most where the picture is busy. So each difference is measured in units of the
noise that this pair shows on untouched ground of the same busyness: sharply for thin things, and blurred for faint ones.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from ..pictures import Mask, Picture, size_of
from .filters import blur, close, connected, detail, rescale, shrink

SURE, LIKELY = 7.0, 3.5  # in units of the median noise


@dataclass(frozen=True)
class Scale:
    sigma: float
    """The blur, in pixels."""
    least: float
    """The noise is never taken to be lower, so that what nobody could see is no change."""
    most: float
    """Nor higher on plain ground, so that a change everywhere cannot pass for noise."""
    most_per_texture: float


FINE = Scale(1.0, least=0.9 / 255, most=4 / 255, most_per_texture=0.5)
MIDDLE = Scale(3.0, least=0.55 / 255, most=2 / 255, most_per_texture=0.2)
COARSE = Scale(8.0, least=0.35 / 255, most=1.5 / 255, most_per_texture=0.1)


def reach_of(picture: Tensor) -> float:
    """The distance in pixels over which regions are tidied and faded: 1 % of the frame."""
    return max(1.5, math.sqrt(math.prod(size_of(picture))) / 100)


def texture_of(original: Picture, edited: Picture) -> Tensor:
    """How busy both pictures are. An edge that only one of them has is a change, and excuses nothing."""
    return torch.minimum(*(blur(detail(picture, 2).square_().mean(0), 2) for picture in (original, edited))).sqrt()


def significance(difference: Tensor, texture: Tensor, untouched: Mask, scale: Scale) -> Tensor:
    """The size of `difference` at each pixel, as a multiple of the noise expected there."""
    step = max(1, scale.sigma / 1.5)
    size = blur(shrink(difference, step), scale.sigma / step).square_().mean(0).sqrt_()
    texture = blur(shrink(texture, step), scale.sigma / step)
    stride = max(1, size.numel() // 20_000) | 1
    trusted = shrink(untouched, step).flatten()[::stride] > 0.1
    floor, slope = _fit_noise(size.flatten()[::stride][trusted], texture.flatten()[::stride][trusted], scale)
    return rescale(size / (floor + slope * texture), size_of(difference))


def _fit_noise(sizes: Tensor, textures: Tensor, scale: Scale) -> tuple[float, float]:
    """The line through the median difference on the plainest half of the ground and on the busiest tenth."""
    if len(sizes) < 20:
        return scale.least, 0.0
    plain, busy = textures <= textures.median(), textures >= textures.quantile(0.9)
    rise = sizes[busy].median() - sizes[plain].median()
    run = textures[busy].median() - textures[plain].median()
    slope = (rise / (run + 1 / 255)).clamp(scale.most_per_texture / 5, scale.most_per_texture)
    floor = (sizes[plain] - slope * textures[plain]).median().clamp(scale.least, scale.most)
    return float(floor), float(slope)


def find_change(difference: Tensor, texture: Tensor, untouched: Mask, seeds: Tensor) -> Tensor:
    """The sure changes and `seeds`, each followed outwards for as long as a change is likely."""
    scores = [significance(difference, texture, untouched, scale) for scale in (FINE, MIDDLE, COARSE)]
    score = torch.stack(scores).amax(0)
    return close(connected(score > LIKELY, (score > SURE) | seeds), reach_of(score))
