"""From each scene's score to the ablation's table, with bootstrap intervals."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from physedit.edit import adaptive_lengths

from .arms import MIXED_LENGTHS

SCORE_FIELDS = [(name, float) for name in ("passed", "checks", "con", "reward", "states")]
_RESAMPLES = 2000

# Each row's arm and N, and the row that it is set against. No N means adaptive.
ROWS: dict[str, tuple[str, int | None, str | None]] = {
    "Base editor": ("base", 1, None),
    "N = 1": ("n1", 1, "Base editor"),
    "N = 2": ("n2", 2, "N = 1"),
    "N = 4": ("n4", 4, "N = 1"),
    "N = 6": ("n6", 6, "N = 1"),
    "N = 4, teacher forcing": ("teacher-forcing", 4, "N = 4"),
    "N = 4, consistency": ("consistency", 4, "N = 4"),
    "N = 4, consistency, GRPO": ("grpo", 4, "N = 4, consistency"),
    "Mixed, at N = 1": ("mixed", 1, None),
    "Mixed, at N = 4": ("mixed", 4, "Mixed, at N = 1"),
    "Mixed, adaptive": ("mixed", None, "Mixed, at N = 4"),
}

_MEASURES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "acc": lambda scores: 100 * scores["passed"].sum(-1) / scores["checks"].sum(-1),
    "con": lambda scores: np.nanmean(scores["con"], -1),
    "reward": lambda scores: scores["reward"].mean(-1),
}


@dataclass(frozen=True)
class Estimate:
    """A value and its 95 % interval."""

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Row:
    measures: dict[str, Estimate]
    states: float
    """The mean number of states sampled for an edit."""
    against: str | None
    gains: dict[str, Estimate]
    """Over the row `against`, on the same scenes."""


def scores_path(out: Path, arm: str, states: int) -> Path:
    return out / arm / f"scores-{states}.npy"


def tabulate(out: Path) -> dict[str, Row]:
    def load(arm: str, states: int | None) -> np.ndarray:
        if states is None:
            return adaptively([load(arm, each) for each in adaptive_lengths(max(MIXED_LENGTHS), len(MIXED_LENGTHS))])
        scores: np.ndarray = np.load(scores_path(out, arm, states))
        return scores

    return compare({title: (load(arm, states), against) for title, (arm, states, against) in ROWS.items()})


def adaptively(attempts: list[np.ndarray]) -> np.ndarray:
    """What `physedit.edit` returns with the truth as its judge: it stops at a pass, and keeps the best attempt."""
    best, spent = attempts[0].copy(), attempts[0]["states"].copy()
    for attempt in attempts[1:]:
        failing = best["passed"] < best["checks"]
        spent += failing * attempt["states"]
        # A reward is below 1, so it only breaks ties.
        better = failing & (attempt["passed"] + attempt["reward"] > best["passed"] + best["reward"])
        best[better] = attempt[better]
    best["states"] = spent
    return best


def compare(rows: dict[str, tuple[np.ndarray, str | None]]) -> dict[str, Row]:
    """Scenes are drawn again with replacement, alike for every row, so that a gain's interval is a paired one."""
    count = len(next(iter(rows.values()))[0])
    draws = np.vstack([np.arange(count), np.random.default_rng(0).integers(count, size=(_RESAMPLES, count))])
    drawn = {
        title: {name: measure(scores[draws]) for name, measure in _MEASURES.items()}
        for title, (scores, _) in rows.items()
    }
    return {
        title: Row(
            {name: _estimate(values) for name, values in drawn[title].items()},
            float(scores["states"].mean()),
            against,
            {name: _estimate(drawn[title][name] - drawn[against][name]) for name in _MEASURES} if against else {},
        )
        for title, (scores, against) in rows.items()
    }


def _estimate(values: np.ndarray) -> Estimate:
    """The first value is that of the scenes as they are."""
    return Estimate(float(values[0]), *map(float, np.nanpercentile(values[1:], [2.5, 97.5])))
