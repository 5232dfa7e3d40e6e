"""Scoring a set of outputs on any benchmark, and reporting it by category."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tqdm import tqdm

from physedit.errors import PhysEditError
from physedit.files import write_text
from physedit.judges import Judge

from .benchmark import Benchmark, Figures, Item, Score, open_rgb
from .gallery import Card, write_gallery
from .outputs import Output
from .table import format_cell, markdown_table, table_cells


@dataclass(frozen=True)
class Result:
    item: Item[Any]
    output: Output
    score: Score


@dataclass(frozen=True)
class Report:
    summary: dict[str, Any]
    """What `--json` prints."""
    caption: str
    heading: str
    rows: Mapping[str, Figures]
    cards: Sequence[Card]

    def text(self) -> str:
        return f"{self.caption}\n\n{markdown_table(self.heading, self.rows)}"

    def save(self, out: Path, title: str) -> Path:
        """Write scores.json, scores.md and scores.html. Returns the page."""
        write_text(out / "scores.json", json.dumps(self.summary, indent=2))
        write_text(out / "scores.md", f"{self.text()}\n")
        write_gallery(out / "scores.html", title, self.caption, self.cards, table_cells(self.heading, self.rows))
        return out / "scores.html"


def score_outputs(benchmark: Benchmark[Any], outputs: Mapping[str, Output], judge: Judge) -> list[Result]:
    """Score every item. A judge's failure ends the run, which can resume, rather than count against the editor."""
    found = [outputs.get(item.name, Output(problem=f"Item {item.name} has no output.")) for item in benchmark.items]
    if not any(output.path and output.path.exists() for output in found):
        raise PhysEditError(f"There is no output to score. {found[0].problem or f'{found[0].path}: no such file.'}")
    results = []
    for item, output in zip(tqdm(benchmark.items, desc="Scoring", unit="item", disable=None), found, strict=True):
        try:
            image = open_rgb(output.path) if output.path else None
        except PhysEditError as error:
            image, output = None, Output(problem=str(error))
        results.append(Result(item, output, benchmark.score(item, image, judge)))
    return results


def summarise(benchmark: Benchmark[Any], results: Sequence[Result]) -> Figures:
    counts: Figures = {"items": len(results), "missing": sum(result.output.path is None for result in results)}
    return counts | benchmark.summarise([(result.item, result.score) for result in results])


def by_category(benchmark: Benchmark[Any], results: Sequence[Result]) -> dict[str, Figures]:
    names = sorted({result.item.category for result in results})
    return {name: summarise(benchmark, [one for one in results if one.item.category == name]) for name in names}


def report(benchmark: Benchmark[Any], results: Sequence[Result], judge: str | None) -> Report:
    total, categories = summarise(benchmark, results), by_category(benchmark, results)
    summary = {
        "benchmark": benchmark.title,
        "judge": judge,
        **total,
        "categories": categories,
        "by_item": {result.item.name: result.score.figures for result in results},
        "problems": [result.output.problem for result in results if result.output.problem],
    }
    worst_first = sorted(results, key=lambda result: result.score.figures.get(benchmark.headline) or 0)
    rows = categories | {"(all)": total}
    return Report(summary, caption(benchmark, judge), "category", rows, list(map(_card, worst_first)))


def caption(benchmark: Benchmark[Any], judge: str | None) -> str:
    judged = f" Judged by {judge}; do not compare with another judge's scores." if judge else ""
    return f"{benchmark.title}, {len(benchmark.items)} items.{judged}"


def describe(figures: Mapping[str, float | None]) -> str:
    return ", ".join(f"{name} {format_cell(value)}" for name, value in figures.items())


def _card(result: Result) -> Card:
    item, output = result.item, result.output
    return Card(
        f"{item.name} · {item.category}",
        describe(result.score.figures),
        item.instruction,
        [("source", item.source), *([("output", output.path)] if output.path else [])],
        [("bad", output.problem)] if output.problem else result.score.notes,
    )
