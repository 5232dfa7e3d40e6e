"""The eight categories, and the scene that a seed and an index stand for."""

from collections.abc import Callable
from random import Random

from .mechanics import causality, deformation
from .optics import light_propagation, light_source, reflection, refraction
from .transitions import global_state, local_state
from .world import Scene

CATEGORIES: dict[str, Callable[[Random], Scene]] = {
    "light propagation": light_propagation,
    "light source": light_source,
    "reflection": reflection,
    "refraction": refraction,
    "deformation": deformation,
    "causality": causality,
    "global state": global_state,
    "local state": local_state,
}


def category_of(index: int) -> str:
    return list(CATEGORIES)[index % len(CATEGORIES)]


def make_scene(seed: int, index: int) -> Scene:
    return CATEGORIES[category_of(index)](Random(f"{seed}/{index}"))
