"""Where each photo's result goes. A result replaces only an earlier, untouched result of the same photo."""

import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path

from pydantic import BaseModel, ValidationError

from ..errors import PhysEditError
from ..files import replacing
from ..photo import Photo, write_photo
from ..stamps import file_stamp, stamp
from ..trajectory import RECORD_NAME, Trajectory, read_record, write_trajectory
from ..viewer import Entry, write_page

_OUR_FILES = re.compile(r"state_\d\.png|change\.png|trajectory\.json|index\.html|rivals|\.DS_Store|Thumbs\.db")
_LONGEST_STEM_BYTES = 230


class Receipt(BaseModel):
    """Stamps that a result's trajectory keeps, to say what it was made from. They reveal no path."""

    location: str
    content: str
    recipe: str
    results: list[str] = []
    """The PNG's own stamp, and then that of the PNG it replaces, which a kill between the two writes leaves behind."""


@dataclass(frozen=True)
class Slot:
    """A result's two places: NAME.png, and the trajectory folder NAME."""

    folder: Path

    @property
    def picture(self) -> Path:
        return self.folder.with_name(f"{self.folder.name}.png")

    @property
    def page(self) -> Path:
        return self.folder / "index.html"

    def receipt(self) -> Receipt | None:
        with suppress(PhysEditError, ValidationError):
            return Receipt.model_validate(read_record(self.folder).settings.get("receipt"))
        return None

    def holds(self, wanted: Receipt) -> bool:
        """Whether this very result is here, whole."""
        saved = self.receipt()
        if saved is None or (saved.content, saved.recipe) != (wanted.content, wanted.recipe):
            return False
        return self.picture.is_file() and [file_stamp(self.picture)] == saved.results[:1]

    def is_untouched(self) -> bool:
        """Whether everything here is as we wrote it, so that replacing it loses none of the user's work."""
        saved = self.receipt()
        if saved is None or not all(_OUR_FILES.fullmatch(file.name) for file in self.folder.iterdir()):
            return False
        return not self.picture.exists() or (self.picture.is_file() and file_stamp(self.picture) in saved.results)

    def save(self, photo: Photo, trajectory: Trajectory, receipt: Receipt) -> None:
        earlier = [file_stamp(self.picture)] if self.picture.exists() else []
        with replacing(self.picture) as picture, replacing(self.folder) as folder:
            write_photo(photo, picture)
            receipt = receipt.model_copy(update={"results": [file_stamp(picture), *earlier]})
            trajectory = replace(trajectory, settings=trajectory.settings | {"receipt": receipt.model_dump()})
            write_trajectory(trajectory, folder)
            write_page(folder / self.page.name, [Entry(self.folder.name, folder, self.picture)], self.folder.name)


class Slots:
    """The results in one output folder, and the names that are free for new ones."""

    def __init__(self, out: Path, files: Sequence[Path]) -> None:
        self._out = out
        self._taken = {_folded(file.name) for file in out.glob("*")}
        self._earlier: dict[str, list[Slot]] = defaultdict(list)
        for slot in (Slot(record.parent) for record in sorted(out.glob(f"[!.]*/{RECORD_NAME}"))):
            if receipt := slot.receipt():
                self._earlier[receipt.location].append(slot)
        results = {slot.picture.resolve() for file in files for slot in self._earlier[self._location(file)]}
        self.photos = [file for file in files if file.resolve() not in results]
        """The files that are not results of the others, which they can be when `out` is their own folder."""
        self._stems = Counter(_folded(photo.stem) for photo in self.photos)

    def receipt_for(self, photo: Path, recipe: str) -> Receipt:
        return Receipt(location=self._location(photo), content=file_stamp(photo), recipe=recipe)

    def finished(self, wanted: Receipt) -> Slot | None:
        return next((slot for slot in self._earlier[wanted.location] if slot.holds(wanted)), None)

    def choose(self, photo: Path) -> Slot:
        """The photo's earlier slot if that can be replaced, or else a new one."""
        if earlier := next(filter(Slot.is_untouched, self._earlier[self._location(photo)]), None):
            return earlier
        name = next(name for name in self._names(photo) if self._taken.isdisjoint(_both_names(name)))
        self._taken.update(_both_names(name))
        return Slot(self._out / name)

    def _names(self, photo: Path) -> Iterator[str]:
        # A name holds 255 bytes, and Windows drops a folder name's last dots and spaces.
        stem = os.fsencode(photo.stem)[:_LONGEST_STEM_BYTES].decode(errors="ignore").strip(". ") or "photo"
        if self._stems[_folded(photo.stem)] > 1:
            stem += photo.suffix.lower().replace(".", "-")
        yield from (stem, f"{stem}-edited")
        yield from (f"{stem}-edited-{number}" for number in count(2))

    def _location(self, photo: Path) -> str:
        """Relative to the results, so that the two can move together, unless the photo is on another drive."""
        photo, out = photo.parent.resolve() / photo.name, self._out.resolve()
        return stamp((photo.relative_to(out, walk_up=True) if photo.anchor == out.anchor else photo).as_posix())


def _both_names(name: str) -> set[str]:
    return {_folded(name), _folded(f"{name}.png")}


def _folded(name: str) -> str:
    """Names that are one file on Windows or macOS."""
    return unicodedata.normalize("NFC", name).casefold()
