"""Scenes about changes of state: of the whole room, or of one thing in it."""

import math
from dataclasses import replace
from random import Random

from physedit.checks import Check

from .tabletop import DAYLIGHT, PLACES, called, effect, linear, paints, room, say, stretched, sun, toy, toys
from .world import Body, Effect, Frame, Scene, mix, phase

_SNOW = (0.9, 0.9, 0.9)
_ASH = linear("38332f")
_EMBER = (1.0, 0.12, 0.0)
# What melts: its colour when solid and when liquid.
_MELTING = {
    "ice": (linear("d5f1ff"), linear("62b4ee")),
    "butter": (linear("ffe97a"), linear("f5b800")),
    "chocolate": (linear("6e3f22"), linear("562a12")),
}


def global_state(random: Random) -> Scene:
    things = toys(random, random.randint(2, 3))
    return random.choice((_sunset, _snowfall))(random, room(random), things)


def local_state(random: Random) -> Scene:
    return _melting(random) if random.random() < 0.6 else _burning(random)


def _sunset(random: Random, empty: Frame, things: list[Body]) -> Scene:
    day = empty.plus(*things)
    x, y, _ = day.sun.position
    low = sun(math.degrees(math.atan2(x, -y)), 19, (1.5, 0.58, 0.16))

    def at(time: float) -> Frame:
        position, colour = mix(day.sun.position, low.position, time), mix(day.sun.colour, low.colour, time)
        ambient = mix(DAYLIGHT, (0.13, 0.1, 0.22), time)
        return replace(day, sun=replace(low, position=position, colour=colour), ambient=ambient)

    instruction = say(
        random,
        "make it [sunset|dusk|evening]",
        "[change|turn] the [day|daylight] [to|into] [sunset|dusk|evening]",
        "show the [scene|table] at [sunset|dusk]",
        "let the sun [set|go down]",
    )
    effects = (
        effect("Are the wall and the table in dim, orange light?", True, "wall", "table"),
        effect("Are the objects in the same evening light?"),
        Effect(Check("Are the shadows long?"), ("table",), without=_with_short_shadows(at(1), day)),
    )
    return Scene(instruction, at, effects)


def _with_short_shadows(evening: Frame, day: Frame) -> Frame:
    """The evening's colours under the day's high sun, dimmed so that the table is lit as in the evening."""
    colour = mix((0, 0, 0), evening.sun.colour, evening.sun.position[2] / day.sun.position[2])
    return replace(evening, sun=replace(day.sun, colour=colour))


def _snowfall(random: Random, empty: Frame, things: list[Body]) -> Scene:
    table, wall = empty.bodies

    def at(time: float) -> Frame:
        ground = replace(table, colour=mix(table.colour, _SNOW, time))
        wintry = replace(empty, bodies=(ground, wall), ambient=mix(DAYLIGHT, (0.26, 0.36, 0.58), time))
        return wintry.plus(*things, *(_snow_cap(thing, time) for thing in things))

    instruction = say(
        random, "cover [the scene|the table|everything] [in|with] snow", "let it snow", "make it [winter|snow]"
    )
    effects = (
        effect("Does snow lie on top of the objects?", True, "snow"),
        effect("Is the table white with snow?", True, "table"),
    )
    return Scene(instruction, at, effects)


def _snow_cap(thing: Body, amount: float) -> Body:
    snow = replace(thing, name="snow", colour=_SNOW, finish="matte")
    if thing.shape == "ball":
        return snow.scaled(0.86 * (amount > 0)).moved(z=thing.size[2] * (0.14 + 0.12 * amount))
    if thing.shape == "cone":
        return snow.scaled(0.55 * amount).moved(z=thing.size[2] * (1 - 0.47 * amount))
    return stretched(snow, 1.04, 0.14 * amount / thing.size[2]).moved(z=thing.size[2])


def _melting(random: Random) -> Scene:
    stuff = random.choice(list(_MELTING))
    solid, liquid = _MELTING[stuff]
    side = random.choice((-1, 1))
    base, width = (side * random.uniform(0.3, 0.65), random.uniform(-0.8, -0.2), 0), random.uniform(0.68, 0.86)
    lump = Body("lump", "cube", base, (width, width, width), solid, "glossy", random.uniform(-35, 35))
    puddle = Body("puddle", "puddle", base, (2.1 * width, 1.9 * width, 0.05), liquid, "glossy")
    frame = room(random, side).plus(toy(random, paints(random)[0], -side * 1.0))

    def at(time: float) -> Frame:
        return frame.plus(stretched(lump, 1 - 0.4 * time, 1 - time), stretched(puddle, math.sqrt(time), 1))

    name = f"the {stuff} [cube|block|]"
    instruction = say(random, f"melt {name}", f"[let|make] {name} melt", f"[heat|warm] {name} until it melts")
    effects = (
        effect(f"Is there a solid block of {stuff}?", False, "lump"),
        effect(f"Has the {stuff} spread into a puddle?", True, "puddle"),
        effect("Is there a shadow that no object casts?", False),
    )
    return Scene(instruction, at, effects)


def _burning(random: Random) -> Scene:
    subject, *others = toys(random, random.randint(2, len(PLACES)))
    frame = room(random, subject.base[0]).plus(*others)
    heap = Body("ash", "dome", subject.base, (0.85, 0.85, 0.2), _ASH)

    def at(time: float) -> Frame:
        heat = phase(time, 0, 0.25) * (1 - phase(time, 0.25, 1))
        colour = mix(subject.colour, _ASH, phase(time, 0, 0.25))
        burning = replace(subject.scaled(1 - phase(time, 0.25, 1)), colour=colour, glow=mix((0, 0, 0), _EMBER, heat))
        return frame.plus(burning, heap.scaled(math.sqrt(phase(time, 0.25, 1))))

    name = called(random, subject)
    instruction = say(random, f"burn the {name} [down|to ash|]", f"[turn|reduce] the {name} to ash")
    effects = (
        effect(f"Is there only a heap of ash where the {name} stood?", True, subject.name, "ash"),
        effect("Is there a shadow that no object casts?", False),
    )
    return Scene(instruction, at, effects)
