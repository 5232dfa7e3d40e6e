"""Trajectories from footage that exists already: videos, folders of frames, and before/after pairs."""

from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import torch
from tqdm import tqdm

from physedit.checks import parse_checks
from physedit.errors import PhysEditError
from physedit.stamps import file_stamp
from physedit.trajectory import Trajectory, save_trajectory

from .footage import frame_files, states_from_pictures, states_from_video
from .manifest import Row
from .provenance import Provenance, sample_name

SOURCES = (("video",), ("frames",), ("before", "after"))
"""The columns that make each kind of sample."""

_MOST_THREADS = 8
"""Each holds a frame at full size, which is 100 MB for 4K video."""


@dataclass(frozen=True)
class Imported:
    made: int
    up_to_date: int
    problems: list[str]


def import_rows(rows: Sequence[Row], out: Path, *, states: int, megapixels: float) -> Imported:
    """Save a trajectory for each row that lacks a current one. A bad row does not stop the rest."""
    if not any(column in row.cells for row in rows for columns in SOURCES for column in columns):
        raise PhysEditError(f"{rows[0].manifest}: needs a column named video, frames, or before and after.")
    jobs: list[tuple[Row, Path]] = []
    problems: dict[int, str] = {}
    uses = Counter[str]()
    for row in rows:
        try:
            name = _name(row)
        except PhysEditError as error:
            problems[row.line] = row.blame(error)
            continue
        uses[name] += 1  # One clip may be listed under several wordings.
        jobs.append((row, out / (name if uses[name] == 1 else f"{name}-{uses[name]}")))

    def attempt(job: tuple[Row, Path]) -> bool | None:
        row, folder = job
        try:
            return _import_row(row, folder, states, megapixels)
        except PhysEditError as error:
            problems[row.line] = row.blame(error)
            return None

    # Decoding video and encoding PNGs take nearly all the time, and neither holds the interpreter's lock.
    with ThreadPoolExecutor(min(torch.get_num_threads(), _MOST_THREADS)) as pool:
        made = Counter(tqdm(pool.map(attempt, jobs), total=len(jobs), desc="Importing", unit="row", disable=None))
    return Imported(made[True], made[False], [problems[line] for line in sorted(problems)])


def _source_columns(row: Row) -> tuple[str, ...]:
    filled = [columns for columns in SOURCES if row.cells.keys() & columns]
    if len(filled) != 1:
        raise PhysEditError("Fill in just one of: video, frames, or before and after.")
    if filled != [("video",)] and row.cells.keys() & {"start", "end"}:
        raise PhysEditError("Only a video has a start and an end.")
    return filled[0]


def _name(row: Row) -> str:
    return sample_name(*map(row.typed_path, _source_columns(row)), row.seconds("start"), row.seconds("end"))


def _import_row(row: Row, folder: Path, states: int, megapixels: float) -> bool:
    """Returns False if there was nothing to do."""
    checks = parse_checks(row.cells.get("checks", ""))
    files = frame_files(row.path("frames")) if "frames" in row.cells else list(map(row.path, _source_columns(row)))
    provenance = Provenance.of(row, list(map(file_stamp, files)), row.category, checks, states, megapixels)
    if provenance.is_saved(folder):
        return False
    if "video" in row.cells:
        frames = states_from_video(files[0], states, megapixels, row.seconds("start"), row.seconds("end"))
    else:
        frames = states_from_pictures(files, states, megapixels)
    settings = {"category": row.category, **provenance.settings}
    save_trajectory(Trajectory(row.instruction, frames, checks, settings), folder)
    return True
