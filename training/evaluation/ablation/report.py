"""The ablation's results as JSON, a table and a plot."""

import json
from dataclasses import asdict
from pathlib import Path

from matplotlib.figure import Figure

from physedit.files import replacing, write_text

from ..table import markdown_table
from .results import Estimate, Row

_HEADINGS = {"acc": "Acc %", "con": "Con dB"}


def write_report(rows: dict[str, Row], out: Path) -> str:
    """Write `results.json` and `ablation.png`, and return the table."""
    write_text(out / "results.json", json.dumps({title: asdict(row) for title, row in rows.items()}, indent=2))
    with replacing(out / "ablation.png") as draft:
        _plot(rows).savefig(draft, dpi=120)
    return markdown_table("Row", {title: _cells(row) for title, row in rows.items()})


def _cells(row: Row) -> dict[str, str | None]:
    return {
        **{heading: _interval(row.measures[name], ".1f") for name, heading in _HEADINGS.items()},
        "States": f"{row.states:.3g}",
        "Against": row.against,
        **{f"Δ {_HEADINGS[name]}": _interval(gain, "+.1f") for name, gain in row.gains.items() if name in _HEADINGS},
    }


def _interval(estimate: Estimate, form: str) -> str:
    return f"{estimate.value:{form}} [{estimate.low:{form}}, {estimate.high:{form}}]"


def _plot(rows: dict[str, Row]) -> Figure:
    figure = Figure((9, 4.2), layout="constrained")
    for axes, (name, heading) in zip(figure.subplots(1, 2, sharey=True), _HEADINGS.items(), strict=True):
        estimates = [row.measures[name] for row in rows.values()]
        axes.hlines(list(rows), [each.low for each in estimates], [each.high for each in estimates])
        axes.plot([each.value for each in estimates], list(rows), "o")
        axes.set(xlabel=f"{heading}, with 95 % intervals", ylim=(len(rows) - 0.5, -0.5))
        axes.grid(alpha=0.3)
        axes.spines[["top", "right"]].set_visible(False)
    return figure
