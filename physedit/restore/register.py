"""Where each point of the original lies in the edit.

Whole pictures are compared rather than keypoints, so one soft shadow on a bare floor is enough: a search over zooms
finds the rough place, and robust Gauss-Newton steps refine it from coarse to fine.
"""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import grid_sample

from ..pictures import Picture, Size, size_of
from .filters import blur, correlation, detail, fit_within, rescale

type Warp = Tensor
"""A (2, 3) affine map from the original's frame to the edit's. Each frame spans -1..1 in x and y."""

IDENTITY = torch.eye(2, 3)
LEVELS = (112**2, 224**2, 448**2)  # pixels
ZOOMS = [1.03**step for step in range(-11, 12)]
STRETCHES = (0.92, 0.96, 1.0, 1.04, 1.08)
MAX_SHIFT = 0.2  # of the frame
RIM = 0.007  # of the frame
MIN_CONFIDENCE = 0.2
# The least evidence for moving the edit: what lines up must equal a band across the frame this many pixels wide.
WARP_EVIDENCE, BEND_EVIDENCE = 17, 40
FLAT = 1.5 / 255  # detail weaker than this is not worth matching


@dataclass(frozen=True)
class Registration:
    warp: Warp
    bend: Tensor | None = None
    """A small, smooth shift on top of `warp`, as (xy, rows, columns): editors do not keep lines quite straight."""
    confidence: float = 0.0
    """The share of the detail in both pictures that lines up."""

    def places(self, size: Size) -> Tensor:
        """Where the centre of each pixel of a frame of `size` lands in the edit, as (rows, columns, xy)."""
        y, x = ((2 * torch.arange(length) + 1) / length - 1 for length in size)
        across, down, shift = self.warp.T[..., None, None]
        places = across * x + (down * y[:, None] + shift)
        return (places if self.bend is None else places.add_(rescale(self.bend, size))).permute(1, 2, 0)

    def align(self, edited: Picture) -> Picture:
        """The edit in the original's frame, mirrored where it falls short."""
        if self.warp is IDENTITY and self.bend is None:
            return edited
        places = self.places(size_of(edited))[None]
        return grid_sample(edited[None], places, "bicubic", "reflection", align_corners=False)[0].clamp_(0, 1)

    def covered(self, size: Size) -> Tensor:
        """The pixels that the edit shows, less the rim of either frame, which editors often smear."""
        rim = torch.tensor([2 * int(length * RIM) / length for length in size[::-1]])
        return (torch.maximum(self.places(size).abs(), Registration(IDENTITY).places(size).abs()) < 1 - rim).all(-1)


def register(original: Picture, edited: Picture, aspect: float) -> Registration:
    """Align two pictures that were stretched to one size. `aspect` is how much wider the edit's true shape is."""
    sizes = dict.fromkeys(fit_within(size_of(original), pixels) for pixels in LEVELS)
    if min(next(iter(sizes))) < 8:
        return Registration(IDENTITY)
    greys = torch.stack([original.mean(0), edited.mean(0)])
    levels = [_features(rescale(greys, size)) for size in sizes]
    starts = IDENTITY, _search(levels[0], aspect)
    near, far = (_refine(levels[0], start, steps=12) for start in starts)
    # On a repeating pattern many warps fit, and the nearest is the likeliest.
    warp = far if _matches(levels[0], far).sum() > 1.1 * _matches(levels[0], near).sum() else near
    for level in levels[1:]:
        warp = _refine(level, warp, steps=6)
    if _travel(warp - IDENTITY, size_of(original)) < 0.2 or not any(_is_drift(level, warp) for level in levels):
        warp = IDENTITY
    bend = _bend(levels[-1], warp)
    confidence = _confidence(levels[-1], warp, bend)
    if confidence < MIN_CONFIDENCE:
        return Registration(IDENTITY, None, confidence)
    return Registration(warp, bend, confidence)


def _features(greys: Tensor) -> Tensor:
    """Detail at even contrast, which a change of light or colour leaves alone."""
    fine = detail(blur(greys, 0.7), 2.5)
    return fine / (blur(fine**2, 4) + FLAT**2).sqrt()


def _moved(level: Tensor, warp: Warp, bend: Tensor | None = None) -> Tensor:
    places = Registration(warp, bend).places(size_of(level))
    return grid_sample(level[None, 1:], places[None], align_corners=False)[0, 0]


def _matches(level: Tensor, warp: Warp, bend: Tensor | None = None) -> Tensor:
    """From 0 to 1, how surely the same detail is at each place in both pictures."""
    return correlation(level[0], _moved(level, warp, bend), 4, floor=0.1).sub(0.5).div(0.4).clamp(0, 1)


