"""Scenes about light: shadows, lamps, mirrors and glass."""

from dataclasses import replace
from random import Random

from .tabletop import DEPTHS, PAINTS, PLACES, STEP, called, effect, linear, paints, room, say, toy
from .world import Body, Frame, Light, Scene, mix, times

_REMOVE = (
    "[remove|delete|erase|take away] the {0}",
    "take the {0} [away|off the table]",
    "get rid of the {0}",
    "make the {0} [disappear|vanish]",
)
_MOVE = ("[move|slide|push|shift] the {0} [one step|] to the {1}", "[move|slide|push|shift] the {0} one step {1}")
_LAMPLIGHT = (1.0, 0.8, 0.48)


def light_propagation(random: Random) -> Scene:
    x, destination = _step(random)
    # Now and then the sun is on either side, or it would give away which thing the instruction names.
    frame = room(random, x + destination if random.random() < 0.6 else 0)
    return _remove_or_move(random, frame, x, destination, mirrored=False)


def reflection(random: Random) -> Scene:
    x, destination = _step(random)
    depth, width = random.uniform(0.6, 0.75), random.uniform(2.75, 2.95)
    rim = linear(random.choice(("6b4226", "c99a2e", "34343c", "fafafa")))
    frame = room(random, x + destination if random.random() < 0.6 else 0, depth=depth, grazing=True).plus(
        Body("rim", "cube", (0, depth, 0), (width + 0.2, 0.04, 1.85), rim),
        Body("mirror", "cube", (0, depth, 0.08), (width, 0.05, 1.67), (0.62, 0.82, 1.0), "mirror"),
    )
    return _remove_or_move(random, frame, x, destination, mirrored=True)


def light_source(random: Random) -> Scene:
    """A hanging lamp is switched on, switched off or moved."""
    day = room(random)
    colours = paints(random)
    x, destination = _step(random)
    action = random.choice(("on", "off", "move"))
    end = destination if action == "move" else x
    stray = random.uniform(-0.07, 0.07)
    middle = 0.25 * (x + end)
    # Things stand behind the lamp, so that it lights the side that the camera sees.
    things = [toy(random, colours.pop(), middle + side * 0.6, depths=(-0.3, -0.05)).scaled(0.85) for side in (-1, 1)]
    dim = replace(day, sun=replace(day.sun, colour=times(day.sun.colour, 0.07)), ambient=(0.12, 0.13, 0.22))
    dim = dim.plus(*random.sample(things, random.randint(1, 2)))
    shade = PAINTS[colours.pop()]

    def at(time: float) -> Frame:
        power = {"on": time, "off": 1 - time, "move": 1}[action] ** 2
        here = 0.8 * (x + (end - x) * time) + stray
        lit = dim.plus(
            Body("lamp", "cylinder", (here, -0.7, 2.25), (0.05, 0.05, 1), (0.02, 0.02, 0.02)),
            Body("lamp", "dome", (here, -0.7, 2), (0.66, 0.66, 0.3), shade, glow=times(shade, 0.1 + 0.5 * power)),
            Body("lamp", "ball", (here, -0.7, 1.7), (0.38, 0.38, 0.38), (0.8,) * 3, glow=times(_LAMPLIGHT, 2 * power)),
        )
        return replace(lit, lamp=Light((here, -0.7, 1.68), times(_LAMPLIGHT, 4 * power), beam=58) if power else None)

    if action == "move":
        side = "right" if end > x else "left"
        instruction = say(random, *(template.format("[lamp|light]", side) for template in _MOVE))
        lamp = effect(f"Has the lamp moved to the {side}?", True, "lamp")
        pool = effect("Is the pool of light on the table right below the lamp?", True, "table", "wall")
        faces = effect("Are the objects lit from where the lamp now hangs?")
    else:
        instruction = say(
            random, f"[turn|switch] {action} the [lamp|light]", f"[turn|switch] the [lamp|light] {action}"
        )
        lamp = effect("Is the bulb glowing?", action == "on", "lamp")
        pool = effect("Is there a pool of light on the table?", action == "on", "table", "wall")
        faces = effect("Does the lamp light the objects on the table?", action == "on")
    return Scene(instruction, at, (lamp, pool, faces))


