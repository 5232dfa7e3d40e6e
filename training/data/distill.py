"""Trajectories from photos: plan checks, animate, and keep the clips whose last frame passes them all."""

import logging
import shutil
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import groupby
from pathlib import Path
from typing import Any

from tqdm import tqdm

from physedit.checks import Check, parse_checks
from physedit.errors import PhysEditError
from physedit.judges import Judge
from physedit.noise import derive_seed
from physedit.photo import read_photo
from physedit.pictures import Picture
from physedit.plan import MalformedPlanError, plan_checks
from physedit.stamps import file_stamp
from physedit.trajectory import RECORD_NAME, State, Trajectory, read_record, save_trajectory
from physedit.verify import Verifier

from .footage import evenly_spaced
from .manifest import Row
from .provenance import Provenance, sample_name
from .wan import Wan

REJECTED = ".rejected"
"""Where failed clips are kept, so that no run pays for one twice. It is hidden, so the trainers pass it over."""

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Recipe:
    """What all of a dataset's clips have in common."""

    model: str
    verifier: str
    states: int
    seed: int
    overrides: dict[str, Any]
    """Changes to the makers' clip settings."""


@dataclass(frozen=True)
class Job:
    row: Row
    checks: tuple[Check, ...]
    """The row's own, if it has any."""
    kept: Path
    rejected: Path

    @property
    def saved(self) -> Path | None:
        return next((folder for folder in (self.kept, self.rejected) if (folder / RECORD_NAME).exists()), None)


@dataclass(frozen=True)
class Distilled:
    """The yield of the whole manifest, which counts what other shards have finished too."""

    total: dict[str, Any]
    categories: dict[str, dict[str, Any]]
    problems: list[str]


def distill(
    rows: Sequence[Row],
    out: Path,
    recipe: Recipe,
    load: Callable[[], tuple[Wan, Judge]],
    *,
    shard: int = 0,
    shards: int = 1,
) -> Distilled:
    """Make the clips that this shard still lacks. `load` is called only if there are any."""
    if not any("image" in row.cells for row in rows):
        raise PhysEditError(f"{rows[0].manifest}: needs a column named image.")
    problems: list[str] = []
    jobs = _jobs(rows, out, problems)
    _require_recipe(jobs, recipe)
    pending = _pending(jobs[shard::shards], problems)
    if pending:
        for problem in problems:  # The report is hours away, and these can be mended now.
            log.warning("Skipping %s", problem)
        wan, judge = load()
    for job, provenance in tqdm(pending, desc="Distilling", unit="clip", disable=None):
        try:
            source = wan.fit(read_photo(job.row.path("image")).picture)
        except PhysEditError as error:
            problems.append(job.row.blame(error))
            continue
        try:
            _save(job, _trajectory(job, source, wan, judge, recipe), provenance)
        except MalformedPlanError as error:
            # Any other fault of a model would recur with every row, so it ends the run.
            problems.append(job.row.blame(error))
    categories = {name: _yield(group) for name, group in groupby(sorted(jobs, key=_category), _category)}
    return Distilled(_yield(jobs), categories, problems)


def _category(job: Job) -> str:
    return job.row.category


def _yield(jobs: Iterable[Job]) -> dict[str, Any]:
    counts = Counter({job.kept: "kept", job.rejected: "rejected", None: "waiting"}[job.saved] for job in jobs)
    done = counts["kept"] + counts["rejected"]
    share = 100 * counts["kept"] / done if done else None
    return {state: counts[state] for state in ("kept", "rejected", "waiting")} | {"yield": share}


def _jobs(rows: Sequence[Row], out: Path, problems: list[str]) -> list[Job]:
    """One for each different row, since a repeated row would give the same clip."""
    jobs: dict[str, Job] = {}
    for row in rows:
        try:
            checks = parse_checks(row.cells.get("checks", ""))
            name = sample_name(row.typed_path("image"), row.instruction, checks)
            jobs.setdefault(name, Job(row, checks, out / name, out / REJECTED / name))
        except PhysEditError as error:
            problems.append(row.blame(error))
    return list(jobs.values())


def _require_recipe(jobs: Sequence[Job], recipe: Recipe) -> None:
    """Clips cost too much to replace over a mistyped flag. Every run checks this, so one clip speaks for all."""
    if saved := next(filter(None, (job.saved for job in jobs)), None):
        earlier = read_record(saved).settings.get("recipe")
        for name, value in asdict(recipe).items():
            if isinstance(earlier, dict) and earlier.get(name) != value:
                raise PhysEditError(
                    f"{saved}: was made with {name} {earlier.get(name)}, not {value}. "
                    "Resume with the same settings, or choose another --out."
                )


def _pending(jobs: Sequence[Job], problems: list[str]) -> list[tuple[Job, Provenance]]:
    pending = []
    for job in tqdm(jobs, desc="Reading photos", unit="photo", disable=None, leave=False):
        try:
            provenance = Provenance.of(job.row, file_stamp(job.row.path("image")))
            if not (provenance.is_saved(job.kept) or provenance.is_saved(job.rejected)):
                pending.append((job, provenance))
        except PhysEditError as error:
            problems.append(job.row.blame(error))
    return pending


def _trajectory(job: Job, source: Picture, wan: Wan, judge: Judge, recipe: Recipe) -> Trajectory:
    instruction = job.row.instruction
    # The judge goes first, so that its failure does not waste a clip.
    verifier = Verifier(judge, job.checks or plan_checks(judge, source, instruction), source)
    clip = wan.animate(source, instruction, derive_seed(recipe.seed, job.kept.name))
    times = evenly_spaced(range(len(clip)), recipe.states)
    # The clip's own first frame has been through the VAE, and an editor will be given the photo.
    states = tuple(State(clip[index] if index else source, time) for index, time in times.items())
    settings = {"category": job.row.category, "recipe": asdict(recipe), "clip": asdict(wan.settings)}
    return verifier.record(Trajectory(instruction, states, settings=settings), verifier.assess(clip[-1]))


def _save(job: Job, trajectory: Trajectory, provenance: Provenance) -> None:
    if stale := job.saved:
        shutil.rmtree(stale)
    folder = job.kept if trajectory.settings["passed"] else job.rejected
    save_trajectory(replace(trajectory, settings=trajectory.settings | provenance.settings), folder)
