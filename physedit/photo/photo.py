"""A photo in memory."""

from dataclasses import dataclass
from typing import Literal

from ..pictures import Mask, Picture


@dataclass(frozen=True)
class Photo:
    picture: Picture
    """Upright, and white where `alpha` is 0. An RGB file's numbers are unconverted, so they can go back exactly."""
    alpha: Mask | None = None
    """Opacity; None if the photo is opaque."""
    profile: bytes | None = None
    """The RGB ICC profile that gives `picture` its colours; None means sRGB."""
    depth: Literal[8, 16] = 8
    """Bits per channel."""
