"""`physedit restore`."""

import json
from dataclasses import KW_ONLY, asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import PhysEditError

if TYPE_CHECKING:
    from ..photo import Photo
    from ..pictures import Mask, Picture


@dataclass
class Restore:
    """Give any editor's output the original's size, colours and untouched pixels."""

    original: Path
    """The photo that went into the editor."""
    edited: Path
    """What came out, at any size."""
    _: KW_ONLY
    out: Path
    """Where to write the result. PNG, TIFF and WebP keep the untouched pixels exact."""
    mask: Path | None = None
    """Where to write the change mask, white where the edit was kept. To give a mask, use --include or --protect."""
    include: Path | None = None
    """A mask, white on an object that must come from the edit. Its shadow and reflection are still found."""
    protect: Path | None = None
    """A mask, white on what must stay the original's."""
    json: bool = False
    """Print the report as JSON."""

    def run(self) -> None:
        from ..photo import holds_foreign_picture, read_photo, require_photo_suffix, write_mask, write_photo
        from ..restore import restore

        taken = [path for path in (self.original, self.edited, self.include, self.protect) if path]
        for path in filter(None, (self.out, self.mask)):
            require_photo_suffix(path)
            if any(_same_file(path, other) for other in taken):
                raise PhysEditError(f"{path}: writing it would overwrite another of this command's files.")
            taken.append(path)
        if self.mask and holds_foreign_picture(self.mask):
            raise PhysEditError(
                f"{self.mask}: --mask would overwrite it with the change mask. "
                "To use it as a mask, pass it to --include or --protect."
            )
        original = read_photo(self.original)
        edited = _seen_like(original, read_photo(self.edited))
        protect = _with_transparency(original, _read_mask(self.protect))
        result = restore(original.picture, edited, include=_read_mask(self.include), protect=protect)
        write_photo(replace(original, picture=result.picture), self.out)
        if self.mask:
            write_mask(result.change, self.mask)
        print(json.dumps(asdict(result.report)) if self.json else result.report)


def _same_file(first: Path, second: Path) -> bool:
    return first.samefile(second) if first.exists() and second.exists() else first.resolve() == second.resolve()


def _seen_like(original: "Photo", edited: "Photo") -> "Picture":
    """The edit in the original's colour profile."""
    from ..photo.profiles import convert
    from ..pictures import from_pil, to_pil

    # An editor that drops the profile has left the numbers as they were.
    if edited.profile and edited.profile != original.profile:
        return from_pil(convert(to_pil(edited.picture), edited.profile, original.profile))
    return edited.picture


def _with_transparency(original: "Photo", protect: "Mask | None") -> "Mask | None":
    """Also protect what is transparent, which an editor may show as white, black or the junk that lay beneath."""
    from ..pictures import resize, size_of

    if original.alpha is None:
        return protect
    clear = (original.alpha == 0).float()
    return clear if protect is None else resize(protect, size_of(clear)).maximum(clear)


def _read_mask(path: Path | None) -> "Mask | None":
    from ..photo import read_photo

    if path is None:
        return None
    mask = read_photo(path)
    if mask.alpha is not None:
        raise PhysEditError(f"{path}: programs disagree on what transparency marks. Save the mask as white on black.")
    return mask.picture.amax(0)