def refraction(random: Random) -> Scene:
    """A glass ball comes or goes before a wall of two colours, which it shows upside down and left for right."""
    x, y, width = random.uniform(-0.55, 0.55), random.uniform(-0.6, -0.35), random.uniform(1.3, 1.5)
    # At this distance the ball shows about as much of the wall as of the table.
    depth = y + width
    # A little further out than the ball, so that perspective puts the seam behind it.
    seam = 1.2 * x + random.uniform(-0.1, 0.1)
    warm, cool = random.choice(("red", "orange", "yellow", "pink")), random.choice(("green", "teal", "blue", "purple"))
    left, right = random.sample((warm, cool), 2)
    mat = random.choice([paint for paint in PAINTS if paint not in (warm, cool)])
    frame = room(random, x, depth=depth).plus(
        Body("wall", "cube", (seam - 3.5, depth, 0), (7, 0.02, 6), mix(PAINTS[left], (1, 1, 1), 0.12)),
        Body("wall", "cube", (seam + 3.5, depth, 0), (7, 0.02, 6), mix(PAINTS[right], (1, 1, 1), 0.12)),
        # The coaster tells where the ball goes and how large it is.
        Body("coaster", "cylinder", (x, y, 0), (0.6 * width, 0.6 * width, 0.06), PAINTS[mat]),
    )
    ball = Body("glass", "ball", (x, y, 0.061), (width, width, width), (0.92, 0.97, 0.99), "glass")
    adding = random.random() < 0.5
    name = "[glass|crystal] [ball|sphere]"
    if adding:
        instruction = say(random, f"[put|place|set] a {name} on the coaster", f"add a {name} [on the coaster|]")
    else:
        instruction = say(random, *(template.format(name) for template in _REMOVE))
    effects = (
        effect("Does a glass ball show the wall upside down, with its colours swapped?", adding, "glass"),
        effect("Does a glass ball cast a shadow?", adding),
    )
    return Scene(instruction, lambda time: frame.plus(ball.scaled(time if adding else 1 - time)), effects)


def _remove_or_move(random: Random, frame: Frame, x: float, destination: float, *, mirrored: bool) -> Scene:
    colours = paints(random)
    # Far enough from a mirror not to hide its own image, and near enough for the image to fit.
    depths = (-0.72, -0.5) if mirrored else DEPTHS
    moving = random.random() < 0.4
    subject = toy(random, colours.pop(), x, depths=depths)
    free = [place for place in PLACES if place != x and not (moving and place == destination)]
    others = random.sample(free, random.randint(1, len(free)))
    frame = frame.plus(*(toy(random, colours.pop(), place, depths=depths) for place in others))
    name = called(random, subject)
    if moving:
        side = "right" if destination > x else "left"
        instruction = say(random, *(template.format(name, side) for template in _MOVE))
        itself = effect(f"Has the {name} moved to the {side}?", True, subject.name)
        image = effect(f"Is the {name}'s reflection right behind it?", True, "mirror")
        shadow = effect(f"Does the {name}'s shadow start at its base, with none left at its old place?")
    else:
        instruction = say(random, *(template.format(name) for template in _REMOVE))
        itself = effect(f"Is the {name} on the table?", False, subject.name)
        image = effect(f"Does the mirror show the {name}?", False, "mirror")
        shadow = effect("Is there a shadow that no object casts?", False)

    def at(time: float) -> Frame:
        return frame.plus(subject.moved(x=(destination - x) * time) if moving else subject.scaled(1 - time))

    return Scene(instruction, at, (itself, image, shadow) if mirrored else (itself, shadow))


def _step(random: Random) -> tuple[float, float]:
    """A place, and one next to it."""
    x = random.choice(PLACES)
    return x, 0.0 if x else random.choice((-STEP, STEP))
