"""Scoring an editor on simulated scenes, whose true results are known."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
from PIL import Image
from tqdm import tqdm

from physedit.checks import Verdict
from physedit.photo import read_photo
from physedit.pictures import Picture, resize, size_of
from physedit.sheet import contact_sheet
from physedit.trajectory import read_record, state_path
from physedit.verify import Assessment

from ..simulator.scoring import consistency, load_truth, result_path, score

type Edit = Callable[[Picture, str], Picture]
"""From a source and an instruction to the result."""

_SHOWN_PER_CATEGORY = 3
_CLOSE = 0.35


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

    @property
    def reward(self) -> float:
        """GRPO's soft reward, from 0 to 1."""
        return Assessment(self.verdicts).soft_score


def evaluate(edit: Edit, folders: Sequence[Path]) -> list[SceneScore]:
    scores: list[SceneScore] = []
    seen: Counter[str] = Counter()
    for folder in tqdm(folders, "Scoring", unit="scene", disable=None):
        scene = score_scene(folder, edit(*task_of(folder)))
        seen[scene.category] += 1
        scores.append(scene if seen[scene.category] <= _SHOWN_PER_CATEGORY else replace(scene, result=None))
    return scores


def task_of(folder: Path) -> tuple[Picture, str]:
    """A scene's source and instruction."""
    return read_photo(state_path(folder, 0)).picture, read_record(folder).instruction


def score_scene(folder: Path, result: Picture) -> SceneScore:
    truth, (source, instruction) = load_truth(folder), task_of(folder)
    result, right = resize(result, size_of(source)), torch.from_numpy(truth.result)
    error = float((result - right).square().sum() / (source - right).square().sum())
    verdicts = tuple(score(truth, result))
    return SceneScore(folder, truth.category, instruction, verdicts, consistency(truth, result), error, result)


def summarise(scores: Sequence[SceneScore]) -> dict[str, Any]:
    """Overall and under `categories`: `acc` (percent of checks passed), `con` (mean dB), the mean `reward`, and
    `close` (percent of edits that have under 0.35 of the squared error of doing nothing)."""
    return {**_totals(scores), "categories": {name: _totals(group) for name, group in _by_category(scores).items()}}


def draw(scores: Sequence[SceneScore]) -> Image.Image:
    """A line for each category's first scenes, each as source, result and truth."""
    rows: list[tuple[str, list[Picture]]] = []
    for group in _by_category(scores).values():
        for scene in group:
            if scene.result is not None:
                source, right = task_of(scene.folder)[0], read_photo(result_path(scene.folder)).picture
                caption = f"{scene.category}, {scene.passed}/{len(scene.verdicts)}: {scene.instruction}"
                rows.append((caption, [source, scene.result, right]))
        rows += [("", [])] * (-len(rows) % _SHOWN_PER_CATEGORY)
    return contact_sheet(rows, columns=_SHOWN_PER_CATEGORY)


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
        "reward": fmean(scene.reward for scene in scores),
        "close": 100 * fmean(scene.error < _CLOSE for scene in scores),
        "scenes": len(scores),
        "checks": checks,
    }
