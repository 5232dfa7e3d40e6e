"""`physedit eval ablation`."""

from dataclasses import dataclass
from pathlib import Path

from physedit.errors import PhysEditError


@dataclass(kw_only=True)
class Ablation:
    """Rerun the paper's ablation on the demo model: simulate, train every arm, score and plot. It wants a GPU."""

    out: Path
    """The folder for data, weights and results. Run the same command again to resume."""
    pairs: int = 8000
    """Clean pairs, for the base editor."""
    trajectories: int = 4000
    """Trajectories for the arms, which are jittered as they are read."""
    scenes: int = 800
    """Unseen scenes to score on."""
    base_steps: int = 1000
    """Training steps of the base editor."""
    steps: int = 500
    """Training steps of each SFT arm."""
    frames: int = 120
    """Target frames in each of those steps."""
    grpo_steps: int = 100
    """Rounds of GRPO."""
    jobs: int = 1
    """How many arms train at once."""
    workers: int = 0
    """How many extra processes read each arm's data."""

    def run(self) -> None:
        if self.jobs < 1:
            raise PhysEditError(f"jobs must be at least 1, not {self.jobs}.")

        from ..evaluation.ablation.arms import Budget, arms
        from ..evaluation.ablation.report import write_report
        from ..evaluation.ablation.results import tabulate
        from ..evaluation.ablation.run import run_arms
        from ..simulator.dataset import Recipe, simulate

        simulate(self.out / "pairs", self.pairs, Recipe(seed=0, states=(1,)))
        simulate(self.out / "trajectories", self.trajectories, Recipe(seed=1))
        scenes = simulate(self.out / "scenes", self.scenes, Recipe(seed=1000, states=(1,)))
        budget = Budget(self.base_steps, self.steps, self.frames, self.grpo_steps)
        run_arms(self.out, arms(self.out, budget), scenes, self.jobs, self.workers)
        print(write_report(tabulate(self.out), self.out))
