"""Scenes about force: a cushion under a weight, and a stack that loses a block."""

import math
import os
from collections.abc import Sequence
from dataclasses import replace
from random import Random

# Only dynamics are needed, and looking for OpenGL fails on a machine without a display.
os.environ.setdefault("MUJOCO_GL", "disable")

import mujoco

from .tabletop import PAINTS, effect, paints, room, say, toy
from .world import Body, Frame, Scene, phase

_GRAVITY = 9.81
_TIMESTEP = 0.0005
_FULL_DENT = 0.62
_PULLED_CLEAR = 0.25
_LANDED = 0.8


def deformation(random: Random) -> Scene:
    """A heavy ball is put on a cushion or taken off it. The cushion yields in proportion to the load."""
    cloth, paint, *_ = paints(random)
    width = random.uniform(1.6, 1.95)
    base = (random.uniform(-0.35, 0.35), random.uniform(-0.55, -0.15), 0)
    size = (width, 0.75 * width, 0.5 * width)
    cushion = Body("cushion", "cushion", base, size, PAINTS[cloth], turn=random.uniform(-15, 15))
    ball = Body("ball", "ball", base, (0.8, 0.8, 0.8), PAINTS[paint], "glossy")
    frame = room(random, base[0])
    adding = random.random() < 0.5

    def at(time: float) -> Frame:
        load = time if adding else 1 - time
        dent = _FULL_DENT * load
        return frame.plus(replace(cushion, dent=dent), ball.scaled(load ** (1 / 3)).moved(z=cushion.top * (1 - dent)))

    name, seat = f"[heavy|] {paint} [ball|sphere]", "the [cushion|pillow]"
    if adding:
        instruction = say(random, f"[put|place|set|rest] a {name} on {seat}", f"add a {name} to {seat}")
    else:
        instruction = say(random, f"[take|lift] the {name} off {seat}", f"remove the {name} [from the cushion|]")
    effects = (
        effect(f"Is the {paint} ball on the cushion?", adding, "ball"),
        effect("Is the cushion pressed flat and wide?", adding, "cushion"),
        effect("Does the shadow match the cushion and what lies on it?"),
    )
    return Scene(instruction, at, effects)


def causality(random: Random) -> Scene:
    """A block is pulled out of a stack, towards the nearer edge of the picture, and what stood on it falls."""
    colours = paints(random)
    side = random.choice((-1, 1))
    x, y, turn = side * random.uniform(0.15, 0.6), random.uniform(-0.7, -0.2), random.uniform(-20, 20)
    stack: list[Body] = []
    for level in range(3):
        paint, width = colours.pop(), random.uniform(1.0, 1.15) - 0.16 * level
        base = (x + random.uniform(-0.06, 0.06), y, stack[-1].top if stack else 0)
        size = (width, 0.75 * width, random.uniform(0.46, 0.6))
        block = Body(paint, "cube", base, size, PAINTS[paint], "glossy", turn)
        stack.append(replace(block, shape="ball", size=(0.66,) * 3) if level == 2 and random.random() < 0.4 else block)
    level = random.randrange(2)
    below, pulled, above = stack[:level], stack[level], stack[level + 1 :]
    frame = room(random, x).plus(*below)
    if random.random() < 0.5:
        frame = frame.plus(toy(random, colours.pop(), -side * 1.02))
    fall_time = math.sqrt(2 * pulled.size[2] / _GRAVITY)

    def at(time: float) -> Frame:
        seconds = fall_time * max(time - _PULLED_CLEAR, 0) / (_LANDED - _PULLED_CLEAR)
        leaving = [pulled.moved(x=side * 2.4 * phase(time, 0, 2 * _PULLED_CLEAR))] if time < 2 * _PULLED_CLEAR else []
        return frame.plus(*leaving, *fall(above, below, seconds))

    name = f"[{pulled.name}|{pulled.name}|{('bottom', 'middle')[level]}] [block|brick]"
    instruction = say(
        random, f"[pull|slide|take] out the {name}", f"[pull|take|remove] the {name} from the [stack|tower|pile]"
    )
    effects = (
        effect(f"Is the {pulled.name} block, or a gap where it was, still in the stack?", False, pulled.name),
        effect("Has everything above dropped, leaving nothing in mid-air?", True, *(body.name for body in above)),
        effect("Does the shadow match the shorter stack?"),
    )
    return Scene(instruction, at, effects)


def fall(loose: Sequence[Body], fixed: Sequence[Body], seconds: float) -> list[Body]:
    """Where MuJoCo has the `loose` bodies, `seconds` after their release. They land flat, so they keep their turn."""
    if not seconds:
        return list(loose)
    spec = mujoco.MjSpec()
    spec.option.timestep = _TIMESTEP
    spec.option.gravity = (0, 0, -_GRAVITY)
    # Stiff, overdamped contact, so that blocks neither sink in nor bounce.
    spec.default.geom.solref = (4 * _TIMESTEP, 3)
    spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_PLANE, size=(0, 0, 1))
    for body in (*loose, *fixed):
        solid = spec.worldbody.add_body(pos=body.moved(z=body.size[2] / 2).base, euler=(0, 0, body.turn))
        kind = mujoco.mjtGeom.mjGEOM_SPHERE if body.shape == "ball" else mujoco.mjtGeom.mjGEOM_BOX
        solid.add_geom(type=kind, size=[side / 2 for side in body.size])
        if body in loose:
            solid.add_freejoint()
    model = spec.compile()
    data = mujoco.MjData(model)
    mujoco.mj_step(model, data, nstep=round(seconds / _TIMESTEP))
    centres = data.qpos.reshape(-1, 7)[:, :3].tolist()
    return [replace(body, base=(x, y, z - body.size[2] / 2)) for body, (x, y, z) in zip(loose, centres, strict=True)]
