"""Carrying a change over to the full-size original: as light where the surface stayed, as pixels where it did not."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ..pictures import Mask, Picture, resize, size_of
from .change import Bounds, expected_noise, reach_of
from .filters import blur, close, connected, correlation, detail, holes, rescale, spread

LIGHT_SIGMA = 2.5  # pixels
BLACK = 0.02  # keeps ratios finite
MAX_GAIN = 2.5  # more would turn a dark surface's noise into speckle, so the rest is added
GLARING = 0.07  # no busyness excuses more, or a smooth gain would draw a halo along a sharp edge
MISMATCH = Bounds(0.35 / 255, 3 / 255, 0.4)


@dataclass(frozen=True)
class Light:
    """A smooth change of lighting: `gain * original + offset`."""

    gain: Tensor
    offset: Tensor


def fit_light(original: Picture, edited: Picture, covered: Tensor) -> Light:
    before, after = (blur(picture, LIGHT_SIGMA) for picture in (original, edited))
    gain = ((after + BLACK) / (before + BLACK)).clamp_(0, MAX_GAIN)
    return Light(*spread(torch.stack([gain, after - gain * before]), covered.float()))


def find_replaced(
    original: Picture, edited: Picture, light: Light, changed: Tensor, texture: Tensor, untouched: Mask
) -> Tensor:
    """The part of `changed` that light does not explain, where the original's detail would be a ghost."""
    relit = torch.addcmul(light.offset, light.gain, original)
    error = blur(edited - relit, 0.8)
    mismatch = blur(error.square().mean(0), 2).sqrt_()
    low, high = light.gain.clamp_min(1e-3).log().aminmax(dim=0)
    strength = torch.maximum(high, -low)
    greys = detail(blur(torch.stack([original.mean(0), edited.mean(0)]), 0.7), 2)
    likeness = correlation(greys[0], greys[1], 4, 0.5 / 255)
    # Under a strong new light, an editor keeps a surface's pattern but not its exact contrast.
    allowance = 1 + 2 * strength.clamp_max(1) * ((likeness - 0.6) / 0.2).clamp_(0, 1)
    score = mismatch / (expected_noise(mismatch, texture, untouched, MISMATCH) * allowance)
    # Inside a plain object there is no detail to disagree, but the colour jumps as no shadow's does.
    recoloured = ((high - low > 0.25) | (strength > 0.9)) & (likeness < 0.6)
    sure = changed & ((score > 3) | (error.abs_().amax(0) > GLARING))
    doubtful = changed & ((score > 1.7) | recoloured)
    # What an object encloses, such as the spokes of a wheel, goes with it.
    replaced = close(connected(doubtful | holes(changed, 0.03), sure), 1.5 * reach_of(changed))
    return replaced | holes(replaced, 0.005)


def composite(original: Picture, edited: Picture, light: Light, replaced: Mask, change: Mask) -> Picture:
    """Blend at the size of `original` and `change`. Where `change` is 0 the result is exactly the original."""
    size = size_of(original)
    replaced = rescale(replaced, size)
    result = torch.empty(3, *size)
    # One channel at a time, so that a large photo needs little more memory than the result.
    for before, after, gain, offset, out in zip(original, edited, light.gain, light.offset, result, strict=True):
        torch.addcmul(rescale(offset, size), rescale(gain, size), before, out=out)
        out.lerp_(resize(after, size), replaced).clamp_(0, 1)
        torch.lerp(before, out, change, out=out)
    return result
