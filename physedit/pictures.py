"""Pictures in memory."""

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn.functional import interpolate

type Picture = Tensor
"""RGB as (3, height, width) float32 in 0..1, on the CPU."""

type Mask = Tensor
"""(height, width) float32 in 0..1, on the CPU."""

type Size = tuple[int, int]
"""(height, width)."""


def size_of(picture: Tensor) -> Size:
    return picture.shape[-2], picture.shape[-1]


def resize(picture: Tensor, size: Size) -> Tensor:
    """Stretch a picture or mask to `size`. Edges map to edges, so resizing back undoes it with no shift or crop."""
    if size_of(picture) == size:
        return picture
    planes = picture.reshape(1, -1, *size_of(picture))
    return interpolate(planes, size, mode="bicubic", antialias=True).clamp_(0, 1).reshape(*picture.shape[:-2], *size)


def to_pil(picture: Tensor) -> Image.Image:
    """An 8-bit image of a picture (RGB) or a mask (greyscale)."""
    levels = picture.detach().mul(255).round_().clamp_(0, 255).to("cpu", torch.uint8)
    return Image.fromarray((levels.permute(1, 2, 0) if levels.ndim == 3 else levels).numpy())


def from_pil(image: Image.Image) -> Picture:
    return torch.from_numpy(np.array(image.convert("RGB"))).permute(2, 0, 1).float().div_(255)
