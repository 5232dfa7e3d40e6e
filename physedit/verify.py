"""Judging pictures by a list of checks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Literal

from .checks import Check, Outcome, Verdict, format_check
from .errors import PhysEditError
from .judges.protocol import Answer, Judge
from .judges.views import change_box, close_up, shrink
from .limits import MAX_CHECKS
from .pictures import Mask, Picture
from .restore import restore
from .trajectory import Trajectory

type Flaw = Literal["blank", "unchanged"]

# An unknown verdict says nothing about the picture, so it is neither rewarded as a pass nor punished as a failure.
_CREDIT: dict[Outcome, float] = {"pass": 1.0, "unknown": 0.5, "fail": 0.0}
_FLAW_NOTES: dict[Flaw, str] = {
    "blank": "The picture is blank.",
    "unchanged": "The picture does not differ from the source.",
}
_BLANK_RANGE = 6 / 255


@dataclass(frozen=True)
class Assessment:
    verdicts: tuple[Verdict, ...]
    flaw: Flaw | None = None
    """Why the picture is no edit at all, whatever the judge says of it."""

    @property
    def passed(self) -> bool:
        return not self.flaw and all(verdict.outcome == "pass" for verdict in self.verdicts)

    @property
    def score(self) -> float:
        """The share of the checks that pass, with an unknown one as a half. A flawed picture has 0."""
        return 0.0 if self.flaw else fmean(_CREDIT[verdict.outcome] for verdict in self.verdicts)

    @property
    def soft_score(self) -> float:
        """The mean probability of the expected answers, which seldom ties."""
        return 0.0 if self.flaw else fmean(map(_expected_probability, self.verdicts))

    @property
    def rank(self) -> tuple[bool, float, float]:
        """A sort key: the greater, the better."""
        return not self.flaw, self.score, self.soft_score

    def report(self) -> str:
        lines = [f"{'Passed' if self.passed else 'Not passed'}, score {self.score:.2f}."]
        if self.flaw:
            lines.append(_FLAW_NOTES[self.flaw])
        return "\n".join([" ".join(lines), *map(_describe, self.verdicts)])


class Verifier:
    """Judges any number of edits of one source, and asks about the source only once."""

    def __init__(self, judge: Judge, checks: Sequence[Check], source: Picture | None = None) -> None:
        if not 1 <= len(checks) <= MAX_CHECKS:
            raise PhysEditError(f"Verifying takes from 1 to {MAX_CHECKS} checks, not {len(checks)}.")
        self.judge, self.checks = judge, tuple(checks)
        self.source = None if source is None else shrink(source)
        self.source_verdicts = () if self.source is None else self._verdicts([self.source])

    def assess(self, picture: Picture, change: Mask | None = None) -> Assessment:
        """Judge one picture. `change` saves finding where it differs from the source, and may have any size."""
        whole = shrink(picture)
        if not whole.isfinite().all():
            raise PhysEditError("The picture holds NaN. The likely causes are fp16 and sage attention.")
        blank = is_blank(whole)
        if change is None and self.source is not None and not blank:
            change = restore(self.source, whole).change
        box = None if change is None else change_box(change)
        verdicts = self._verdicts([whole] if box is None else [whole, close_up(picture, box)])
        if self.source_verdicts:
            pairs = zip(verdicts, self.source_verdicts, strict=True)
            verdicts = tuple(replace(verdict, source_passes=before.outcome == "pass") for verdict, before in pairs)
        unchanged = change is not None and not (change > 0.5).any()
        return Assessment(verdicts, "blank" if blank else "unchanged" if unchanged else None)

    def annotate(self, trajectory: Trajectory, result: Assessment) -> Trajectory:
        """Give every state its verdicts. `result` is the last state's assessment, which has been made already."""
        middle = [self.assess(state.picture, trajectory.change).verdicts for state in trajectory.states[1:-1]]
        return self.record(trajectory, result, middle)

    def record(
        self, trajectory: Trajectory, result: Assessment, middle: Sequence[tuple[Verdict, ...]] = ()
    ) -> Trajectory:
        """Write verdicts into a trajectory, in place of any that it had, without asking the judge."""
        verdicts = [self.source_verdicts, *(middle or [()] * (len(trajectory.states) - 2)), result.verdicts]
        states = tuple(replace(state, verdicts=own) for state, own in zip(trajectory.states, verdicts, strict=True))
        summary = {"score": result.score, "passed": result.passed, "flaw": result.flaw}
        return replace(trajectory, states=states, checks=self.checks, settings=trajectory.settings | summary)

    def _verdicts(self, views: Sequence[Picture]) -> tuple[Verdict, ...]:
        answers = self.judge.ask(views, [check.question for check in self.checks])
        return tuple(_verdict(check, answer) for check, answer in zip(self.checks, answers, strict=True))


def verify(
    judge: Judge, pictures: Sequence[Picture], checks: Sequence[Check], source: Picture | None = None
) -> list[Assessment]:
    """One assessment for each picture, in order. The pictures may come from any editor, at any size."""
    verifier = Verifier(judge, checks, source)
    return [verifier.assess(picture) for picture in pictures]


def is_blank(picture: Picture) -> bool:
    """One flat colour, once grain is averaged away."""
    levels = shrink(picture, 128).flatten(1)
    return bool((levels.amax(1) - levels.amin(1)).max() < _BLANK_RANGE)


def _verdict(check: Check, answer: Answer) -> Verdict:
    outcome: Outcome = "unknown" if answer.yes is None else "pass" if answer.yes == check.expected else "fail"
    return Verdict(check, outcome, answer.p_yes, answer.reply)


def _expected_probability(verdict: Verdict) -> float:
    if verdict.p_yes is None:
        return _CREDIT[verdict.outcome]
    return verdict.p_yes if verdict.check.expected else 1 - verdict.p_yes


def _describe(verdict: Verdict) -> str:
    evidence = f"reply {verdict.reply!r}" if verdict.p_yes is None else f"p(yes) {verdict.p_yes:.2f}"
    flag = "; the source passes too" if verdict.source_passes else ""
    return f"{verdict.outcome:<8}{format_check(verdict.check)}  ({evidence}{flag})"
