"""What every kind of scene starts from: a lit table before a wall, things to put on it, and words for them."""

import math
import re
from dataclasses import replace
from random import Random

from physedit.checks import Check

from .world import Body, Colour, Effect, Frame, Light, Shape, mix, times


def linear(code: str) -> Colour:
    """The light that a paint of this sRGB hex code reflects."""
    red, green, blue = ((level / 255) ** 2.2 for level in bytes.fromhex(code))
    return red, green, blue


PAINTS = {
    "red": linear("e8322e"),
    "orange": linear("ff8a1e"),
    "yellow": linear("ffd91f"),
    "green": linear("35b548"),
    "teal": linear("14bdb8"),
    "blue": linear("2f6bf0"),
    "purple": linear("9347dd"),
    "pink": linear("ff6fb5"),
}
NOUNS: dict[Shape, str] = {"ball": "[ball|sphere]", "cube": "[cube|box]", "cylinder": "[cylinder|can]", "cone": "cone"}
STEP = 0.95
"""How far "one step" moves a thing, and the distance between the three places where things stand."""
PLACES = (-STEP, 0.0, STEP)
DEPTHS = (-0.85, -0.05)
DAYLIGHT: Colour = (0.33, 0.35, 0.41)

_TABLES = [linear(code) for code in ("dcb482", "c99a6b", "dbc7a0", "adc4a0", "a9b9cc", "d4a99a", "bdb5aa")]
_WALLS = [linear(code) for code in ("a9d3f0", "b5e3cf", "f7d3cb", "d3c8f0", "f7ebc0", "f2f2ee", "9db8d6")]
_SUN_DISTANCE = 10


def room(random: Random, x: float = 0, *, depth: float | None = None, grazing: bool = False) -> Frame:
    """An empty table, with the sun on the side from which a thing at `x` casts its shadow into the picture.

    A `grazing` sun is so far to that side that it also lights what a mirror shows of things.
    """
    depth = depth or random.uniform(1.1, 1.6)
    table, wall = (mix(random.choice(tones), random.choice(tones), random.random() / 3) for tones in (_TABLES, _WALLS))
    bodies = (
        Body("table", "cube", (0, -1, -0.2), (14, 9, 0.2), table),
        Body("wall", "cube", (0, depth + 0.1, 0), (14, 0.2, 6), wall),
    )
    bearing = math.copysign(random.uniform(*((72, 84) if grazing else (52, 78))), x or random.uniform(-1, 1))
    return Frame(bodies, sun(bearing, random.uniform(34, 46), (1.12, 1.06, 0.94)), DAYLIGHT)


def sun(bearing: float, elevation: float, colour: Colour) -> Light:
    """A far light, `bearing` degrees to the right of the camera and `elevation` degrees above the table."""
    around, up = math.radians(bearing), math.radians(elevation)
    direction = (math.sin(around) * math.cos(up), -math.cos(around) * math.cos(up), math.sin(up))
    return Light(times(direction, _SUN_DISTANCE), times(colour, _SUN_DISTANCE**2))


def paints(random: Random) -> list[str]:
    """The colours in a random order. Taking each once keeps "the red one" unambiguous."""
    return random.sample(list(PAINTS), len(PAINTS))


def toy(random: Random, paint: str, x: float, *, depths: tuple[float, float] = DEPTHS) -> Body:
    """A thing named after its colour, near `x`, and narrow enough not to hide one that stands a step away."""
    shape = random.choice(list(NOUNS))
    width = random.uniform(0.68, 0.84) * {"cube": 0.8, "cylinder": 0.85}.get(shape, 1)
    height = width * {"ball": 1, "cube": random.uniform(1, 1.35)}.get(shape, random.uniform(1.25, 1.5))
    base = (x + random.uniform(-0.07, 0.07), random.uniform(*depths), 0)
    turn = random.uniform(-30, 30) if shape == "cube" else 0
    return Body(paint, shape, base, (width, width, height), PAINTS[paint], "glossy", turn)


def toys(random: Random, count: int) -> list[Body]:
    return [toy(random, paint, x) for paint, x in zip(paints(random), random.sample(PLACES, count), strict=False)]


def stretched(body: Body, width: float, height: float) -> Body:
    return replace(body, size=(body.size[0] * width, body.size[1] * width, body.size[2] * height))


def called(random: Random, body: Body) -> str:
    """A toy's name in words, such as "red ball"."""
    return f"{body.name} {_choose(random, NOUNS[body.shape])}"


def say(random: Random, *templates: str) -> str:
    """One of the templates as a sentence, with one choice from each `[this|that]`."""
    words = " ".join(_choose(random, random.choice(templates)).split())
    return re.sub(r"\ba(?= [aeiou])", "an", words).capitalize()


def effect(question: str, expected: bool = True, *on: str) -> Effect:
    return Effect(Check(question, expected), on)


def _choose(random: Random, template: str) -> str:
    return re.sub(r"\[(.*?)\]", lambda choices: random.choice(choices[1].split("|")), template)
