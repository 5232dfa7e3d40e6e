"""Reading text, and writing so that a kill at any moment leaves the old content or the new."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .errors import PhysEditError
from .limits import MAX_TEXT_FILE_BYTES


def typed_path(text: str | Path) -> Path:
    """A path as a user typed it, where `~` is the home folder."""
    return Path(os.path.expanduser(text))  # noqa: PTH111 - pathlib's raises for a file named ~1.png


def read_text(path: Path, limit: int = MAX_TEXT_FILE_BYTES) -> str:
    """Read UTF-8, with or without the mark that Windows puts first."""
    try:
        if path.stat().st_size > limit:
            raise PhysEditError(f"{path}: larger than the limit of {limit // 2**20} MiB.")
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise PhysEditError(f"{path}: not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise PhysEditError(f"{path}: {error.strerror}.") from None


def write_text(path: Path, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a hidden sibling of `path` to make a file or folder at; it takes `path`'s place if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    token = uuid.uuid4().hex[:12]
    draft = path.with_name(f".draft-{token}{path.suffix}")
    try:
        yield draft
        if draft.is_dir() and path.is_dir():
            # No portable call swaps two folders, so the old one steps aside, in plain sight, until the new one is in.
            old = path.rename(path.with_name(f"{path.name[:50]}-old-{token}"))
            draft.rename(path)
            old.rename(draft)
        else:
            draft.replace(path)
    finally:
        if draft.is_dir():
            shutil.rmtree(draft)
        else:
            draft.unlink(missing_ok=True)
