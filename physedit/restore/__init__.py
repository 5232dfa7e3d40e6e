"""Give any editor's output the original's size, its colours and, outside the edit, its very pixels.

The pictures are compared at about one megapixel whatever their size. Only the last blend runs at full size.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from ..errors import PhysEditError
from ..pictures import Mask, Picture, Size, resize, size_of
from .blend import composite, find_replaced, fit_light
from .change import find_change, reach_of, texture_of
from .colour import fit_drift, local_tint
from .filters import feather, fit_within, grow, rescale, spread
from .register import MIN_CONFIDENCE, Registration, register
from .report import Report

__all__ = ["Report", "Restoration", "restore"]

WORKING_PIXELS = 1024**2


@dataclass(frozen=True)
class Restoration:
    picture: Picture
    change: Mask
    """How much of the edit each pixel took. Where it is 0, the pixel is exactly the original's."""
    report: Report


@torch.no_grad()
def restore(
    original: Picture, edited: Picture, *, include: Mask | None = None, protect: Mask | None = None
) -> Restoration:
    """Put what really changed in `edited` into `original`. The masks lie on the original and may have any size.

    `include` marks an object that must come from the edit; its shadow and reflection are still found.
    `protect` marks what must stay the original's, and wins where the two overlap.
    """
    for name, tensor in ("original", original), ("edit", edited), ("include mask", include), ("protect mask", protect):
        if tensor is not None and not tensor.sum().isfinite():
            raise PhysEditError(f"The {name} holds NaN or infinite values, so it cannot be restored.")
    size = size_of(original)
    sharp = fit_within(size, math.prod(size_of(edited)))
    working = fit_within(sharp, WORKING_PIXELS)
    before = resize(original, working)
    aspect = (edited.shape[2] / edited.shape[1]) / (size[1] / size[0])
    registration = register(before, resize(edited, working), aspect)
    aligned = registration.align(resize(edited, sharp))
    after = resize(aligned, working)
    covered = registration.covered(working)
    if protect is not None:  # whatever the editor did there is no evidence of a change next to it
        covered &= ~grow(rescale(protect, working) > 0.99, 3)
    cause = torch.zeros_like(covered) if include is None else rescale(include, working) > 0.25

    drift = fit_drift(before, after, covered & ~cause)
    texture = texture_of(before, after)
    difference = (after - drift.tint - before) * covered
    changed = _carry_to_edge(find_change(difference, texture, drift.untouched, cause), covered) | cause
    share = float(changed.float().mean())
    registered = share < 0.5 or registration.confidence >= MIN_CONFIDENCE
    # With most of the picture changed, a strong tint is more likely the far reach of the edit than drift.
    is_global = not registered or share > 0.85 or (share > 0.5 and drift.strength > 0.02)
    if is_global:
        changed, tint = torch.ones_like(changed), torch.zeros_like(after)
    else:
        tint = drift.tint + local_tint(difference, covered & ~grow(changed, 2 * reach_of(changed)))

    light = fit_light(before, after - tint, covered)
    replaced = find_replaced(before, after - tint, light, changed & covered, texture, drift.untouched)
    replaced = _carry_to_edge(replaced, covered) | cause
    change = rescale(feather(changed | replaced, 2 * reach_of(changed)), size)
    if protect is not None:
        change = change * (1 - rescale(protect, size)).clamp_(0, 1)
    if not registered or (is_global and protect is None and replaced.float().mean() > 0.5):
        # Nothing of the original is worth keeping, and aligning would only invent a border.
        picture = torch.lerp(original, resize(edited, size), change)
    else:
        corrected = (aligned - rescale(tint, sharp)).clamp_(0, 1)
        picture = composite(original, corrected, light, replaced, change)
    return Restoration(picture, change, _report(registration, size, change, registered, is_global))


def _carry_to_edge(region: Tensor, covered: Tensor) -> Tensor:
    """Continue `region` over the strip that the editor cropped away, or a removed object would remain there."""
    return spread(region.float(), covered.float()) > 0.2


def _report(registration: Registration, size: Size, change: Mask, registered: bool, is_global: bool) -> Report:
    (zoom_x, _, shift_x), (_, zoom_y, shift_y) = registration.warp.tolist()
    shift = shift_x * size[1] / 2, shift_y * size[0] / 2
    return Report(shift, (zoom_x, zoom_y), float(change.mean()), registration.confidence, registered, is_global)
