"""Checkpoints. Data order and noise follow from the step number, so weights and optimiser state are all there is."""

import shutil
import warnings
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch.distributed.checkpoint as distributed
from pydantic import BaseModel, ValidationError
from torch.distributed.checkpoint.state_dict import get_optimizer_state_dict, set_optimizer_state_dict

from physedit.errors import PhysEditError, first_problem
from physedit.files import read_text

from .learner import Learner
from .settings import Settings

FORMAT_VERSION = 1
WEIGHTS_NAME = "model.safetensors"

_FREE_TO_CHANGE = {
    *("steps", "epochs", "learning_rate", "data", "out", "cache", "workers"),
    *("gradient_checkpointing", "parallelism", "log_every", "save_every"),
}

warnings.filterwarnings("ignore", "torch.distributed is (disabled|unavailable)")


class _Progress(BaseModel):
    version: int = FORMAT_VERSION
    step: int
    settings: dict[str, str]


def finished_steps(settings: Settings) -> int:
    """How far the run in `out` has come. Refuses a folder that holds another run."""
    folder = _latest(settings.out)
    if folder is None:
        if (settings.out / WEIGHTS_NAME).exists():
            raise PhysEditError(f"{settings.out / WEIGHTS_NAME}: already exists. Choose another --out.")
        return 0
    try:
        progress = _Progress.model_validate_json(read_text(folder / "progress.json"))
    except ValidationError as error:
        raise PhysEditError(f"{folder / 'progress.json'}: {first_problem(error)}.") from None
    if progress.version != FORMAT_VERSION:
        raise PhysEditError(f"{folder}: format version {progress.version} needs a newer PhysEdit.")
    now = _fixed(settings)
    for name, then in progress.settings.items():
        if now.get(name) != then:
            raise PhysEditError(
                f"{settings.out}: holds a run with {name} = {then}. Keep that, or choose another --out."
            )
    return progress.step


def load_checkpoint(learner: Learner) -> None:
    state = _state(learner)
    distributed.load(state, checkpoint_id=_latest(learner.settings.out))
    for number, optimizer in enumerate(learner.optimizers):
        set_optimizer_state_dict(learner.root, optimizer, state[f"optimizer_{number}"])


def save_checkpoint(learner: Learner, step: int) -> None:
    """A checkpoint gets its name only when it is whole, and the one before is deleted only after that."""
    out, accelerator = learner.settings.out, learner.accelerator
    weights, draft = out / f".draft-{WEIGHTS_NAME}", out / ".draft-checkpoint"
    learner.export(weights)
    distributed.save(_state(learner), checkpoint_id=draft)
    if accelerator.is_main_process:
        progress = _Progress(step=step, settings=_fixed(learner.settings))
        (draft / "progress.json").write_text(progress.model_dump_json(indent=2), encoding="utf-8")
        older = _checkpoints(out)
        draft.rename(out / f"checkpoint-{step:08}")
        weights.replace(out / WEIGHTS_NAME)
        for folder in older:
            shutil.rmtree(folder)
    accelerator.wait_for_everyone()


def _state(learner: Learner) -> dict[str, Any]:
    weights = {name: weight.detach() for name, weight in learner.root.named_parameters() if weight.requires_grad}
    optimizers = enumerate(get_optimizer_state_dict(learner.root, optimizer) for optimizer in learner.optimizers)
    return {"weights": weights} | {f"optimizer_{number}": state for number, state in optimizers}


def _fixed(settings: Settings) -> dict[str, str]:
    return {name: str(value) for name, value in asdict(settings).items() if name not in _FREE_TO_CHANGE}


def _checkpoints(out: Path) -> list[Path]:
    return sorted(out.glob("checkpoint-" + "[0-9]" * 8))


def _latest(out: Path) -> Path | None:
    return max(_checkpoints(out), default=None)
