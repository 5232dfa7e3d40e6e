"""Local averages and shapes of regions. Distances are in pixels, and the last two axes are height and width."""

import math

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor
from torch.nn.functional import interpolate, pad

from ..pictures import Size, size_of


def fit_within(size: Size, pixels: int) -> Size:
    """`size`, shrunk if need be to about that many pixels."""
    scale = min(1.0, math.sqrt(pixels / math.prod(size)))
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


def rescale(planes: Tensor, size: Size) -> Tensor:
    """Stretch signed values to `size` without overshoot."""
    if size_of(planes) == size:
        return planes
    batch = planes.reshape(1, -1, *size_of(planes))
    shrinking = math.prod(size) < math.prod(size_of(planes))
    return interpolate(batch, size, mode="bilinear", antialias=shrinking).reshape(*planes.shape[:-2], *size)


def shrink(planes: Tensor, factor: float) -> Tensor:
    height, width = size_of(planes)
    return rescale(planes, (math.ceil(height / factor), math.ceil(width / factor)))


def blur(planes: Tensor, sigma: float) -> Tensor:
    """A Gaussian blur. A wide one is computed on a smaller copy, so the cost does not grow with `sigma`."""
    if sigma >= 3:
        return rescale(blur(shrink(planes, sigma / 1.5), 1.4), size_of(planes))
    reach = math.ceil(2.5 * sigma)
    batch = pad(planes.reshape(1, -1, *size_of(planes)), [reach] * 4, mode="replicate")
    taps = (torch.arange(-reach, reach + 1) / sigma).square().div(-2).softmax(0).tolist()
    # On a CPU, summing shifted copies is several times quicker than conv2d on so few channels.
    for axis in (-2, -1):
        shifted = [batch.narrow(axis, start, planes.shape[axis]) for start in range(len(taps))]
        batch = shifted[0] * taps[0]
        for copy, tap in zip(shifted[1:], taps[1:], strict=True):
            batch.add_(copy, alpha=tap)
    return batch.reshape(planes.shape)


def detail(planes: Tensor, sigma: float) -> Tensor:
    return planes - blur(planes, sigma)


def correlation(first: Tensor, second: Tensor, sigma: float, floor: float) -> Tensor:
    """Local correlation of two layers of detail. It fades to 0 where they are weaker than `floor`."""
    product, first_energy, second_energy = blur(torch.stack([first * second, first**2, second**2]), sigma)
    return product / ((first_energy * second_energy).sqrt() + floor**2)


def spread(values: Tensor, known: Tensor) -> Tensor:
    """Keep `values` where `known` is 1, and continue them smoothly to where it is 0."""
    if max(size_of(known)) == 1:
        return values * (known > 0)
    weight = shrink(known, 2)
    coarse = spread(shrink(values * known, 2) / weight.clamp_min(1e-6), (2 * weight).clamp_max(1))
    return torch.lerp(rescale(coarse, size_of(known)), values, known)


def grow(region: Tensor, distance: float) -> Tensor:
    return torch.from_numpy(ndimage.maximum_filter(region.numpy(), 2 * round(distance) + 1, mode="nearest"))


def close(region: Tensor, distance: float) -> Tensor:
    """Bridge the gaps and fill the holes that are narrower than twice `distance`."""
    return ~grow(~grow(region, distance), distance)


def connected(region: Tensor, seeds: Tensor) -> Tensor:
    """`seeds`, and the parts of `region` that touch them."""
    labels, count = ndimage.label((region | seeds).numpy(), np.ones((3, 3)))
    seeded = np.zeros(count + 1, bool)
    seeded[labels[seeds.numpy()]] = True
    return torch.from_numpy(seeded[labels])


def holes(region: Tensor, share: float) -> Tensor:
    """The gaps that `region` encloses, each smaller than that share of the frame."""
    labels, _ = ndimage.label(np.pad(~region.numpy(), 1, constant_values=True))
    small = np.bincount(labels.ravel()) < share * region.numel()
    small[[0, labels[0, 0]]] = False
    return torch.from_numpy(small[labels[1:-1, 1:-1]])


def feather(region: Tensor, distance: float) -> Tensor:
    """Exactly 1 in `region`, falling smoothly to exactly 0 at about `distance` from it."""
    return blur(grow(region, distance / 2).float(), distance / 4).sub_(0.05).div_(0.9).clamp_(0, 1).maximum(region)
