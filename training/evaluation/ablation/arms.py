"""What the ablation trains. Each arm is one `physedit train` command."""

from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean

from ...resume import WEIGHTS_NAME

CONFIGS = Path(__file__).parents[2] / "configs"
MIXED_LENGTHS = (1, 2, 4)


@dataclass(frozen=True)
class Budget:
    steps: int
    frames: int
    """Target frames in a step, so that an arm with twice the states has half the batch."""
    grpo_steps: int


@dataclass(frozen=True)
class Arm:
    lengths: tuple[int, ...]
    """The numbers of states that it is scored at."""
    weights: str
    command: tuple[str, ...] = ()
    """What makes the weights, if they are not given."""
    after: str | None = None
    """The arm that must finish first."""


def arms(out: Path, base: str, budget: Budget) -> dict[str, Arm]:
    """In an order in which they can be trained."""

    def trained(name: str, trainer: str, lengths: tuple[int, ...], batch: float, **flags: object) -> Arm:
        flags |= {"config": CONFIGS / f"demo-{trainer}.yaml", "data": out / "trajectories", "out": out / name}
        flags |= {"states": list(lengths), **dict.fromkeys(("batch", "micro_batch"), max(round(batch), 1))}
        command = ("train", trainer, "--held_out=0", *(f"--{flag}={value}" for flag, value in flags.items()))
        return Arm(lengths, str(out / name / WEIGHTS_NAME), command)

    found = {"base": Arm((1,), base)}
    equal = {"init": base, "steps": budget.steps, "jitter": True, "draft_share": 0}
    sft: dict[str, tuple[tuple[int, ...], dict[str, object]]] = {
        "consistency": ((4,), {"teacher": base}),
        **{f"n{states}": ((states,), {}) for states in (1, 2, 4, 6)},
        "teacher-forcing": ((4,), {"forcing_time": 0}),
        "mixed": (MIXED_LENGTHS, {}),
    }
    for name, (lengths, flags) in sft.items():
        found[name] = trained(name, "sft", lengths, budget.frames / fmean(lengths), **equal, **flags)
    grpo = trained("grpo", "grpo", (4,), budget.frames / 12, init=found["consistency"].weights, steps=budget.grpo_steps)
    return found | {"grpo": replace(grpo, after="consistency")}
