"""The whole job: plan, roll out, restore and verify, with more effort only after a failure."""

import logging
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Literal

from .checks import Check
from .editor import Editor
from .errors import PhysEditError
from .judges.protocol import Judge
from .limits import MAX_BUDGET, require_state_count, require_text
from .options import Options
from .pictures import Mask, Picture, resize, size_of
from .plan import MalformedPlanError, merge_stages, plan_checks, plan_stages
from .restore import restore
from .rollout import Progress, rollout
from .teacher import Teacher
from .trajectory import Trajectory
from .verify import Assessment, Verifier

DEFAULT_BUDGET = 4
_PAPER_STATES = 4

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Edited:
    picture: Picture
    """At the source's full size."""
    change: Mask
    trajectory: Trajectory
    assessment: Assessment | None = None

    @property
    def passed(self) -> bool | None:
        """None when nothing was verified."""
        return self.assessment.passed if self.assessment else None


def edit(
    editor: Editor,
    source: Picture,
    instruction: str,
    *,
    states: int | Literal["auto"] | None = None,
    seed: int = 0,
    budget: int = DEFAULT_BUDGET,
    judge: Judge | None = None,
    checks: Sequence[Check] = (),
    stages: Sequence[str] = (),
    options: Options = Options(),  # noqa: B008
    teacher: Teacher | None = None,
    include: Mask | None = None,
    protect: Mask | None = None,
    progress: Progress | None = None,
) -> Edited:
    """Edit `source`. With a judge, try up to `budget` rollouts, stop at the first that passes, and return the best.

    The rollouts grow longer unless `states` is a number. The judge plans whatever checks and stages are not given.
    `progress` starts afresh with each rollout.
    """
    instruction = require_text(instruction, "instruction")
    if not 1 <= budget <= MAX_BUDGET:
        raise PhysEditError(f"The budget must be from 1 to {MAX_BUDGET} rollouts, not {budget}.")
    roll = partial(rollout, editor, source, instruction, seed=seed, options=options, teacher=teacher, progress=progress)
    finish = partial(_finish, source, include=include, protect=protect)
    if judge is None:
        if states == "auto" or checks:
            raise PhysEditError(
                f"A verifier is needed to {'run the checks' if checks else 'choose the number of states'}."
            )
        return finish(roll(states=states, stages=stages))

    fixed = isinstance(states, int)
    if isinstance(states, int):
        lengths = [require_state_count(states)] * budget
    else:
        trained = editor.defaults.states
        lengths = adaptive_lengths(len(stages) or (trained if trained > 1 else _PAPER_STATES), budget)
    editor.admit(source, instruction)
    verifier = Verifier(judge, checks or plan_checks(judge, source, instruction), source)
    may_plan = editor.takes_stages and not stages
    tried: list[tuple[Assessment, Trajectory]] = []
    for candidate, length in enumerate(lengths):
        if may_plan and length > 1:
            stages, may_plan = _planned_stages(judge, source, instruction, max(lengths)), False
        edited = finish(
            roll(states=length, candidate=candidate, stages=stages if fixed else merge_stages(stages, length))
        )
        # The judge sees what the user will get, so an edit that a protect mask undoes does not pass.
        assessment = verifier.assess(edited.picture, edited.change)
        if all(assessment.rank > earlier.rank for earlier, _ in tried):
            best = edited
        tried.append((assessment, edited.trajectory))
        if assessment.passed:
            break

    (assessment, winner), *losers = sorted(tried, key=lambda attempt: attempt[0].rank, reverse=True)
    rivals = tuple(verifier.record(trajectory, lost) for lost, trajectory in losers)
    return Edited(best.picture, best.change, replace(verifier.annotate(winner, assessment), rivals=rivals), assessment)


def adaptive_lengths(longest: int, budget: int) -> list[int]:
    """Each rollout's number of states: 1, then double until `longest`. A small budget still ends with `longest`."""
    lengths = [min(2**attempt, longest) for attempt in range(budget)]
    return [*lengths[:-1], longest] if budget > 1 else lengths


def _finish(source: Picture, trajectory: Trajectory, *, include: Mask | None, protect: Mask | None) -> Edited:
    restored = restore(source, trajectory.result, include=include, protect=protect)
    change = resize(restored.change, size_of(trajectory.result))
    settings = trajectory.settings | {"restore": asdict(restored.report)}
    return Edited(restored.picture, restored.change, replace(trajectory, change=change, settings=settings))


def _planned_stages(judge: Judge, source: Picture, instruction: str, states: int) -> tuple[str, ...]:
    """Stages only help, so a judge that cannot write them does not end a job that may be half done."""
    try:
        return plan_stages(judge, source, instruction, states)
    except MalformedPlanError as error:
        log.warning("Going on with the instruction alone. %s", error)
        return ()
