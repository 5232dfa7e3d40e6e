"""Carrying a change over to the full-size original: as light where the surface stayed, as pixels where it did not."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ..pictures import Mask, Picture, resize, size_of
from .change import Bounds, expected_noise, reach_of
from .filters import blur, close, connected, correlation, detail, feather, holes, rescale, spread

LIGHT_SIGMA = 2.5  # pixels
BLACK = 0.02  # keeps ratios finite
MAX_GAIN = 2.5  # more would turn a dark surface's noise into speckle, so the rest is added
BAND = 32  # rows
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


def composite(original: Picture, edited: Picture, light: Light, replaced: Tensor, change: Mask) -> Picture:
    """Blend at the size of `original` and `change`. Where `change` is 0 the result is exactly the original."""
    height, _ = size_of(original)
    # The light was measured through a blur, so it is wrong for a few pixels around what was replaced.
    replaced = feather(replaced, max(reach_of(replaced), 3 * LIGHT_SIGMA))
    # Stretched down now and across band by band, which keeps a large photo in the cache and skips what is untouched.
    layers = [rescale(layer, (height, layer.shape[-1])) for layer in (light.gain, light.offset, replaced)]
    edited = resize(edited, (height, edited.shape[-1]))
    result = original.clone(memory_format=torch.contiguous_format)
    for top in range(0, height, BAND):
        rows = slice(top, top + BAND)
        if change[rows].max() > 0:
            band = result[:, rows]
            gain, offset, taken = (rescale(layer[..., rows, :], size_of(band)) for layer in layers)
            relit = torch.addcmul(offset, gain, band)
            band.lerp_(relit.lerp_(resize(edited[:, rows], size_of(band)), taken).clamp_(0, 1), change[rows])
    return result
