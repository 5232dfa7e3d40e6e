"""A benchmark's outputs on disk: finding those that exist, and making those that do not."""

import json
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from PIL import Image
from PIL.PngImagePlugin import PngInfo
from tqdm import tqdm

from physedit.errors import PhysEditError
from physedit.files import replacing
from physedit.pictures import Picture, from_pil, to_pil
from physedit.stamps import file_stamp, stamp

from .benchmark import Item, open_rgb

_SUFFIXES = (".png", ".jpg", ".jpeg", ".webp")
_NOTE_KEY = "physedit"

type Facts = dict[str, float]
"""How an output was made: its `seconds`, and whatever else its maker counted."""

type Maker = Callable[[Item[Any], Picture], tuple[Picture, Facts]]
"""Edits an item's source."""


@dataclass(frozen=True)
class Output:
    path: Path | None = None
    facts: Facts = field(default_factory=dict)
    problem: str = ""
    """Why there is no path."""


def find_outputs(items: Sequence[Item[Any]], folder: Path) -> dict[str, Output]:
    outputs = {}
    for item in items:
        path = next((path for suffix in _SUFFIXES if (path := folder / f"{item.stem}{suffix}").is_file()), None)
        outputs[item.name] = Output(path, problem="" if path else f"{folder / item.stem}.png: no such output.")
    return outputs


def make_outputs(items: Sequence[Item[Any]], folder: Path, recipe: str, load: Callable[[], Maker]) -> dict[str, Output]:
    """Make each output that `folder` lacks for `recipe`, a stamp of the settings. `load` is called if there are any.

    A PNG holds its own stamp and facts, so one write saves an item whole.
    """
    outputs, pending = {}, []
    for item in items:
        if not item.instruction.strip():
            raise PhysEditError(f"Item {item.name} has no instruction, so its output cannot be made.")
        path, wanted = folder / f"{item.stem}.png", stamp(recipe, item.instruction, file_stamp(item.source))
        if path.exists() and (note := _note_in(path))["stamp"] == wanted:
            outputs[item.name] = Output(path, note["facts"])
        else:
            pending.append((item, path, wanted))
    if pending:
        make = load()
    for item, path, wanted in tqdm(pending, desc=f"Making {folder.name}", unit="item", disable=None):
        source, start = from_pil(open_rgb(item.source)), time.perf_counter()
        try:
            picture, facts = make(item, source)
        except PhysEditError as error:
            outputs[item.name] = Output(problem=f"{item.source}: {error}")
            continue
        outputs[item.name] = Output(path, {"seconds": time.perf_counter() - start} | facts)
        (info := PngInfo()).add_text(_NOTE_KEY, json.dumps({"stamp": wanted, "facts": outputs[item.name].facts}))
        with replacing(path) as draft:
            to_pil(picture).save(draft, pnginfo=info, compress_level=3)
    return outputs


def _note_in(path: Path) -> Any:
    try:
        with Image.open(path) as image:
            return json.loads(image.info[_NOTE_KEY])
    except (OSError, KeyError, ValueError):
        raise PhysEditError(
            f"{path}: was not made by this command, which would replace it. Choose another --out."
        ) from None
