"""Training the arms and scoring them. Training resumes where it stopped."""

import multiprocessing
from collections.abc import Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from itertools import batched
from pathlib import Path

import numpy as np
import torch

from physedit.backbones import load_editor
from physedit.cli import main
from physedit.errors import PhysEditError
from physedit.files import replacing
from physedit.history import Prompts

from ...held_out import roll_out_batch
from ..simulated import SceneScore, score_scene, task_of
from .arms import Arm
from .results import SCORE_FIELDS, scores_path

_SCORING_BATCH = 32


def run_arms(out: Path, arms: dict[str, Arm], scenes: Sequence[Path], jobs: int) -> None:
    # A new process for each arm, since accelerate keeps global state.
    with ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        runs: dict[str, Future[None]] = {}
        for name, arm in arms.items():
            if arm.after:
                runs[arm.after].result()
            runs[name] = pool.submit(_train_and_score, out, name, arm, scenes)
        for run in runs.values():
            run.result()


def _train_and_score(out: Path, name: str, arm: Arm, scenes: Sequence[Path]) -> None:
    if arm.command and main(arm.command):
        raise PhysEditError(f"{out / name}: training stopped, for the reason above.")
    for states in arm.lengths:
        with replacing(scores_path(out, name, states)) as draft:
            np.save(draft, _score(arm.weights, states, scenes))


@torch.no_grad()
def _score(weights: str, states: int, scenes: Sequence[Path]) -> np.ndarray:
    editor = load_editor(weights)
    scores: list[SceneScore] = []
    for seed, folders in enumerate(batched(scenes, _SCORING_BATCH)):
        sources, instructions = zip(*map(task_of, folders), strict=True)
        words = torch.cat([editor.embed(editor.wording(text, states), [])["words"] for text in instructions])
        source = editor.encode(torch.stack(sources)).to(editor.device)
        latents = roll_out_batch(editor, source, Prompts({"words": words}), states, seed)
        scores += map(score_scene, folders, editor.decode(latents[-1]))
    rows = [(each.passed, len(each.verdicts), each.con or np.nan, each.reward, states) for each in scores]
    return np.array(rows, SCORE_FIELDS)
