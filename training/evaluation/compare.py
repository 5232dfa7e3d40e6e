"""Does a rollout help these weights? It is set against plain edits, and against other uses of the same time."""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from statistics import stdev
from typing import Any

from scipy import stats

from physedit.editor import Editor
from physedit.errors import PhysEditError
from physedit.judges import Judge
from physedit.limits import MAX_BUDGET, MAX_STEPS
from physedit.options import Options
from physedit.pictures import Picture, from_pil
from physedit.plan import MalformedPlanError, plan_checks, plan_stages
from physedit.rollout import rollout
from physedit.stamps import stamp
from physedit.teacher import Teacher
from physedit.verify import Verifier

from .benchmark import Benchmark, Figures, Item, mean, open_rgb
from .gallery import Card, Tone
from .outputs import Facts, Maker, Output, make_outputs
from .scoring import Report, Result, by_category, caption, describe, summarise

ARMS = ("stock", "planned", "longer", "best-of-g", "rollout")

type Outputs = dict[str, Output]


@dataclass(frozen=True)
class Contestant:
    """One set of weights, and each way of using it. Every way starts from the same seed."""

    editor: Editor
    verifier: Judge
    states: int
    seed: int = 0
    options: Options = Options()  # noqa: RUF009
    teacher: Teacher | None = None

    def stock(self, item: Item[Any], source: Picture) -> tuple[Picture, Facts]:
        return self._edit(item, source, states=1), {}

    def planned(self, item: Item[Any], source: Picture, states: int = 1) -> tuple[Picture, Facts]:
        stages: Sequence[str] = ()
        if self.editor.takes_stages:
            with suppress(MalformedPlanError):
                stages = plan_stages(self.verifier, source, item.instruction, states)
        return self._edit(item, source, states=states, stages=stages), {"planned": float(bool(stages))}

    def rollout(self, item: Item[Any], source: Picture) -> tuple[Picture, Facts]:
        return self.planned(item, source, self.states)

    def longer(self, item: Item[Any], source: Picture, factor: float) -> tuple[Picture, Facts]:
        """A stock edit with `factor` times the steps."""
        usual = self.options.over(self.editor.defaults).steps
        steps = min(max(usual, round(usual * factor)), MAX_STEPS)
        return self._edit(item, source, states=1, options=replace(self.options, steps=steps)), {"steps": steps}

    def best_of(self, item: Item[Any], source: Picture, seconds: float) -> tuple[Picture, Facts]:
        """The best of as many stock edits as come nearest to `seconds`, by the planner's checks."""
        deadline = time.perf_counter() + seconds
        try:
            verifier = Verifier(self.verifier, plan_checks(self.verifier, source, item.instruction), source)
        except MalformedPlanError:
            return self._edit(item, source, states=1), {"planned": 0.0, "g": 1}
        start, tried = time.perf_counter(), []
        for candidate in range(MAX_BUDGET):
            picture = self._edit(item, source, states=1, candidate=candidate)
            tried.append((verifier.assess(picture).rank, picture))
            now = time.perf_counter()
            if now + (now - start) / len(tried) / 2 > deadline:
                break
        return max(tried, key=lambda attempt: attempt[0])[1], {"planned": 1.0, "g": len(tried)}

    def warm_up(self, item: Item[Any], source: Picture) -> None:
        """A model's first call is slow, which would be charged to whichever arm came first."""
        self._edit(item, source, states=1, options=replace(self.options, steps=1))
        self.verifier.write([source], item.instruction, max_tokens=1)

    def _edit(self, item: Item[Any], source: Picture, **choices: Any) -> Picture:
        usual: dict[str, Any] = {"seed": self.seed, "options": self.options, "teacher": self.teacher}
        return rollout(self.editor, source, item.instruction, **usual | choices).result


def make_arms(items: Sequence[Item[Any]], out: Path, recipe: str, load: Callable[[], Contestant]) -> dict[str, Outputs]:
    """Make every arm's outputs. The rollout's time on each item is the allowance of `longer` and `best-of-g`."""
    arms: dict[str, Outputs] = {}

    @cache
    def contestant() -> Contestant:
        loaded = load()
        with suppress(PhysEditError):  # The item's own run will report it.
            loaded.warm_up(items[0], from_pil(open_rgb(items[0].source)))
        return loaded

    def seconds(arm: str, item: Item[Any]) -> float:
        if not (output := arms[arm][item.name]).path:
            raise PhysEditError(f"The {arm} arm failed, so there is no time to match.")
        return output.facts["seconds"]

    def maker(arm: str) -> Maker:
        own = contestant()
        makers: dict[str, Maker] = {
            "stock": own.stock,
            "planned": own.planned,
            "rollout": own.rollout,
            "longer": lambda item, source: own.longer(item, source, seconds("rollout", item) / seconds("stock", item)),
            "best-of-g": lambda item, source: own.best_of(item, source, seconds("rollout", item)),
        }
        return makers[arm]

    for arm in ("stock", "planned", "rollout", "longer", "best-of-g"):
        arms[arm] = make_outputs(items, out / arm, stamp(recipe, arm), partial(maker, arm))
    return {arm: arms[arm] for arm in ARMS}


def compare(benchmark: Benchmark[Any], arms: Mapping[str, Sequence[Result]], judge: str) -> Report:
    rows = {
        arm: summarise(benchmark, results) | _gain(results, arms["stock"], benchmark.headline) | _mean_facts(results)
        for arm, results in arms.items()
    }
    details = {arm: {**rows[arm], "categories": by_category(benchmark, results)} for arm, results in arms.items()}
    problems = [result.output.problem for results in arms.values() for result in results if result.output.problem]
    summary = {"benchmark": benchmark.title, "judge": judge, "arms": details, "problems": problems}
    cards = [_card(dict(zip(arms, results, strict=True))) for results in zip(*arms.values(), strict=True)]
    legend = f"Gain is in {benchmark.headline} over stock, and margin is half its 95 % confidence interval."
    return Report(summary, f"{caption(benchmark, judge)} {legend}", "arm", rows, cards)


def _gain(results: Sequence[Result], baseline: Sequence[Result], name: str) -> Figures:
    """Paired by item, since items differ far more than arms do."""
    pairs = [
        (own.score.figures.get(name), base.score.figures.get(name)) for own, base in zip(results, baseline, strict=True)
    ]
    gains = [own - base for own, base in pairs if own is not None and base is not None]
    margin = float(stats.t.ppf(0.975, len(gains) - 1)) * stdev(gains) / len(gains) ** 0.5 if len(gains) > 1 else None
    return {"gain": mean(gains), "margin": margin}


def _mean_facts(results: Sequence[Result]) -> Figures:
    names = dict.fromkeys(name for result in results for name in result.output.facts)
    return {name: mean(result.output.facts.get(name) for result in results) for name in names}


def _card(results: Mapping[str, Result]) -> Card:
    item = results["stock"].item
    outputs = [
        (f"{arm}: {describe(one.score.figures)}", one.output.path) for arm, one in results.items() if one.output.path
    ]
    problems: list[tuple[Tone, str]] = [("bad", one.output.problem) for one in results.values() if one.output.problem]
    return Card(f"{item.name} · {item.category}", "", item.instruction, [("source", item.source), *outputs], problems)
