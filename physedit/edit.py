"""The whole job: plan, roll out, restore and verify, with more effort only after a failure."""

import logging
from collections.abc import Iterator, Sequence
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
from .verify import Assessment, Verifier, is_blank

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
    finish = partial(_restored, source, include=include, protect=protect)
    if judge is None:
        if checks:
            raise PhysEditError("Checks need a verifier to answer them.")
        if states == "auto":
            raise PhysEditError("Choosing the number of states needs a verifier. Add one, or give a number.")
        return finish(roll(states=states, stages=stages))

    if isinstance(states, int):
        lengths = [require_state_count(states)] * budget
    else:
        trained = editor.defaults.states
        longest = len(stages) or (trained if trained > 1 else _PAPER_STATES)
        lengths = adaptive_lengths(require_state_count(longest), budget)
    editor.admit(source, instruction)
    verifier = Verifier(judge, checks or plan_checks(judge, source, instruction), source)

    def candidates(stages: Sequence[str]) -> Iterator[Edited]:
        may_plan = editor.takes_stages and not stages
        for candidate, length in enumerate(lengths):
            if may_plan and length > 1:
                stages, may_plan = _planned_stages(judge, source, instruction, max(lengths)), False
            yield finish(roll(states=length, candidate=candidate, stages=merge_stages(stages, length)))

    return _best(verifier, candidates(stages))


def adaptive_lengths(longest: int, budget: int) -> list[int]:
    """Each rollout's number of states: 1, then doubling up to `longest`, which any budget above 1 reaches."""
    lengths = [min(2**attempt, longest) for attempt in range(budget)]
    return [*lengths[:-1], longest] if budget > 1 else lengths


def _best(verifier: Verifier, candidates: Iterator[Edited]) -> Edited:
    """Draw candidates until one passes. Only the leader is kept at full size."""
    tried: list[tuple[Assessment, Trajectory]] = []
    for candidate in candidates:
        # The judge sees what the user will get, so an edit that a protect mask undoes does not pass.
        assessment = verifier.assess(candidate.picture, candidate.change)
        if is_blank(candidate.trajectory.result):
            assessment = replace(assessment, flaw="blank")
        if all(assessment.rank > earlier.rank for earlier, _ in tried):
            leader = candidate
        tried.append((assessment, candidate.trajectory))
        if assessment.passed:
            break
    (assessment, winner), *losers = sorted(tried, key=lambda attempt: attempt[0].rank, reverse=True)
    rivals = tuple(verifier.record(trajectory, lost) for lost, trajectory in losers)
    trajectory = replace(verifier.annotate(winner, assessment), rivals=rivals)
    return replace(leader, trajectory=trajectory, assessment=assessment)


def _restored(source: Picture, trajectory: Trajectory, *, include: Mask | None, protect: Mask | None) -> Edited:
    restored = restore(source, trajectory.result, include=include, protect=protect)
    change = resize(restored.change, size_of(trajectory.result))
    # Settings are stored as JSON, which has no tuples.
    report = {name: [*value] if isinstance(value, tuple) else value for name, value in asdict(restored.report).items()}
    settings = trajectory.settings | {"restore": report}
    return Edited(restored.picture, restored.change, replace(trajectory, change=change, settings=settings))


def _planned_stages(judge: Judge, source: Picture, instruction: str, states: int) -> tuple[str, ...]:
    """Stages only help, so a judge that cannot write them does not end a job that may be half done."""
    try:
        return plan_stages(judge, source, instruction, states)
    except MalformedPlanError as error:
        log.warning("Going on with the instruction alone. %s", error)
        return ()
