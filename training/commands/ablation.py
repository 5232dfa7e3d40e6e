"""`physedit eval ablation`."""

from dataclasses import dataclass
from pathlib import Path

from physedit.errors import PhysEditError


@dataclass(kw_only=True)
class Ablation:
    """Rerun the paper's ablation on the demo model: simulate, train every arm, score and plot."""

    out: Path
    """The folder for data, weights and results. Run the same command again to resume."""
    base: str = "demo-teacher"
    """The single-step demo model that every arm starts from, which is also the consistency loss's teacher."""
    trajectories: int = 400
    """Scenes to train on, which are jittered as they are read."""
    scenes: int = 160
    """Unseen scenes to score on."""
    steps: int = 80
    """Training steps of each SFT arm."""
    frames: int = 12
    """Target frames in each of those steps."""
    grpo_steps: int = 16
    """Rounds of GRPO."""
    jobs: int = 1
    """How many arms train at once."""

    def run(self) -> None:
        if self.jobs < 1:
            raise PhysEditError(f"jobs must be at least 1, not {self.jobs}.")

        from physedit.backbones import load_editor

        from ..evaluation.ablation.arms import Budget, arms
        from ..evaluation.ablation.report import write_report
        from ..evaluation.ablation.results import tabulate
        from ..evaluation.ablation.run import run_arms
        from ..simulator.dataset import Recipe, simulate

        side, _ = load_editor(self.base).working_size((1, 1), 1)
        simulate(self.out / "trajectories", self.trajectories, Recipe(1, side))
        scenes = simulate(self.out / "scenes", self.scenes, Recipe(1000, side, states=(1,)))
        budget = Budget(self.steps, self.frames, self.grpo_steps)
        run_arms(self.out, arms(self.out, self.base, budget), scenes, self.jobs)
        print(write_report(tabulate(self.out), self.out))
