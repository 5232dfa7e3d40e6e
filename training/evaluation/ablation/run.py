"""Training the arms and scoring them. Whatever is finished is kept, so a run resumes."""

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
from .arms import Arm, weights_of
from .results import SCORE_FIELDS, scores_path

_SCORING_BATCH = 100


def run_arms(out: Path, arms: dict[str, Arm], scenes: Sequence[Path], jobs: int, workers: int) -> None:
    # A new process for each arm, since accelerate keeps global state.
    with ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        runs: dict[str, Future[None]] = {}
        for name, arm in arms.items():
            if arm.start:
                runs[arm.start].result()
            command = [*arm.command(out, name), f"--workers={workers}"]
            runs[name] = pool.submit(_train_and_score, out, name, command, arm.lengths, scenes)
        for run in runs.values():
            run.result()


def _train_and_score(out: Path, name: str, command: list[str], lengths: Sequence[int], scenes: Sequence[Path]) -> None:
    if main(command):
        raise PhysEditError(f"{out / name}: training stopped, for the reason above.")
    for states in lengths:
        with replacing(scores_path(out, name, states)) as draft:
            np.save(draft, _score(weights_of(out, name), states, scenes))


@torch.no_grad()
def _score(weights: Path, states: int, scenes: Sequence[Path]) -> np.ndarray:
    editor = load_editor(str(weights))
    scores: list[SceneScore] = []
    for seed, folders in enumerate(batched(scenes, _SCORING_BATCH)):
        sources, instructions = zip(*map(task_of, folders), strict=True)
        words = torch.cat([editor.embed(editor.wording(text, states), [])["words"] for text in instructions])
        source = editor.encode(torch.stack(sources)).to(editor.device)
        latents = roll_out_batch(editor, source, Prompts({"words": words}), states, seed)
        scores += map(score_scene, folders, editor.decode(latents[-1]))
    rows = [(each.passed, len(each.verdicts), each.con or np.nan, each.reward, states) for each in scores]
    return np.array(rows, SCORE_FIELDS)
