"""Naming a manifest row's sample, and telling whether the one on disk is still that row's."""

import re
from dataclasses import asdict, dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from physedit.errors import PhysEditError
from physedit.stamps import stamp
from physedit.trajectory import RECORD_NAME, read_record, require_replaceable

from .manifest import Row


def sample_name(source: PurePosixPath, *identity: object) -> str:
    """The source's name and a digest, so that sorting a manifest or adding rows renames nothing."""
    readable = re.sub(r"[^\w-]+", "-", source.stem).strip("-")[:40]
    return f"{readable or 'sample'}-{stamp(source, *identity)[:10]}"


@dataclass(frozen=True)
class Provenance:
    content: str
    """A stamp of all that the sample is made from."""
    origin: str
    """A stamp of the manifest's folder, since manifests in two folders may both list `clips/1.mp4`."""

    @classmethod
    def of(cls, row: Row, *content: object) -> "Provenance":
        return cls(stamp(row.instruction, *content), stamp(row.manifest.parent.resolve()))

    @property
    def settings(self) -> dict[str, Any]:
        return {"provenance": asdict(self)}

    def is_saved(self, folder: Path) -> bool:
        """Whether `folder` is up to date. Raises if it is not, and is not this row's to replace either."""
        require_replaceable(folder)
        if not (folder / RECORD_NAME).exists():
            return False
        match read_record(folder).settings.get("provenance"):
            case {"content": self.content}:
                return True
            case {"origin": self.origin}:
                return False
        raise PhysEditError(f"{folder}: came from another manifest. Give each manifest a subfolder of the dataset.")
