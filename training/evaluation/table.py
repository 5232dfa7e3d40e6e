"""Tables that read well both in a terminal and as Markdown."""

from collections.abc import Mapping
from typing import Any


def table_cells(heading: str, rows: Mapping[str, Mapping[str, Any]]) -> list[list[str]]:
    """A line of headings, with one for each key that any row has, and then a line for each row."""
    columns = list(dict.fromkeys(column for row in rows.values() for column in row))
    return [
        [heading, *columns],
        *([name, *(format_cell(row.get(key)) for key in columns)] for name, row in rows.items()),
    ]


def markdown_table(heading: str, rows: Mapping[str, Mapping[str, Any]]) -> str:
    cells = [[" ".join(cell.split()).replace("|", r"\|") for cell in line] for line in table_cells(heading, rows)]
    first, *rest = (max(3, *map(len, column)) for column in zip(*cells, strict=True))
    cells.insert(1, ["-" * first, *(":".rjust(width, "-") for width in rest)])
    return "\n".join(f"| {' | '.join([name.ljust(first), *map(str.rjust, values, rest)])} |" for name, *values in cells)


def format_cell(value: float | None) -> str:
    return "-" if value is None else f"{value:.2f}" if isinstance(value, float) else str(value)
