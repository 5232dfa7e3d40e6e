"""Simulated scenes as trajectory folders, each with its truth."""

import multiprocessing
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from random import Random
from typing import Any

import numpy as np
import torch
from tqdm import tqdm

from physedit.checks import Check
from physedit.errors import PhysEditError
from physedit.files import replacing
from physedit.limits import MAX_SIMULATED_SCENES, MAX_STATES, SIMULATED_SIZES, require_state_count
from physedit.pictures import Picture, to_pil
from physedit.trajectory import State, Trajectory, read_record, write_trajectory

from .jitter import jitter
from .render import Pixels, render, visible_bodies
from .scenes import category_of, make_scene
from .scoring import is_visible, mistake_path, result_path
from .world import Scene


@dataclass(frozen=True)
class Recipe:
    """Everything but its index that decides what a scene's folder holds."""

    seed: int = 0
    size: int = 64
    states: tuple[int, ...] = (1, 2, 4, 6)
    """The numbers of states, N, to serve."""
    jitter: bool = False

    def __post_init__(self) -> None:
        if self.size not in SIMULATED_SIZES:
            raise PhysEditError(
                f"The size must be from {SIMULATED_SIZES[0]} to {SIMULATED_SIZES[-1]}, not {self.size}."
            )
        for count in self.states:
            require_state_count(count)
        if not 1 <= (needed := len(self.times) - 1) <= MAX_STATES:
            raise PhysEditError(f"N = {list(self.states)} needs {needed} states; a trajectory holds 1 to {MAX_STATES}.")

    @property
    def times(self) -> list[float]:
        return sorted({0.0, *(step / count for count in self.states for step in range(1, count + 1))})

    def settings(self, index: int) -> dict[str, Any]:
        return {"category": category_of(index), "index": index, **asdict(self), "states": sorted(set(self.states))}


def simulate(out: Path, count: int, recipe: Recipe, *, workers: int | None = None) -> list[Path]:
    """Make sure that `out` holds the recipe's first `count` scenes, and return their folders."""
    if not 1 <= count <= MAX_SIMULATED_SCENES:
        raise PhysEditError(f"The count must be from 1 to {MAX_SIMULATED_SCENES:,}, not {count}.")
    if workers is not None and workers < 1:
        raise PhysEditError(f"The number of workers must be at least 1, not {workers}.")
    out.mkdir(parents=True, exist_ok=True)
    missing = [index for index in range(count) if not _is_finished(out, recipe, index)]
    written = _write_all(out, recipe, missing, workers or _usable_cores())
    for _ in tqdm(written, "Simulating", count, initial=count - len(missing), unit="scene", disable=None):
        pass
    return [_folder(out, recipe, index) for index in range(count)]


def _usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _folder(out: Path, recipe: Recipe, index: int) -> Path:
    return out / f"seed{recipe.seed}-{index:06}"


def _is_finished(out: Path, recipe: Recipe, index: int) -> bool:
    folder = _folder(out, recipe, index)
    if folder.exists() and read_record(folder).settings != recipe.settings(index):
        raise PhysEditError(f"{folder}: was made with another size, states or jitter. Choose another folder.")
    return folder.exists()


def _write_all(out: Path, recipe: Recipe, indices: Sequence[int], workers: int) -> Iterator[None]:
    write = partial(_write_scene, out, recipe)
    # A worker takes as long to start as a dozen scenes take to render.
    if (workers := min(workers, len(indices) // 12)) <= 1:
        yield from map(write, indices)
        return
    with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), torch.set_num_threads, (1,)) as pool:
        yield from pool.map(write, indices, chunksize=4)


def _write_scene(out: Path, recipe: Recipe, index: int) -> None:
    scene = make_scene(recipe.seed, index)
    frames = render([scene.at(time) for time in recipe.times], recipe.size)
    pictures = [_picture(frame) for frame in frames]
    result = pictures[-1]
    mistakes = _mistakes(scene, frames[0], frames[-1])
    if recipe.jitter:
        for step, time in enumerate(recipe.times[1:], start=1):
            pictures[step] = jitter(pictures[step], Random(f"{recipe.seed}/{index}/{time}").getrandbits(64))
    states = tuple(map(State, pictures, recipe.times))
    with replacing(_folder(out, recipe, index)) as draft:
        write_trajectory(Trajectory(scene.instruction, states, tuple(mistakes), recipe.settings(index)), draft)
        result_path(draft).parent.mkdir()
        to_pil(result).save(result_path(draft), compress_level=3)
        for number, mistake in enumerate(mistakes.values()):
            to_pil(mistake).save(mistake_path(draft, number), compress_level=3)


def _mistakes(scene: Scene, source: Pixels, result: Pixels) -> dict[Check, Picture]:
    """For each effect that shows, the result with that effect undone."""
    size = len(source)
    shown = np.stack([visible_bodies(scene.at(time), size) for time in (0, 1)])
    truth = _picture(result).numpy()
    free = np.ones((size, size), bool)
    mistakes = {}
    for effect in scene.effects:
        area = np.isin(shown, effect.on).any(axis=0) if effect.on else free
        if effect.without:
            undone = render([effect.without], size)[0]
        else:
            undone, area, free = source, area & free, free & ~area
        mistake = _picture(np.where(area[..., None], undone, result))
        if is_visible(mistake.numpy(), truth):
            mistakes[effect.check] = mistake
    return mistakes


def _picture(pixels: Pixels) -> Picture:
    return torch.from_numpy(pixels).permute(2, 0, 1).contiguous() / 255
