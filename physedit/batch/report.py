"""A batch's CSV of verdicts and its page of results, failures first."""

import csv
import re
from collections.abc import Iterator, Sequence
from itertools import chain, count
from pathlib import Path

from ..files import replacing
from ..viewer import Entry, write_page
from .run import Outcome

COLUMNS = (
    "file",
    "result",
    "status",
    "score",
    "question",
    "expected",
    "verdict",
    "p_yes",
    "reply",
    "note",
    "instruction",
)

_WORST_FIRST = ("error", "not passed", "passed", "edited")


def write_reports(outcomes: Sequence[Outcome], out: Path, instruction: str) -> tuple[Path, Path]:
    """Returns the paths of the CSV and the page."""
    outcomes = sorted(outcomes, key=_rank)
    names = chain(["results"], (f"results-{number}" for number in count(2)))
    table = next(table for name in names if _is_ours_or_free(table := out / f"{name}.csv"))
    # Excel takes a CSV for UTF-8 only if it begins with the mark.
    with replacing(table) as draft, draft.open("w", encoding="utf-8-sig", errors="replace", newline="") as file:
        writer = csv.DictWriter(file, COLUMNS)
        writer.writeheader()
        for row in chain.from_iterable(map(_rows, outcomes)):
            writer.writerow({name: _inert(cell) for name, cell in (row | {"instruction": instruction}).items()})
    write_page(page := table.with_suffix(".html"), map(_entry, outcomes), instruction)
    return table, page


def _rank(outcome: Outcome) -> tuple[int, float]:
    return _WORST_FIRST.index(outcome.status), outcome.assessment.score if outcome.assessment else 0


def _is_ours_or_free(table: Path) -> bool:
    if not table.is_file():
        return not table.exists() and not table.with_suffix(".html").exists()
    with table.open(encoding="utf-8-sig", errors="replace") as file:
        return file.readline(1000) == ",".join(COLUMNS) + "\n"


def _rows(outcome: Outcome) -> Iterator[dict[str, str]]:
    """One for each check, or one alone if there are none."""
    row = {"file": outcome.photo.name, "status": outcome.status, "note": outcome.error}
    if outcome.slot:
        row["result"] = outcome.slot.picture.name
    if not (assessment := outcome.assessment):
        yield row
        return
    for verdict in assessment.verdicts:
        yield row | {
            "score": f"{assessment.score:.2f}",
            "question": verdict.check.question,
            "expected": "yes" if verdict.check.expected else "no",
            "verdict": verdict.outcome,
            "p_yes": "" if verdict.p_yes is None else f"{verdict.p_yes:.3f}",
            "reply": verdict.reply,
            "note": assessment.flaw or ("the source passes too" if verdict.source_passes else ""),
        }


def _inert(cell: str) -> str:
    """Keep a spreadsheet from running text as a formula, even one that splits the line at semicolons or tabs."""
    return re.sub(r"(^|[;\t\r\n])(?=[\s\"]*[-=+@＝＋－＠])", r"\1'", cell)


def _entry(outcome: Outcome) -> Entry:
    if outcome.slot is None:
        return Entry(outcome.photo.name, error=outcome.error)
    return Entry(outcome.photo.name, outcome.slot.folder, outcome.slot.picture)
