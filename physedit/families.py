"""What is true of each model family in every host."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from torch import Tensor

from .flow import shifted_schedule
from .options import Sampling


@dataclass(frozen=True)
class Family:
    name: str
    """As written in weights files."""
    title: str
    sampling: Sampling
    """What the family's own template uses."""
    patch: int
    """Latent cells along a token's side."""
    stride: int | None
    """How far apart frames sit on the frame axis. None is the frame's longer side, in tokens."""
    centred: bool = False
    """Rows and columns are numbered from the picture's middle rather than from its corner."""
    follows_text: bool = False
    """The picture's place on the frame axis is the prompt's length rather than 0."""


QWEN_IMAGE_21 = Family("qwen-image-2.1", "Qwen-Image 2.1", Sampling(25), patch=1, stride=None, centred=True)
QWEN_IMAGE_EDIT = Family("qwen-image-edit", "Qwen-Image-Edit", Sampling(20, cfg=4), patch=2, stride=1, centred=True)
FLUX2_KLEIN = Family("flux2-klein", "FLUX.2 klein", Sampling(20, cfg=5), patch=1, stride=10)
OMNIGEN2 = Family("omnigen2", "OmniGen2", Sampling(20, cfg=5, image_cfg=2), patch=2, stride=1, follows_text=True)
DEMO = Family("demo", "the PhysEdit demo model", Sampling(4), patch=8, stride=None, centred=True)

FAMILIES = {family.name: family for family in (QWEN_IMAGE_21, QWEN_IMAGE_EDIT, FLUX2_KLEIN, OMNIGEN2, DEMO)}


def omnigen2_schedule(steps: int, shape: Sequence[int]) -> Tensor:
    """Its makers' schedule: even for a latent of 40 cells to a side, with a shift that grows with the side."""
    return shifted_schedule(steps, math.sqrt(shape[-2] * shape[-1]) / 40)
