"""Triangle meshes for the shapes that Mitsuba lacks. Each is one unit wide, deep and tall, and stands on z = 0."""

import numpy as np
from numpy.typing import NDArray

from .world import Shape

type Mesh = tuple[NDArray[np.float64], NDArray[np.int64]]
"""Vertices and triangles."""

_SEGMENTS = 28
_ARC = np.linspace(0, np.pi / 2, 7)
# (radius, height) from the bottom up. A repeated point makes a crease.
_OUTLINES = {
    "cylinder": [(0, 0), (0.5, 0), (0.5, 0), (0.5, 1), (0.5, 1), (0, 1)],
    "cone": [(0, 0), (0.5, 0), (0.5, 0), (0.25, 0.5), (0.05, 0.9), (0, 1)],
    "dome": [(0, 0), (0.5, 0), *zip(np.cos(_ARC) / 2, np.sin(_ARC), strict=True)],
    "puddle": [(0.5, 0), (0.49, 0.6), (0.45, 1), (0.4, 1), (0, 1)],
}


def unit_mesh(shape: Shape, dent: float = 0) -> Mesh:
    if shape == "cushion":
        return _cushion(dent)
    vertices, triangles = _revolve(np.array(_OUTLINES[shape]))
    if shape == "puddle":
        angle = np.arctan2(vertices[:, 1:2], vertices[:, :1])
        vertices[:, :2] *= 0.93 + 0.07 * np.cos(3 * angle + 1)
    return vertices, triangles


def _cushion(dent: float) -> Mesh:
    """A plump square pillow. A load sinks its middle by `dent`, and the stuffing pushes its sides out."""
    arc = np.linspace(-np.pi / 2, np.pi / 2, 17)
    vertices, triangles = _revolve(np.stack([np.cos(arc) / 2, (1 + np.sin(arc)) / 2], axis=1))
    radius = 2 * np.hypot(vertices[:, 0], vertices[:, 1])
    angle = np.arctan2(vertices[:, 1:2], vertices[:, :1])
    vertices[:, :2] *= (1 + 0.22 * dent) / (np.cos(angle) ** 4 + np.sin(angle) ** 4) ** 0.25
    vertices[:, 2] *= 1 - dent * (0.4 + 0.6 * np.exp(-((radius / 0.6) ** 2)))
    return vertices, triangles


def _revolve(outline: NDArray[np.float64]) -> Mesh:
    angle = np.linspace(0, 2 * np.pi, _SEGMENTS, endpoint=False)
    # A ring of no width would leave its vertices without normals.
    radius, height = np.maximum(outline[:, :1], 1e-3), outline[:, 1:]
    vertices = np.stack(np.broadcast_arrays(radius * np.cos(angle), radius * np.sin(angle), height), axis=-1)
    rings = np.flatnonzero(np.abs(np.diff(outline, axis=0)).sum(axis=1) > 1e-9)
    here = rings[:, None] * _SEGMENTS + np.arange(_SEGMENTS)
    beside = np.roll(here, -1, axis=1)
    corners = (here, beside, beside + _SEGMENTS, here, beside + _SEGMENTS, here + _SEGMENTS)
    return vertices.reshape(-1, 3), np.stack(corners, axis=-1).reshape(-1, 3)
