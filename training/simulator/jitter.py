"""The unsteadiness of generated video, which a consistency loss is there to keep out of a model."""

from random import Random

import torch
from torch.nn.functional import affine_grid, grid_sample

from physedit.pictures import Picture, size_of

_SHIFT_PIXELS = 0.6
_ZOOM = 0.005
_FLICKER = 0.03
_TINT = 0.01


def jitter(picture: Picture, seed: int) -> Picture:
    """Shift and zoom a picture by under a pixel at 64 px, and let its brightness and colour flicker."""
    random = Random(seed)
    zoom = 1 + random.uniform(-_ZOOM, _ZOOM)
    down, right = (random.uniform(-_SHIFT_PIXELS, _SHIFT_PIXELS) * 2 / side for side in size_of(picture))
    motion = picture.new_tensor([[[zoom, 0, right], [0, zoom, down]]])
    grid = affine_grid(motion, [1, *picture.shape], align_corners=False)
    moved = grid_sample(picture[None], grid, padding_mode="border", align_corners=False)[0]
    brightness = 1 + random.uniform(-_FLICKER, _FLICKER)
    gains = picture.new_tensor([brightness + random.uniform(-_TINT, _TINT) for _ in range(3)])
    return torch.clamp(moved * gains[:, None, None], 0, 1)
