"""`physedit data simulate`."""

from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path


@dataclass
class Simulate:
    """Render trajectories of tabletop scenes, with their true checks. Run it again to resume."""

    _: KW_ONLY
    out: Path
    """The dataset's folder. Several seeds can share one."""
    count: int = 64
    """How many scenes. The eight categories take turns."""
    seed: int = 0
    """Different seeds give different scenes."""
    size: int = 64
    """The side of each picture, in pixels. The default is the demo model's."""
    states: int | list[int] = field(default_factory=lambda: [1, 2, 4, 6])
    """The numbers of states to serve, as 4 or [1,2,4]. Fewer frames render faster."""
    jitter: bool = False
    """Let every state but the source shake and flicker, as generated video does."""
    workers: int | None = None
    """How many processes render. The default is one for each core."""

    def run(self) -> None:
        from ..simulator.dataset import Recipe, simulate

        states = (self.states,) if isinstance(self.states, int) else tuple(self.states)
        folders = simulate(
            self.out, self.count, Recipe(self.seed, self.size, states, self.jitter), workers=self.workers
        )
        print(f"{len(folders)} scenes in {self.out}")
