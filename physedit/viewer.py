"""What the viewer in `js/` is told about a trajectory, and the page that shows it without ComfyUI."""

import os
from base64 import b64encode
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import quote

from jinja2 import Environment, FileSystemLoader, Template

from .checks import Check, Verdict
from .errors import PhysEditError
from .files import read_text, write_text
from .trajectory import read_record, state_path

type Locate = Callable[[Path], str]
"""Gives the URL at which the browser finds a file."""

_PACKAGE = Path(__file__).parent
_SHOWN_SETTINGS = ("model", "seed", "steps", "cfg", "flaw")


@dataclass(frozen=True)
class Entry:
    """One edit on a page: its saved trajectory or, if it failed, why."""

    name: str
    folder: Path | None = None
    result: Path | None = None
    """The full-size picture, which the page links to."""
    error: str = ""


def describe(folder: Path, locate: Locate) -> dict[str, Any]:
    """A saved trajectory and its rivals as the `Edit` of `js/viewer/model.js`. No picture is opened."""
    record = read_record(folder)
    folders = [folder, *sorted(folder.glob("rivals/[0-9][0-9]"))]
    return {
        "instruction": record.instruction,
        "checks": [asdict(check) for check in record.checks],
        "candidates": [_candidate(each, record.checks, locate) for each in folders],
    }


def write_page(path: Path, entries: Iterable[Entry], title: str = "PhysEdit") -> None:
    """Write a page that opens from disk. It names pictures by relative URL, so it can move together with them."""

    def locate(file: Path) -> str:
        return quote(os.fsencode(Path(os.path.relpath(file, path.parent)).as_posix()))

    shown = [_entry(entry, locate) for entry in entries]
    # A file name may hold bytes that are not text.
    write_text(path, _template().render(title=title.encode(errors="replace").decode(), entries=shown))


def is_page(path: Path) -> bool:
    """Whether `write_page` wrote this file, so that writing it again loses nothing."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return b'<meta name="generator" content="PhysEdit">' in file.read(1000)


def _candidate(folder: Path, checks: Sequence[Check], locate: Locate) -> dict[str, Any]:
    record, change = read_record(folder), folder / "change.png"
    states = [
        {"picture": locate(state_path(folder, index)), "stage": state.stage, "verdicts": _row(state.verdicts, checks)}
        for index, state in enumerate(record.states)
    ]
    # As text, because a 64-bit seed does not survive as a JavaScript number.
    settings = {name: str(value) for name in _SHOWN_SETTINGS if (value := record.settings.get(name)) is not None}
    return {"states": states, "change": locate(change) if change.exists() else None, "settings": settings}


def _row(verdicts: Sequence[Verdict], checks: Sequence[Check]) -> list[dict[str, Any] | None]:
    by_check = {verdict.check: asdict(verdict) for verdict in verdicts}
    return [by_check.get(check) for check in checks]


def _entry(entry: Entry, locate: Locate) -> dict[str, Any]:
    edit, error = None, entry.error
    try:
        edit = describe(entry.folder, locate) if entry.folder else None
    except PhysEditError as problem:
        # One damaged folder should not cost a whole batch its page.
        error = str(problem)
    return {"name": entry.name, "edit": edit, "result": entry.result and locate(entry.result), "error": error}


@cache
def _template() -> Template:
    """The page with the viewer inside it, since a page on disk may not load modules from files."""
    # A wheel has js/ inside the package; a clone has it alongside.
    viewer = next(root / "js/viewer" for root in (_PACKAGE, _PACKAGE.parent) if (root / "js/viewer").is_dir())
    # A data URL has no folder to be relative to, so the modules find each other through an import map.
    modules = {
        f"physedit/{file.name}": _data_url("text/javascript", read_text(file).replace('from "./', 'from "physedit/'))
        for file in sorted(viewer.glob("*.js"))
    }
    inlined = {"modules": modules, "stylesheet": _data_url("text/css", read_text(viewer / "viewer.css"))}
    environment = Environment(loader=FileSystemLoader(_PACKAGE / "templates"), autoescape=True)
    return environment.get_template("page.html", globals=inlined)


def _data_url(media_type: str, text: str) -> str:
    return f"data:{media_type};charset=utf-8;base64,{b64encode(text.encode()).decode()}"
