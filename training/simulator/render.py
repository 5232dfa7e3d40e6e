"""From frames to pixels, with Mitsuba and without noise.

Each pass has one point-like light and a fixed grid of rays per pixel, so nothing is left to chance. Surfaces give off
the ambient light themselves. They reflect only `_TRACE` of their colour, under lights that much stronger: direct
light comes out right, in mirrors and through glass too, while bounces between surfaces, the source of noise, vanish.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import drjit
import mitsuba as mi
import numpy as np
from numpy.typing import NDArray

from .meshes import unit_mesh
from .world import BLACK, Body, Colour, Frame, Light, times

mi.set_variant("scalar_rgb")
# Scenes are spread over processes, which scales better than threads do on so few pixels.
drjit.set_thread_count(1)

type Pixels = NDArray[np.uint8]
"""sRGB as (height, width, 3)."""
type Radiance = NDArray[np.float32]
type Window = tuple[slice, slice]

_TRACE = 1e-9
_RAYS_PER_PIXEL = 9
_PREVIEW_SIZE = 48
_PREVIEW_MARGIN = 2
_ROUNDING_ERROR = 2e-4
_CAMERA = mi.ScalarTransform4f().look_at(origin=(0, -6.5, 4.2), target=(0, 0, 0.5), up=(0, 0, 1))
_FIELD_OF_VIEW = 24


@dataclass(frozen=True)
class _Pass:
    """The bodies under one light. Light adds up, so a frame is the sum of its passes."""

    bodies: tuple[Body, ...]
    light: Light
    ambient: Colour


def render(frames: Sequence[Frame], size: int) -> list[Pixels]:
    """Render the first frame whole, and of the others only the part that differs from it."""
    radiance = _render_passes([_Pass(frame.bodies, frame.sun, frame.ambient) for frame in frames], size)
    # A lamp's light scales with its colour, so switching it on costs one pass, not one per frame.
    lit = [(index, frame.bodies, frame.lamp) for index, frame in enumerate(frames) if frame.lamp]
    passes = [
        _Pass(tuple(replace(body, glow=BLACK) for body in bodies), replace(lamp, colour=(1, 1, 1)), BLACK)
        for _, bodies, lamp in lit
    ]
    for (index, _, lamp), light in zip(lit, _render_passes(passes, size), strict=True):
        radiance[index] = radiance[index] + light * np.float32(lamp.colour)
    return [_develop(picture) for picture in radiance]


def visible_bodies(frame: Frame, size: int) -> NDArray[np.str_]:
    """The name of the body that each pixel shows."""
    marked = [
        replace(body, colour=BLACK, finish="matte", glow=(number, 0, 0)) for number, body in enumerate(frame.bodies, 1)
    ]
    numbers = _trace(_load(_Pass(tuple(marked), frame.sun, BLACK)), _sensor(size, 1))[..., 0]
    return np.array(["", *(body.name for body in frame.bodies)])[numbers.round().astype(int)]


def _render_passes(passes: Sequence[_Pass], size: int) -> list[Radiance]:
    if not passes:
        return []
    scenes = {each: _load(each) for each in dict.fromkeys(passes)}
    previews = {each: _trace(scene, _sensor(_PREVIEW_SIZE, 1)) for each, scene in scenes.items()}
    first, *others = scenes
    whole = _trace(scenes[first], _sensor(size, _RAYS_PER_PIXEL))
    # A slow edge can slip between the preview's rays at first, but shows by the end.
    changed_by_the_end = _differs(previews[passes[-1]], previews[first])
    pictures = {first: whole}
    for other in others:
        window = _window(_differs(previews[other], previews[first]) | changed_by_the_end, size)
        patch = _trace(scenes[other], _sensor(size, _RAYS_PER_PIXEL, window))
        pictures[other] = whole.copy()
        np.copyto(pictures[other][window], patch, where=_differs(patch, whole[window])[..., None])
    return [pictures[each] for each in passes]


def _differs(one: Radiance, other: Radiance) -> NDArray[np.bool_]:
    gap = np.abs(one - other) > _ROUNDING_ERROR
    return gap[..., 0] | gap[..., 1] | gap[..., 2]


def _window(changed: NDArray[np.bool_], size: int) -> Window:
    """The pixels around a preview's changes; all of them if the change was too slight for the preview."""
    if not changed.any():
        return slice(0, size), slice(0, size)
    rows, columns = (
        slice(
            max(int(places.min() - _PREVIEW_MARGIN) * size // _PREVIEW_SIZE, 0),
            min(int(places.max() + 1 + _PREVIEW_MARGIN) * size // _PREVIEW_SIZE, size),
        )
        for places in changed.nonzero()
    )
    return rows, columns


def _develop(radiance: Radiance) -> Pixels:
    linear = radiance.clip(0, 1)
    encoded = np.where(linear < 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)
    return (encoded * 255 + 0.5).astype(np.uint8)


def _trace(scene: Any, sensor: Any) -> Radiance:
    return np.array(scene.integrator().render(scene, sensor))


def _sensor(size: int, rays: int, window: Window | None = None) -> Any:
    rows, columns = window or (slice(0, size), slice(0, size))
    film = {
        "type": "hdrfilm",
        "width": size,
        "height": size,
        "crop_offset_x": columns.start,
        "crop_offset_y": rows.start,
        "crop_width": columns.stop - columns.start,
        "crop_height": rows.stop - rows.start,
        "filter": {"type": "box"},
    }
    sampler = {"type": "stratified", "sample_count": rays, "jitter": False}
    return _build({"type": "perspective", "fov": _FIELD_OF_VIEW, "to_world": _CAMERA, "film": film, "sampler": sampler})


def _load(lit: _Pass) -> Any:
    finishes = {body.finish for body in lit.bodies}
    integrator: dict[str, Any] = {"type": "direct", "emitter_samples": 1, "bsdf_samples": 0}
    if finishes & {"mirror", "glass"}:
        integrator = {"type": "path", "max_depth": 4 if "glass" in finishes else 3}
    shapes = {f"body_{index}": _shape(body, lit.ambient) for index, body in enumerate(lit.bodies)}
    return _build({"type": "scene", "integrator": integrator, "light": _emitter(lit.light), **shapes})


def _emitter(light: Light) -> dict[str, Any]:
    intensity = _rgb(times(light.colour, np.pi / _TRACE))
    if light.beam is None:
        return {"type": "point", "position": light.position, "intensity": intensity}
    pose = mi.ScalarTransform4f().translate(light.position).rotate((1, 0, 0), 180)
    beam = {"cutoff_angle": light.beam, "beam_width": 0.8 * light.beam}
    return {"type": "spot", "to_world": pose, "intensity": intensity, **beam}


@lru_cache(maxsize=64)
def _shape(body: Body, ambient: Colour) -> Any:
    surface = {"bsdf": _build(_bsdf(body))}
    radiance = np.multiply(body.colour, ambient) + body.glow
    if body.finish in ("matte", "glossy") and radiance.any():
        surface["emitter"] = _build({"type": "area", "radiance": _rgb(radiance), "sampling_weight": 0.0})
    pose = mi.ScalarTransform4f().translate(body.base).rotate((0, 0, 1), body.turn).scale(body.size)
    if body.shape in ("ball", "cube"):
        kind = "sphere" if body.shape == "ball" else "cube"
        return _build({"type": kind, "to_world": pose.translate((0, 0, 0.5)).scale(0.5), **surface})
    vertices, triangles = unit_mesh(body.shape, body.dent)
    properties = mi.Properties()
    for name, part in surface.items():
        properties[name] = part
    mesh = mi.Mesh(body.name, len(vertices), len(triangles), properties, has_vertex_normals=True)
    matrix = np.array(pose.matrix)
    parameters = mi.traverse(mesh)
    parameters["vertex_positions"] = (vertices @ matrix[:3, :3].T + matrix[:3, 3]).astype(np.float32).ravel()
    parameters["faces"] = triangles.astype(np.uint32).ravel()
    parameters.update()
    return mesh


def _bsdf(body: Body) -> dict[str, Any]:
    faint = _rgb(times(body.colour, _TRACE))
    match body.finish:
        case "matte":
            return {"type": "diffuse", "reflectance": faint}
        case "glossy":
            shine = {"type": "roughconductor", "alpha": 0.22, "specular_reflectance": _rgb((_TRACE,) * 3)}
            paint = {"type": "diffuse", "reflectance": faint}
            return {"type": "blendbsdf", "weight": 0.07, "paint": paint, "shine": shine}
        case "mirror":
            return {"type": "conductor", "specular_reflectance": _rgb(body.colour)}
        case "glass":
            return {"type": "dielectric", "int_ior": 1.5, "specular_transmittance": _rgb(body.colour)}


def _rgb(colour: Any) -> dict[str, Any]:
    return {"type": "rgb", "value": [float(channel) for channel in colour]}


def _build(description: dict[str, Any]) -> Any:
    # Optimising would merge bodies that look alike, and with them their names.
    return mi.load_dict(description, parallel=False, optimize=False)
