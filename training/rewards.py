"""How good a result is. NaN stands for a result that the judge could say nothing about."""

import math
from collections.abc import Callable, Sequence

from torch.nn.functional import max_pool2d

from physedit.judges import load_judge
from physedit.photo import read_photo
from physedit.pictures import Picture, resize, size_of
from physedit.trajectory import state_path
from physedit.verify import Assessment, verify

from .data.survey import Sample
from .settings import GrpoSettings
from .simulator.scoring import load_truth, score

type Reward = Callable[[Sample, Sequence[Picture]], list[float]]

_CHANGED = 0.08
_FULL_BACKGROUND_DB = 40


def make_reward(settings: GrpoSettings) -> Reward:
    judge = load_judge(settings.judge) if settings.judge else None

    def assess(sample: Sample, results: Sequence[Picture]) -> list[Assessment]:
        if judge:
            return verify(judge, results, sample.record.checks, _frame(sample, 0, results[0]))
        truth = load_truth(sample.folder)
        return [Assessment(tuple(score(truth, result))) for result in results]

    def value(sample: Sample, result: Picture, assessment: Assessment) -> float:
        if not assessment.flaw and all(verdict.outcome == "unknown" for verdict in assessment.verdicts):
            return math.nan
        physics = assessment.soft_score if settings.reward == "soft" else assessment.score
        if not settings.background_weight or math.isnan(decibels := background_psnr(sample, result)):
            return physics
        return physics + settings.background_weight * min(decibels / _FULL_BACKGROUND_DB, 1)

    return lambda sample, results: [value(sample, *pair) for pair in zip(results, assess(sample, results), strict=True)]


def background_psnr(sample: Sample, result: Picture) -> float:
    """Against the source, away from all that the sample's own last frame changes. NaN if that is everything."""
    source, last = (_frame(sample, index, result) for index in (0, len(sample.record.states) - 1))
    margin = max(size_of(result)) // 64 + 1
    kept = max_pool2d((last - source).abs().amax(0, keepdim=True), 2 * margin + 1, 1, margin)[0] < _CHANGED
    return float(-10 * (result - source)[:, kept].square().mean().clamp(min=1e-10).log10())


def _frame(sample: Sample, index: int, like: Picture) -> Picture:
    return resize(read_photo(state_path(sample.folder, index)).picture, size_of(like))
