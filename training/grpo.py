"""GRPO: roll each prompt out several times, and move towards the rollouts that scored above their group."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor

from physedit.editor import Guidance
from physedit.errors import PhysEditError
from physedit.flow import Transition, sde_step
from physedit.history import History, Prompts
from physedit.rollout import unroll

from .data.batches import Batch, Wording
from .data.encoded import Encodings
from .data.survey import Sample
from .learner import Learner
from .objective import Figures, Objective, Step
from .rewards import background_psnr, make_reward
from .settings import GrpoSettings
from .simulator.scoring import result_path

_TIE = 1e-6


@dataclass(frozen=True)
class Move:
    """One stochastic step that was taken."""

    before: Tensor
    after: Tensor
    time: float
    next_time: float
    log_probability: Tensor


@dataclass(frozen=True)
class Rollouts:
    """Rows are ordered by prompt, then by member of its group."""

    batch: Batch
    states: list[Tensor]
    moves: list[list[Move]]
    """For each state."""


@dataclass(frozen=True)
class Experience:
    rollouts: Rollouts
    advantages: Tensor
    reference_means: list[Tensor]
    figures: Figures


def advantages_of(rewards: Tensor, deviation_floor: float) -> Tensor:
    """Standardise each row. A tie has no advantage, and neither has a reward that is unknown (NaN)."""
    centred = rewards.double() - rewards.double().nanmean(1, keepdim=True)
    deviation = centred.square().nanmean(1, keepdim=True).sqrt()
    return (centred / deviation.clamp(min=deviation_floor)).where(deviation > _TIE, 0).nan_to_num().float()


def clipped_loss(ratio: Tensor, advantages: Tensor, clip: float) -> Tensor:
    return -torch.minimum(ratio * advantages, ratio.clamp(1 - clip, 1 + clip) * advantages).mean()


class GroupPolicy(Objective[GrpoSettings, Experience]):
    def __init__(self, learner: Learner, settings: GrpoSettings, encodings: Encodings) -> None:
        super().__init__(learner, settings, encodings)
        if settings.cfg != 1:
            self.wordings["negative"] = Wording(encodings, instruction=False)
        self.updates = settings.updates
        self.reward = self._reward = make_reward(settings)
        # Taken before a checkpoint loads, so that the reference is the SFT policy in a resumed run too.
        self.reference = learner.snapshot()

    @classmethod
    def check_data(cls, settings: GrpoSettings, samples: Sequence[Sample]) -> None:
        if settings.judge:
            lacking = [
                f"{sample.folder}: has no checks for the judge." for sample in samples if not sample.record.checks
            ]
        else:
            unsimulated = [sample.folder for sample in samples if not result_path(sample.folder).is_file()]
            lacking = [f"{folder}: has no simulated truth, so give a --judge." for folder in unsimulated]
        if lacking:
            raise PhysEditError("\n".join(lacking))

    def gather(self, batch: Batch, step: Step) -> Experience:
        rollouts = self.learner.run(lambda: self._explore(batch))
        with self.learner.wearing(self.reference):
            reference_means = self.learner.run(lambda: [transition.mean for transition in self._replay(rollouts)])
        groups = list(
            zip(batch.samples, self.editor.decode(rollouts.states[-1]).split(self.settings.group), strict=True)
        )
        rewards = torch.tensor([self._reward(sample, list(results)) for sample, results in groups])
        advantages = advantages_of(rewards, self.settings.deviation_floor)
        figures: Figures = {
            "reward": rewards.nanmean(),
            "tied_groups": (advantages == 0).all(1).float().mean(),
            "background_db": torch.tensor(
                [background_psnr(sample, results[0]) for sample, results in groups]
            ).nanmean(),
        }
        return Experience(rollouts, advantages.flatten().to(batch.source.device), reference_means, figures)

    def loss(self, experience: Experience) -> tuple[Tensor, Figures]:
        moves = [move for state in experience.rollouts.moves for move in state]
        now = list(zip(self._replay(experience.rollouts), moves, experience.reference_means, strict=True))
        ratio = torch.stack([new.log_probability(move.after) - move.log_probability for new, move, _ in now]).exp()
        kl = torch.stack([new.kl_from(reference) for new, _, reference in now]).mean()
        loss = clipped_loss(ratio, experience.advantages, self.settings.clip) + self.settings.kl_weight * kl
        clipped = ((ratio - 1).abs() > self.settings.clip).float().mean()
        return loss, experience.figures | {"kl": kl, "ratio": ratio.mean(), "clipped": clipped}

    def _explore(self, batch: Batch) -> Rollouts:
        draws = torch.Generator(batch.source.device).manual_seed(batch.seed)
        moves: list[list[Move]] = [[] for _ in batch.states]

        def sample(index: int, guidance: Guidance) -> Tensor:
            like = batch.states[index].repeat_interleave(self.settings.group, dim=0)
            noisy = torch.randn_like(like, generator=draws)
            for number, times in enumerate(
                pairwise(self.editor.schedule(self.settings.sampling_steps, like.shape).tolist())
            ):
                stochastic = number < self.settings.stochastic_steps
                transition = self._transition(noisy, *times, guidance, self.settings.noise_level * stochastic)
                after = transition.sample(torch.randn_like(like, generator=draws))
                if stochastic:
                    moves[index].append(Move(noisy, after, *times, transition.log_probability(after)))
                noisy = after
            return noisy

        return Rollouts(batch, unroll(*self._beginning(batch), sample), moves)

    def _replay(self, rollouts: Rollouts) -> list[Transition]:
        """What the present weights make of each move. The cache is written anew: it goes stale with the weights."""
        transitions = []

        def revisit(index: int, guidance: Guidance) -> Tensor:
            for move in rollouts.moves[index]:
                transitions.append(
                    self._transition(move.before, move.time, move.next_time, guidance, self.settings.noise_level)
                )
            return rollouts.states[index]

        unroll(*self._beginning(rollouts.batch), revisit)
        return transitions

    def _beginning(self, batch: Batch) -> tuple[History, list[Prompts], list[tuple[int, ...]]]:
        """The source has one row for each prompt, so a group shares its prefill."""
        prompts = Prompts(batch.prompts["positive"], batch.prompts.get("negative"), cfg=self.settings.cfg)
        shapes = [tuple(state.shape) for state in batch.states]
        return History(self.editor, batch.source), [prompts] * len(shapes), shapes

    def _transition(
        self, noisy: Tensor, time: float, next_time: float, guidance: Guidance, noise_level: float
    ) -> Transition:
        return sde_step(noisy, self.editor.guided_velocity(noisy, time, guidance), time, next_time, noise_level)
