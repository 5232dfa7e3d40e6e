"""Scoring an edit of a simulated scene against what really happens.

Each check comes with a *mistake*: the true result with that one effect missing. A result passes the check when, where
the mistake shows, it is far nearer the truth than the mistake is, and the picture as a whole is sound: sharp, free of
noise, and right everywhere else. A colour counts as right if the truth has it within one pixel.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from physedit.checks import Check, Verdict
from physedit.errors import PhysEditError
from physedit.photo import read_photo
from physedit.pictures import Picture, resize
from physedit.trajectory import read_record, state_path

type Planes = NDArray[np.float32]
type Area = NDArray[np.bool_]

# Colour differences are in the channel that differs most, on a scale of 0..1.
_INVISIBLE = 0.02
_VISIBLE = 0.06
_GLARING = 0.15
_MIN_AREA = 0.002
"""The share of the picture below which an area is too small to judge."""
_MIN_UNAFFECTED = 0.05

_MAX_REMAINDER = 0.25
"""How much of a mistake may be left, be it a part at full strength or a faint ghost of the whole."""
_MAX_SOFTENING = 3.0
"""By what factor edges may lose energy. A Gaussian blur of about one pixel takes this much."""
_MAX_GRAIN = 0.02
"""The standard deviation of noise that smooth areas may have."""
_MAX_DAMAGE = 0.01
"""The share of the picture, away from every check, that may be glaringly wrong."""


@dataclass(frozen=True)
class Probe:
    """Where a check looks, and how wrong its mistake is there."""

    check: Check
    area: Area
    mistake_error: float


@dataclass(frozen=True)
class Truth:
    category: str
    result: Planes
    lowest: Planes
    highest: Planes
    """With `lowest`, the range of colours that counts as right at each pixel."""
    probes: tuple[Probe, ...]
    unaffected: Area
    elsewhere: Area
    """What no check looks at."""
    smooth: tuple[Area, ...]
    """What must stay free of noise, in the whole picture and in the edited part."""
    edges: tuple[tuple[Area, float], ...]
    """What must stay sharp, likewise, each with its true edge energy."""


def result_path(folder: Path) -> Path:
    return folder / "truth" / "result.png"


def mistake_path(folder: Path, check_index: int) -> Path:
    return folder / "truth" / f"mistake_{check_index}.png"


def load_truth(folder: Path) -> Truth:
    record = read_record(folder)
    if not record.checks or not result_path(folder).is_file():
        raise PhysEditError(f"{folder}: has no truth to score against. Make scenes with `physedit data simulate`.")
    paths = [state_path(folder, 0), result_path(folder), *(mistake_path(folder, i) for i in range(len(record.checks)))]
    source, result, *mistakes = pictures = [read_photo(path).picture.contiguous().numpy() for path in paths]
    if len({picture.shape for picture in pictures}) > 1:
        raise PhysEditError(f"{folder}: the pictures in truth/ differ in size from state_0.png.")
    lowest, highest = _tolerance(result)
    probes = []
    for index, (check, mistake) in enumerate(zip(record.checks, mistakes, strict=True)):
        error = _error(mistake, lowest, highest)
        if not (area := error > _VISIBLE - _INVISIBLE).any():
            raise PhysEditError(f"{mistake_path(folder, index)}: shows no mistake.")
        probes.append(Probe(check, area, float(error[area].mean())))
    checked = np.any([probe.area for probe in probes], axis=0)
    edited = _grow(_grow(checked))
    near_edges = _grow((highest - lowest).max(axis=0) > _VISIBLE + 2 * _INVISIBLE)
    energy = _edge_energy(result)
    sharp = [area for area in (near_edges, near_edges & edited) if _matters(area & (energy > _VISIBLE**2))]
    return Truth(
        category=str(record.settings.get("category", "")),
        result=result,
        lowest=lowest,
        highest=highest,
        probes=tuple(probes),
        unaffected=~_grow((source != result).any(axis=0)),
        elsewhere=~checked,
        smooth=tuple(area for area in (~near_edges, ~near_edges & edited) if _matters(area)),
        edges=tuple((area, float(energy[area].sum())) for area in sharp),
    )


def is_visible(mistake: Planes, result: Planes) -> bool:
    """Whether a mistake stands out enough from the true result for a check to ask about it."""
    return _matters(_error(mistake, *_tolerance(result)) > _VISIBLE - _INVISIBLE)


def score(truth: Truth, result: Picture) -> list[Verdict]:
    """A verdict on each true check. `p_yes` is graded, and crosses one half where the outcome changes."""
    planes = _planes(truth, result)
    error = _error(planes, truth.lowest, truth.highest)
    flaws = _flaws(truth, planes, error)
    verdicts = []
    for probe in truth.probes:
        remainder = float(error[probe.area].mean()) / probe.mistake_error
        faults = {"the effect is missing or wrong": remainder / _MAX_REMAINDER, **flaws}
        fault, severity = max(faults.items(), key=lambda item: item[1])
        p_right = 1 / (1 + severity**2)
        p_yes = p_right if probe.check.expected else 1 - p_right
        passed = severity < 1
        verdicts.append(Verdict(probe.check, "pass" if passed else "fail", p_yes, "" if passed else fault))
    return verdicts


def consistency(truth: Truth, result: Picture) -> float | None:
    """PSNR in dB, at most 100, on the pixels that the edit leaves alone. None if it leaves next to none."""
    if truth.unaffected.mean() < _MIN_UNAFFECTED:
        return None
    squared_error = np.square(_planes(truth, result) - truth.result).mean(axis=0)[truth.unaffected].mean()
    return float(-10 * np.log10(max(float(squared_error), 1e-10)))


def _flaws(truth: Truth, planes: Planes, error: Planes) -> dict[str, float]:
    """What can spoil the picture as a whole, each from 0 (none) through 1 (the most that passes)."""
    energy = _edge_energy(planes)
    softening = max((true / max(float(energy[area].sum()), 1e-6) for area, true in truth.edges), default=1)
    # Noise of deviation s gives the typical pixel an edge energy of about 4 s². A wrong shape or shade gives it none.
    roughness = _edge_energy(planes - truth.result)
    grain = max((np.sqrt(np.median(roughness[area]) / 4) for area in truth.smooth), default=0)
    damage = ((error > _GLARING - _INVISIBLE) & truth.elsewhere).mean()
    return {
        "the picture is blurred": max(softening - 1, 0) / (_MAX_SOFTENING - 1),
        "the picture is noisy": float(grain) / _MAX_GRAIN,
        "something else has changed": float(damage) / _MAX_DAMAGE,
    }


def _planes(truth: Truth, result: Picture) -> Planes:
    picture = result.detach().float().cpu().nan_to_num().clamp(0, 1)
    return resize(picture, truth.result.shape[1:]).contiguous().numpy()


def _tolerance(result: Planes) -> tuple[Planes, Planes]:
    return -_grow(-result) - _INVISIBLE, _grow(result) + _INVISIBLE


def _error(planes: Planes, lowest: Planes, highest: Planes) -> Planes:
    return np.maximum(lowest - planes, planes - highest).max(axis=0).clip(min=0)


def _edge_energy(planes: Planes) -> Planes:
    energy = np.zeros(planes.shape[1:], np.float32)
    energy[1:] += np.square(np.diff(planes, axis=1)).mean(axis=0)
    energy[:, 1:] += np.square(np.diff(planes, axis=2)).mean(axis=0)
    return energy


def _matters(area: Area) -> bool:
    return bool(area.mean() >= _MIN_AREA)


def _grow[T: np.generic](values: NDArray[T]) -> NDArray[T]:
    """The greatest value within one pixel of each."""
    padded = np.pad(values, [(0, 0)] * (values.ndim - 2) + [(1, 1), (1, 1)], mode="edge")
    rows = np.maximum(np.maximum(padded[..., :-2, :], padded[..., 1:-1, :]), padded[..., 2:, :])
    return np.maximum(np.maximum(rows[..., :-2], rows[..., 1:-1]), rows[..., 2:])
