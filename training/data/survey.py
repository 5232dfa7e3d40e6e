"""Finding a dataset's samples, and everything that is wrong with them, without decoding a picture."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from PIL import ExifTags, Image

from physedit.errors import PhysEditError
from physedit.limits import MAX_PIXELS
from physedit.pictures import Size
from physedit.trajectory import RECORD_NAME, Record, read_record, state_path

from .problems import fail_with

# Loose on purpose, so that `State 1.JPG` or `trajectory.json.txt` is reported rather than passed over.
_LIKE_A_FRAME = re.compile(r"state[-_ ]?\d.*\.(png|jpe?g|webp|tiff?|bmp)", re.IGNORECASE)
_LIKE_A_RECORD = re.compile(r"trajectory\.json.*", re.IGNORECASE)
_QUARTER_TURNS = (5, 6, 7, 8)


@dataclass(frozen=True)
class Sample:
    folder: Path
    record: Record
    size: Size


@dataclass(frozen=True)
class Survey:
    samples: list[Sample]
    problems: list[str]
    """One line for each fault, which names the file."""


def survey(root: Path) -> Survey:
    """Sort the trajectory folders under `root`, at any depth, into good samples and problems."""
    if not root.is_dir():
        raise PhysEditError(f"{root}: no such folder.")
    found = Survey([], [])
    for folder, names in _trajectory_folders(root, found.problems):
        try:
            record = read_record(folder)
        except PhysEditError as error:
            found.problems.append(str(error))
            continue
        size, problems = _inspect_frames(folder, names, len(record.states))
        found.problems.extend(problems)
        if size and not problems:
            found.samples.append(Sample(folder, record, size))
    return found


def require_samples(root: Path) -> list[Sample]:
    """The samples under `root`, provided that there are some and that none is bad."""
    found = survey(root)
    fail_with(found.problems, f"{root} has {len(found.problems)} problem(s).")
    if not found.samples:
        raise PhysEditError(f"{root}: holds no trajectories. Make some with `physedit data import` or `simulate`.")
    return found.samples


def _trajectory_folders(root: Path, problems: list[str]) -> Iterator[tuple[Path, list[str]]]:
    """Each folder that is meant to be a trajectory, with the names of its files."""
    seen = set()
    walk = root.walk(on_error=lambda e: problems.append(f"{e.filename}: {e.strerror}."), follow_symlinks=True)
    for folder, children, names in walk:
        # Shards are often linked into one dataset, and a link may lead back to a folder already counted.
        status = folder.stat()
        if (identity := (status.st_dev, status.st_ino or folder)) in seen:
            children.clear()
            continue
        seen.add(identity)
        is_sample = any(_LIKE_A_RECORD.fullmatch(name) or _LIKE_A_FRAME.fullmatch(name) for name in names)
        skipped = ("rivals", "truth") if is_sample else ("__MACOSX",)
        children[:] = sorted(name for name in children if not name.startswith(".") and name not in skipped)
        if is_sample:
            yield folder, names


def _inspect_frames(folder: Path, names: list[str], count: int) -> tuple[Size | None, list[str]]:
    frames = [state_path(folder, index) for index in range(count)]
    problems = [
        f"{folder / name}: misnamed or left over; {RECORD_NAME} describes {frames[0].name} to {frames[-1].name}."
        for name in sorted(set(filter(_LIKE_A_FRAME.fullmatch, names)) - {frame.name for frame in frames})
    ]
    first = None
    for frame in frames:
        try:
            size = _upright_size(frame)
        except PhysEditError as error:
            problems.append(str(error))
            continue
        first = first or size
        if size != first:
            problems.append(f"{frame}: {size[1]}x{size[0]}, but the first frame is {first[1]}x{first[0]}.")
    return first, problems


def _upright_size(path: Path) -> Size:
    try:
        with Image.open(path) as image:
            width, height = image.size
            # PNG's own getexif decodes the whole picture, to look for EXIF data after the pixels.
            turned = Image.Image.getexif(image).get(ExifTags.Base.Orientation) in _QUARTER_TURNS
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        raise PhysEditError(f"{path}: {getattr(error, 'strerror', None) or 'not a readable picture'}.") from None
    if width * height > MAX_PIXELS:
        raise PhysEditError(f"{path}: {width}x{height} is over the limit of {MAX_PIXELS:,} pixels.")
    return (width, height) if turned else (height, width)
