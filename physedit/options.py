"""How to sample: what a model asks for, and what a user may override."""

from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any, Literal

from .errors import PhysEditError
from .limits import MAX_MEGAPIXELS, MAX_STEPS

if TYPE_CHECKING:
    from torch import Tensor

type Preset = Literal["exact", "draft"]
"""`draft` gives the states before the last fewer steps and, where the history allows it, half the side length."""


@dataclass(frozen=True)
class Sampling:
    """A complete set of sampling settings."""

    steps: int
    cfg: float = 1.0
    image_cfg: float = 1.0
    megapixels: float = 1.0
    """The working size, in units of 1024 × 1024 pixels."""
    states: int = 1
    preset: Preset = "exact"

    def __post_init__(self) -> None:
        if not 1 <= self.steps <= MAX_STEPS:
            raise PhysEditError(f"Steps must be from 1 to {MAX_STEPS}, not {self.steps}.")
        if not 0 < self.megapixels <= MAX_MEGAPIXELS:
            raise PhysEditError(f"Megapixels must be above 0 and at most {MAX_MEGAPIXELS}, not {self.megapixels}.")
        if not (0 <= self.cfg <= 100 and 0 <= self.image_cfg <= 100):
            raise PhysEditError("Guidance scales must be from 0 to 100.")


@dataclass(frozen=True)
class Options:
    """A user's choices. Whatever is None follows the model."""

    steps: int | None = None
    cfg: float | None = None
    image_cfg: float | None = None
    megapixels: float | None = None
    preset: Preset | None = None
    negative_prompt: str = ""
    references: "tuple[Tensor, ...]" = ()
    """More pictures for the model to look at, besides the source."""
    sigmas: "Tensor | None" = None
    """The times to step through, in place of the model's schedule."""
    sampler: Any = None
    """The host's own sampler, such as ComfyUI's SAMPLER, in place of Euler."""

    def over(self, defaults: Sampling) -> Sampling:
        chosen = {field.name: getattr(self, field.name, None) for field in fields(Sampling)}
        if self.sigmas is not None:
            chosen["steps"] = len(self.sigmas) - 1
        return replace(defaults, **{name: value for name, value in chosen.items() if value is not None})
