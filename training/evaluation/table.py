"""Tables that read well both in a terminal and as Markdown."""

from collections.abc import Mapping
from typing import Any


def markdown_table(heading: str, rows: Mapping[str, Mapping[str, Any]]) -> str:
    """One line for each row's name, and one column for each key that any row has."""
    columns = list(dict.fromkeys(column for row in rows.values() for column in row))
    lines: list[list[object]] = [[heading, *columns], *([name, *map(row.get, columns)] for name, row in rows.items())]
    cells = [list(map(format_cell, line)) for line in lines]
    first, *rest = (max(3, *map(len, column)) for column in zip(*cells, strict=True))
    cells.insert(1, ["-" * first, *(":".rjust(width, "-") for width in rest)])
    return "\n".join(f"| {' | '.join([name.ljust(first), *map(str.rjust, values, rest)])} |" for name, *values in cells)


def format_cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.2f}"
    return "-" if value is None else " ".join(str(value).split()).replace("|", r"\|")