def _search(level: Tensor, aspect: float) -> Warp:
    """Try every zoom and stretch, and for each every shift at once by cross-correlation."""
    size = size_of(level)
    # An editor reaches its own shape by stretching, cropping or padding.
    shapes = [(stretch**0.5, stretch**-0.5) for stretch in STRETCHES] + [(1 / aspect, 1), (1, aspect)]
    warps = [IDENTITY * torch.tensor([[x], [y]]) * zoom for x, y in shapes for zoom in ZOOMS]
    moved = torch.stack([_moved(level, warp) for warp in warps])
    scores = torch.fft.irfft2(torch.fft.rfft2(moved) * torch.fft.rfft2(level[0]).conj(), size)
    y, x = (torch.fft.fftfreq(length) for length in size)
    scores *= (y.abs()[:, None] <= MAX_SHIFT) & (x.abs() <= MAX_SHIFT)
    best, row, column = np.unravel_index(int(scores.argmax()), scores.shape)
    warp = warps[best]
    warp[:, 2] = 2 * warp.diagonal() * torch.stack([x[column], y[row]])
    return warp


def _linearise(level: Tensor, moved: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The error, its slopes in x and y, and a weight that is near 0 wherever the pictures show different things."""
    height, width = size_of(level)
    error = level[0] - moved
    down, across = torch.gradient((level[0] + moved) / 2, spacing=(2 / height, 2 / width))
    weight = correlation(level[0], moved, 4, floor=0.1).clamp_min(0) ** 2 / (1 + blur(error**2, 4) / 0.05)
    return error, torch.stack([across, down]), weight


def _refine(level: Tensor, warp: Warp, steps: int) -> Warp:
    size = size_of(level)
    places = torch.cat([Registration(IDENTITY).places(size).permute(2, 0, 1), torch.ones(1, *size)])
    for _ in range(steps):
        error, slopes, weight = _linearise(level, _moved(level, warp))
        jacobian = (slopes[:, None] * places).reshape(6, -1)
        weighted = jacobian * weight.flatten()
        hessian = weighted @ jacobian.T
        # Damping holds still whatever the picture leaves open, such as the position along stripes.
        damping = (1e-3 * hessian.trace() + 1) * torch.eye(6)
        step = warp[:, :2] @ torch.linalg.solve(hessian + damping, weighted @ error.flatten()).view(2, 3)
        warp = warp + step
        if _travel(step, size) < 0.02:
            break
    return warp


def _bend(level: Tensor, warp: Warp) -> Tensor | None:
    """Lucas-Kanade flow in windows too wide to follow an object, or None if it lines up little more than `warp`."""
    size = size_of(level)
    grid = fit_within(size, 24**2)
    bend = torch.zeros(2, *grid)
    for _ in range(4):
        error, slopes, weight = _linearise(level, _moved(level, warp, bend))
        products = (slopes * weight)[:, None] * torch.cat([slopes, error[None]])
        sums = blur(rescale(products, grid), 1).permute(2, 3, 0, 1)
        damping = (0.1 * sums[..., :2].diagonal(0, 2, 3).mean() + 1) * torch.eye(2)
        bend += torch.linalg.solve(sums[..., :2] + damping, sums[..., 2]).permute(2, 0, 1)
    _, support = _improvement(level, _moved(level, warp), _moved(level, warp, bend))
    return bend if support * math.sqrt(math.prod(size)) > BEND_EVIDENCE else None


def _travel(step: Tensor, size: Size) -> float:
    """The farthest that adding `step` to a warp moves a corner, in pixels."""
    return float((step.abs().sum(1) * torch.tensor(size[::-1]) / 2).max())


def _improvement(level: Tensor, old: Tensor, new: Tensor) -> tuple[Tensor, float]:
    """Where `new` lines up and `old` does clearly worse; and that share of the frame, less thrice the opposite."""
    both = torch.stack([old, new])
    before, after = (blur((level[0] - both) ** 2, 3) + 0.005) / (blur(level[0] ** 2 + both**2, 3) + 0.005)
    won, lost = (after < 0.1) & (before > 1.5 * after), (before < 0.1) & (after > 1.5 * before)
    return won, float(won.sum() - 3 * lost.sum()) / won.numel()


def _is_drift(level: Tensor, warp: Warp) -> bool:
    """Whether the editor moved the whole frame. A warp that follows one object as it slides or sinks would undo it."""
    size = size_of(level)
    won, support = _improvement(level, level[1], _moved(level, warp))
    if support < 0.02:
        return False
    places, landings = (Registration(each).places(size)[won] for each in (IDENTITY, warp))
    narrow, wide = torch.linalg.eigvalsh(places.T.cov(correction=0))  # variances: 1/3 each for a whole frame
    enough = narrow > 0.11 or support * math.sqrt(math.prod(size)) > WARP_EVIDENCE
    # Matches all over the frame can vouch for any distance; a patch a third as wide, for about 2 % of the frame.
    return bool(enough and (landings - places).norm(dim=1).mean() < 0.01 + 3 * (narrow + wide) ** 2)


def _confidence(level: Tensor, warp: Warp, bend: Tensor | None) -> float:
    detailed = blur(torch.stack([level[0], _moved(level, warp, bend)]) ** 2, 4).amin(0) > 0.1
    return float((_matches(level, warp, bend) * detailed).sum() / detailed.sum().clamp_min(1))
