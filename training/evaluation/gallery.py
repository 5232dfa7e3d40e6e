"""A page of results, one card each. It links to the pictures on disk, and needs no script or network."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal
from urllib.parse import quote

from jinja2 import Environment, StrictUndefined

from physedit.files import write_text

type Tone = Literal["good", "bad", "plain"]


@dataclass(frozen=True)
class Card:
    title: str
    badge: str
    text: str = ""
    pictures: Sequence[tuple[str, Path]] = ()
    """Each with its caption."""
    notes: Sequence[tuple[Tone, str]] = ()


def write_gallery(
    path: Path, title: str, summary: str, cards: Sequence[Card], table: Sequence[Sequence[str]] = ()
) -> None:
    """Write the page. The first row of `table` is its heading."""
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    environment.filters["address"] = lambda file: _address(file.resolve(), path.parent.resolve())
    template = environment.from_string(Path(__file__).with_suffix(".html").read_text(encoding="utf-8"))
    write_text(path, template.render(title=title, summary=summary, cards=cards, table=table))


def _address(file: Path, folder: Path) -> str:
    """Relative, so that the page survives a move, unless the file is on another drive."""
    if file.anchor != folder.anchor:
        return file.as_uri()
    return quote(os.fsencode(file.relative_to(folder, walk_up=True).as_posix()))
