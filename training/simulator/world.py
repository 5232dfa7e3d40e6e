"""What a scene is made of. x runs to the right, y away from the camera and z up; the table top is z = 0."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal, Self

from physedit.checks import Check

type Vector = tuple[float, float, float]
type Colour = tuple[float, float, float]
"""Linear RGB."""
type Shape = Literal["ball", "cube", "cylinder", "cone", "dome", "puddle", "cushion"]
type Finish = Literal["matte", "glossy", "mirror", "glass"]

BLACK: Colour = (0, 0, 0)


@dataclass(frozen=True)
class Body:
    name: str
    """Parts of one thing share a name."""
    shape: Shape
    base: Vector
    """The middle of its underside."""
    size: Vector
    colour: Colour
    finish: Finish = "matte"
    turn: float = 0
    """Degrees about the vertical."""
    glow: Colour = BLACK
    dent: float = 0
    """How far a cushion's middle is pressed down, as a share of its height."""

    @property
    def top(self) -> float:
        return self.base[2] + self.size[2]

    def moved(self, x: float = 0, y: float = 0, z: float = 0) -> Self:
        return replace(self, base=(self.base[0] + x, self.base[1] + y, self.base[2] + z))

    def scaled(self, factor: float) -> Self:
        return replace(self, size=times(self.size, factor))


@dataclass(frozen=True)
class Light:
    position: Vector
    colour: Colour
    """How bright it makes a white surface that faces it from one unit away."""
    beam: float | None = None
    """Half the angle of a cone that points down, in degrees; None shines every way."""


@dataclass(frozen=True)
class Frame:
    """The world at one moment."""

    bodies: tuple[Body, ...]
    sun: Light
    ambient: Colour
    lamp: Light | None = None

    def plus(self, *bodies: Body) -> Self:
        """The same world with more bodies, less any that have shrunk to nothing."""
        return replace(self, bodies=self.bodies + tuple(body for body in bodies if min(body.size) > 1e-3))


@dataclass(frozen=True)
class Effect:
    """One thing that a right edit changes, and the check that asks about it."""

    check: Check
    on: tuple[str, ...] = ()
    """The bodies that show it, before or after. None named means every pixel that no earlier effect took."""
    without: Frame | None = None
    """The result with only this effect missing, where comparing with the source would not single it out."""


@dataclass(frozen=True)
class Scene:
    instruction: str
    at: Callable[[float], Frame]
    """The world at a time from 0 (the source) to 1 (the result)."""
    effects: tuple[Effect, ...]


def times(vector: Vector, factor: float) -> Vector:
    return vector[0] * factor, vector[1] * factor, vector[2] * factor


def mix(start: Vector, end: Vector, share: float) -> Vector:
    x, y, z = (a + (b - a) * share for a, b in zip(start, end, strict=True))
    return x, y, z


def phase(time: float, start: float, end: float) -> float:
    """How far `time` has come from `start` to `end`, held within 0..1."""
    return min(max((time - start) / (end - start), 0), 1)
