"""`physedit train sft` and `physedit train grpo`."""

from dataclasses import dataclass

from ..settings import GrpoSettings, SftSettings


@dataclass(kw_only=True)
class Sft(SftSettings):
    """Train a causal editor on trajectories."""

    configurable = True

    def run(self) -> None:
        from ..loop import train
        from ..sft import FlowMatching

        print(train(self, FlowMatching))


@dataclass(kw_only=True)
class Grpo(GrpoSettings):
    """Improve a causal editor with rewards from a judge or from the simulator's truth."""

    configurable = True

    def run(self) -> None:
        from ..grpo import GroupPolicy
        from ..loop import train

        print(train(self, GroupPolicy))
