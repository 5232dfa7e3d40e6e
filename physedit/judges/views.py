"""What a judge is shown."""

import math
from typing import NamedTuple

from torch import Tensor

from ..pictures import Mask, Picture, resize, size_of

LONG_SIDE = 1024
"""PICABench's size. A judge's cost grows with the pixels, and detail is the close-up's job."""

_CLOSE_UP_SIDE = 512
_STRAY_SHARE = 0.05
_SURROUNDINGS = 1.25
_MOST_OBLONG = 2
_SMALLEST_SIDE = 0.25
_LARGEST_AREA = 0.6


class Box(NamedTuple):
    """In shares of the height and width, so that it fits a picture of any size."""

    top: float
    left: float
    bottom: float
    right: float


def shrink(picture: Picture, long_side: int = LONG_SIDE) -> Picture:
    height, width = size_of(picture)
    scale = min(1, long_side / max(height, width))
    # Vision encoders refuse slivers, so the short side is stretched if it has to be.
    least = max(1, round(max(height, width) * scale / 32))
    return resize(picture, (max(least, round(height * scale)), max(least, round(width * scale))))


def change_box(change: Mask) -> Box | None:
    """The bulk of the change, with some of its surroundings. None if that is nothing, or most of the picture."""
    changed = change > 0.5
    if not changed.any():
        return None
    spans = [_bulk(changed.sum(across)) for across in (1, 0)]
    sides = [_SURROUNDINGS * (end - start) for start, end in spans]
    least = max(max(sides) / _MOST_OBLONG, _SMALLEST_SIDE * max(change.shape))
    extents = [min(1.0, max(side, least) / length) for side, length in zip(sides, change.shape, strict=True)]
    if math.prod(extents) > _LARGEST_AREA:
        return None
    top, left = (
        min(max((start + end) / 2 / length - extent / 2, 0), 1 - extent)
        for (start, end), length, extent in zip(spans, change.shape, extents, strict=True)
    )
    return Box(top, left, top + extents[0], left + extents[1])


def close_up(picture: Picture, box: Box) -> Picture:
    """The box, enlarged if need be, since most judges look at a small picture with few tokens."""
    height, width = size_of(picture)
    rows = slice(math.floor(box.top * height), math.ceil(box.bottom * height))
    crop = picture[:, rows, math.floor(box.left * width) : math.ceil(box.right * width)]
    scale = _CLOSE_UP_SIDE / max(size_of(crop))
    return resize(crop, (math.ceil(crop.shape[1] * scale), math.ceil(crop.shape[2] * scale)))


def _bulk(counts: Tensor) -> tuple[int, int]:
    """The span that holds all but the ends of `counts`. Editors leave specks far from the edit."""
    shares = counts.cumsum(0) / counts.sum()
    return int((shares <= _STRAY_SHARE).sum()), int((shares < 1 - _STRAY_SHARE).sum()) + 1
