"""Made-up photos, and an editor that mistreats them as real ones do. Built on scipy, so it shares no code with ours."""

import numpy as np
import torch
from scipy import ndimage

from physedit.pictures import resize

SIZE = (384, 512)


def grain(size, sigma, seed=0):
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).standard_normal(size, np.float32), sigma)
    return torch.from_numpy(noise / noise.std())


def wall(size=SIZE, colour=(0.62, 0.55, 0.45)):
    return torch.tensor(colour)[:, None, None].repeat(1, *size)


def box(left, top, right, bottom, size=SIZE):
    """A mask, with edges given as shares of the frame."""
    y, x = ((torch.arange(length) + 0.5) / length for length in size)
    return ((y > top) & (y < bottom))[:, None] * ((x > left) & (x < right)).float()


def pool(x, y, radius, size=SIZE):
    """A round mask that is 1 within `radius` and fades out by twice that."""
    rows, columns = (torch.linspace(0, 1, length) for length in size)
    fade = (2 - torch.hypot(rows[:, None] - y, columns - x) / radius).clamp(0, 1)
    return fade * fade * (3 - 2 * fade)


def paint(picture, mask, colour=(0.8, 0.1, 0.1)):
    return torch.lerp(picture, torch.tensor(colour).float()[:, None, None], mask)


def room(size=SIZE, seed=0):
    """A warm, lightly textured wall with coloured boxes along its top and bottom."""
    random = np.random.default_rng(seed)
    picture = wall(size)
    for _ in range(40):
        x, y = random.uniform(0, 0.95), random.choice([0, 0.8]) + random.uniform(0, 0.12)
        picture = paint(picture, box(x, y, x + 0.07, y + 0.08, size), random.uniform(0.15, 0.85, 3).tolist())
    return picture * (1 + 0.03 * grain(size, 1, seed) + 0.03 * grain(size, 12, seed))


def editor(picture, zoom=(1.04, 1.03), shift=(5.0, -3.0), size=(400, 528), tint=(1.03, 1.0, 0.96), noise=1.5):
    """Zoom about the centre, shift (x, y in pixels), resize, tint, add noise (in 8-bit levels) and round."""
    centre, scale = (np.array(picture.shape[1:]) - 1) / 2, 1 / np.array(zoom[::-1])
    offset = centre - scale * (centre + shift[::-1])
    moved = np.stack([ndimage.affine_transform(plane, scale, offset, mode="reflect") for plane in picture.numpy()])
    tinted = resize(torch.from_numpy(moved).clamp(0, 1), size) ** 0.98 * torch.tensor(tint)[:, None, None]
    return (tinted * 255 + noise * grain((3, *size), (0.7, 0.7, 0.7), seed=99)).round().clamp(0, 255) / 255
