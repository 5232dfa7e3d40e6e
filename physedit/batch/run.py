"""Editing one photo after another, and saving each as it ends."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from tqdm import tqdm

from ..edit import Edited
from ..errors import PhysEditError
from ..photo import PHOTO_SUFFIXES, read_photo
from ..pictures import Picture
from ..trajectory import read_record
from ..verify import Assessment
from .slots import Slot, Slots

type EditPicture = Callable[[Picture], Edited]

# Forms that we cannot read, but that a user would expect to hear about rather than see skipped.
_OTHER_PHOTOS = frozenset(
    {".heic", ".heif", ".dng", ".cr2", ".cr3", ".nef", ".arw", ".raf", ".orf", ".exr", ".psd", ".jxl"}
)


@dataclass(frozen=True)
class Outcome:
    """What became of one photo: a saved result, or an error."""

    photo: Path
    slot: Slot | None = None
    error: str = ""
    assessment: Assessment | None = None
    """None when nothing was verified."""
    resumed: bool = False
    """An earlier run had made this very result."""

    @property
    def status(self) -> str:
        if self.assessment:
            return "passed" if self.assessment.passed else "not passed"
        return "error" if self.error else "edited"


def photos_in(folder: Path) -> list[Path]:
    """The pictures directly in `folder`, by name."""
    suffixes = PHOTO_SUFFIXES | _OTHER_PHOTOS
    photos = sorted(file for file in folder.glob("[!.]*") if file.suffix.lower() in suffixes and not file.is_dir())
    if not photos:
        raise PhysEditError(f"{folder}: holds no photos. Its subfolders are not searched.")
    return photos


def edit_photos(files: Sequence[Path], out: Path, recipe: str, load: Callable[[], EditPicture]) -> Iterator[Outcome]:
    """Edit each file whose result under `recipe`, a stamp of the instruction and settings, is not yet in `out`.

    `load` is called once, for the first photo that needs it. A photo's own fault is its outcome; others are raised.
    """
    _require_writable(out)
    slots, edit = Slots(out, files), None
    for path in tqdm(slots.photos, desc="Editing", unit="photo", disable=len(files) == 1 or None):
        try:
            receipt = slots.receipt_for(path, recipe)
            if slot := slots.finished(receipt):
                yield Outcome(path, slot, assessment=_saved_assessment(slot), resumed=True)
                continue
            photo = read_photo(path)
        except PhysEditError as error:
            yield Outcome(path, error=str(error))
            continue
        edit = edit or load()
        try:
            edited = edit(photo.picture)
        except PhysEditError as error:
            yield Outcome(path, error=f"{path}: {error}")
            continue
        slot = slots.choose(path)
        slot.save(replace(photo, picture=edited.picture), edited.trajectory, receipt)
        yield Outcome(path, slot, assessment=edited.assessment)


def _saved_assessment(slot: Slot) -> Assessment | None:
    record = read_record(slot.folder)
    flaw: Any = record.settings.get("flaw")
    return Assessment(record.states[-1].verdicts, flaw) if record.states[-1].verdicts else None


def _require_writable(out: Path) -> None:
    """Find out before the work rather than after it, and without creating anything."""
    nearest = next(path for path in (out, *out.absolute().parents) if path.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise PhysEditError(f"{nearest}: not a folder that can be written to.")
