"""Scoring an editor on simulated scenes, whose true results are known."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

from PIL import Image
from tqdm import tqdm

from physedit.checks import Verdict
from physedit.photo import read_photo
from physedit.pictures import Picture, resize, size_of
from physedit.sheet import contact_sheet
from physedit.trajectory import read_record, state_path

from ..simulator.scoring import consistency, load_truth, result_path, score

type Edit = Callable[[Picture, str], Picture]
"""From a source and an instruction to the result."""

_SHOWN_PER_CATEGORY = 3


@dataclass(frozen=True)
class SceneScore:
    folder: Path
    category: str
    instruction: str
    verdicts: tuple[Verdict, ...]
    con: float | None
    """PSNR in dB where the edit changes nothing; None for an edit that changes everything."""
    error: float
    """Squared error over the whole picture, as a share of that of doing nothing."""
    result: Picture | None
    """Kept only for the first few scenes of each category, for the contact sheet."""

    @property
    def passed(self) -> int:
        return sum(verdict.outcome == "pass" for verdict in self.verdicts)


def evaluate(edit: Edit, folders: Sequence[Path]) -> list[SceneScore]:
    scores: list[SceneScore] = []
    seen: dict[str, int] = {}
    for folder in tqdm(folders, "Scoring", unit="scene", disable=None):
        truth, instruction = load_truth(folder), read_record(folder).instruction
        source, right = _source_and_truth(folder)
        result = resize(edit(source.clone(), instruction), size_of(source))
        error = float((result - right).square().sum() / (source - right).square().sum())
        seen[truth.category] = seen.get(truth.category, 0) + 1
        shown = result if seen[truth.category] <= _SHOWN_PER_CATEGORY else None
        verdicts = tuple(score(truth, result))
        scores.append(
            SceneScore(folder, truth.category, instruction, verdicts, consistency(truth, result), error, shown)
        )
    return scores


def summarise(scores: Sequence[SceneScore]) -> dict[str, Any]:
    """`acc` (percent of checks passed) and `con` (mean dB), overall and under `categories`."""
    return {**_totals(scores), "categories": {name: _totals(group) for name, group in _by_category(scores).items()}}


def draw(scores: Sequence[SceneScore]) -> Image.Image:
    """A line for each category's first scenes, each as source, result and truth."""
    rows: list[tuple[str, list[Picture]]] = []
    for group in _by_category(scores).values():
        for scene in group:
            if scene.result is not None:
                source, right = _source_and_truth(scene.folder)
                caption = f"{scene.category}, {scene.passed}/{len(scene.verdicts)}: {scene.instruction}"
                rows.append((caption, [source, scene.result, right]))
        rows += [("", [])] * (-len(rows) % _SHOWN_PER_CATEGORY)
    return contact_sheet(rows, columns=_SHOWN_PER_CATEGORY)


def _source_and_truth(folder: Path) -> tuple[Picture, Picture]:
    return read_photo(state_path(folder, 0)).picture, read_photo(result_path(folder)).picture


def _by_category(scores: Sequence[SceneScore]) -> dict[str, list[SceneScore]]:
    groups: dict[str, list[SceneScore]] = {}
    for scene in scores:
        groups.setdefault(scene.category, []).append(scene)
    return groups


def _totals(scores: Sequence[SceneScore]) -> dict[str, Any]:
    checks = sum(len(scene.verdicts) for scene in scores)
    decibels = [scene.con for scene in scores if scene.con is not None]
    return {
        "acc": 100 * sum(scene.passed for scene in scores) / checks,
        "con": fmean(decibels) if decibels else None,
        "scenes": len(scores),
        "checks": checks,
    }
