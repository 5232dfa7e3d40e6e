"""What the ablation trains. Each arm is one `physedit train` command."""

from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from ...resume import WEIGHTS_NAME

CONFIGS = Path(__file__).parents[2] / "configs"
MIXED_LENGTHS = (1, 2, 4)


@dataclass(frozen=True)
class Budget:
    base_steps: int
    steps: int
    frames: int
    """Target frames in a step, so that an arm with twice the states has half the batch."""
    grpo_steps: int


@dataclass(frozen=True)
class Arm:
    trainer: str
    config: str
    data: str
    start: str | None
    """The arm whose weights this one begins with."""
    lengths: tuple[int, ...]
    """The numbers of states that it is trained for and scored at."""
    flags: dict[str, object]

    def command(self, out: Path, name: str) -> list[str]:
        flags: dict[str, object] = {"config": CONFIGS / self.config, "data": out / self.data, "out": out / name}
        flags |= {"states": list(self.lengths), **self.flags}
        if self.start:
            flags["init"] = weights_of(out, self.start)
        return ["train", self.trainer, *(f"--{flag}={value}" for flag, value in flags.items())]


def weights_of(out: Path, arm: str) -> Path:
    return out / arm / WEIGHTS_NAME


def arms(out: Path, budget: Budget) -> dict[str, Arm]:
    """In an order in which they can be trained."""

    def batch(size: float) -> dict[str, object]:
        return dict.fromkeys(("batch", "micro_batch"), max(round(size), 1))

    def sft(*states: int, **flags: object) -> Arm:
        equal = {"steps": budget.steps, "jitter": True, "draft_share": 0, **batch(budget.frames / fmean(states))}
        return Arm("sft", "demo-final.yaml", "trajectories", "base", states, equal | flags)

    base = {"steps": budget.base_steps, **batch(2 * budget.frames)}
    grpo = {"steps": budget.grpo_steps, "gradient_checkpointing": True, **batch(budget.frames / 12)}
    return {
        "base": Arm("sft", "demo-base.yaml", "pairs", None, (1,), base),
        "consistency": sft(4, teacher=weights_of(out, "base")),
        "n1": sft(1),
        "n2": sft(2),
        "n4": sft(4),
        "n6": sft(6),
        "teacher-forcing": sft(4, forcing_time=0),
        "mixed": sft(*MIXED_LENGTHS),
        "grpo": Arm("grpo", "demo-grpo.yaml", "trajectories", "consistency", (4,), grpo),
    }
