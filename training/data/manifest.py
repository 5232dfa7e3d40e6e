"""Manifests: tables of instructions and the files that they apply to, as CSV or JSON Lines."""

import csv
import io
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from physedit.errors import PhysEditError
from physedit.files import read_text
from physedit.limits import require_text

from .problems import fail_with

NO_CATEGORY = "uncategorised"

_SYNONYMS = {"prompt": "instruction", "caption": "instruction", "photo": "image", "check": "checks"}
_DELIMITERS = ",;\t"
_MOST_TITLE_LINES = 20
_CLOCK = re.compile(r"(?:(?:(\d+):)?(\d+):)?(\d*[.,]?\d+) ?s?")

type Cells = dict[str, str]


@dataclass(frozen=True)
class Row:
    """One line of a manifest. Its methods raise PhysEditError, to which `blame` adds the line."""

    manifest: Path
    line: int
    cells: Cells
    """By column, without the empty ones."""

    @property
    def instruction(self) -> str:
        return require_text(self.cells.get("instruction", ""), "instruction")

    @property
    def category(self) -> str:
        return " ".join(self.cells.get("category", NO_CATEGORY).split())

    def typed_path(self, column: str) -> PurePosixPath:
        """A path as any system would write it. Explorer's "Copy as path" adds quotes."""
        if column not in self.cells:
            raise PhysEditError(f"The {column} is empty.")
        if re.search(r"[\x00-\x1f]", self.cells[column]):
            raise PhysEditError(f"The {column} holds a control character. In JSON, write each backslash twice.")
        return PurePosixPath(self.cells[column].strip('"').replace("\\", "/"))

    def path(self, column: str) -> Path:
        path = Path(self.typed_path(column))
        return path.expanduser() if path.parts[:1] == ("~",) else self.manifest.parent / path

    def seconds(self, column: str) -> float | None:
        """A time such as `1.5`, `1,5` or `0:01.5`."""
        if column not in self.cells:
            return None
        if not (clock := _CLOCK.fullmatch(self.cells[column])):
            raise PhysEditError(f"The {column} '{self.cells[column][:40]}' is not a time, such as 1.5 or 0:01.5.")
        hours, minutes, seconds = (float((part or "0").replace(",", ".")) for part in clock.groups())
        return 3600 * hours + 60 * minutes + seconds

    def blame(self, error: Exception) -> str:
        return f"{self.manifest}, line {self.line}: {error}"


def read_manifest(path: Path) -> list[Row]:
    """Read the rows, or refuse the table with a list of every line whose columns cannot be told apart."""
    text = read_text(path)
    problems: list[str] = []
    if re.match(r"\s*\[\s*\{", text):
        raise PhysEditError(f"{path}: is one JSON array. Write JSON Lines: one object a line, without the brackets.")
    read = _json_lines if text.lstrip().startswith(("{", "[")) else _table
    rows = [Row(path, line, cells) for line, cells in read(text, problems) if cells]
    if len(problems) == 1:
        raise PhysEditError(f"{path}, {problems[0]}")
    fail_with([f"{path}, {problem}" for problem in problems], f"{path}: {len(problems)} lines cannot be read.")
    if not rows:
        raise PhysEditError(f"{path}: has no rows.")
    return rows


def unused_columns(rows: Sequence[Row], used: Iterable[str]) -> list[str]:
    """These may be the user's own notes, or a misspelt `start`."""
    return sorted({column for row in rows for column in row.cells} - {"instruction", "category", "checks", *used})


def _json_lines(text: str, problems: list[str]) -> Iterator[tuple[int, Cells]]:
    # Not splitlines, which also breaks at characters that JSON allows inside a string.
    for number, line in enumerate(text.split("\n"), start=1):
        try:
            content = json.loads(line.strip() or "{}", parse_int=str)
        except (json.JSONDecodeError, RecursionError) as error:
            content = error
        if isinstance(content, dict):
            yield number, _cells(list(map(_column, content)), list(map(_text, content.values())))
        else:
            problems.append(f"line {number}: not a JSON object. Write one a line, with each backslash doubled.")


def _text(value: object) -> str:
    return "\n".join(map(str, value)) if isinstance(value, list) else "" if value is None else str(value)


def _table(text: str, problems: list[str]) -> Iterator[tuple[int, Cells]]:
    lines = list(io.StringIO(text))
    if not (found := _find_header(lines)):
        problems.append("line 1: no header names an 'instruction' column beside the files' column.")
        return
    top, delimiter, columns = found
    if repeated := [name for name, count in Counter(columns).items() if name and count > 1]:
        problems.append(f"line {top}: two columns are named '{repeated[0]}'.")
    reader = csv.reader(lines[top:], delimiter=delimiter, skipinitialspace=True, strict=True)
    number = top + 1
    try:
        for values in reader:
            if any(map(str.strip, values[len(columns) :])):
                problems.append(f"line {number}: more cells than columns. Put quotes round text with '{delimiter}'.")
            elif list(map(_column, values)) != columns:  # Joined tables repeat their header.
                yield number, _cells(columns, values)
            number = top + reader.line_num + 1
    except csv.Error as error:
        problems.append(f"line {number}: {error}. Look for a stray quotation mark.")


def _find_header(lines: Sequence[str]) -> tuple[int, str, list[str]] | None:
    """The header's line number, the delimiter and the columns. Spreadsheets may put a title above it."""
    for number, line in enumerate(lines[:_MOST_TITLE_LINES], start=1):
        for delimiter in _DELIMITERS:
            names = next(csv.reader([line[: csv.field_size_limit()]], delimiter=delimiter, skipinitialspace=True), [])
            if "instruction" in (columns := list(map(_column, names))) and len(columns) > 1:
                return number, delimiter, columns
    return None


def _column(name: str) -> str:
    """`Start (s)` is `start`, and `Video path` is `video`."""
    name = re.sub(r"\(.*|[ _-](path|file|folder|time)$", "", name.strip().lower()).strip()
    return _SYNONYMS.get(name, name)


def _cells(columns: Sequence[str], values: Sequence[str]) -> Cells:
    return {column: value.strip() for column, value in zip(columns, values, strict=False) if column and value.strip()}
