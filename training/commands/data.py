"""`physedit data distill`, `import` and `check`."""

import json
import sys
from collections import Counter
from dataclasses import KW_ONLY, dataclass
from pathlib import Path

from physedit.errors import PhysEditError
from physedit.files import replacing
from physedit.limits import MAX_CLIP_FRAMES, require_state_count
from physedit.options import Options, Sampling

from ..data.manifest import Row, read_manifest, unused_columns
from ..data.problems import fail_with
from ..evaluation.table import markdown_table


@dataclass
class Import:
    """Make trajectories from videos, folders of frames, or before/after pairs. A rerun does only what has changed."""

    manifest: Path
    """CSV or JSONL with the columns instruction and one of video, frames, or before and after; optionally start and
    end (seconds), category and checks. Paths are relative to the manifest."""
    _: KW_ONLY
    out: Path
    """The dataset folder."""
    states: int = 4
    """How many frames to take after the first, evenly spaced and ending with the last."""
    megapixels: float = 1.0
    """Larger frames are shrunk to this."""

    def run(self) -> None:
        require_state_count(self.states)
        Options(megapixels=self.megapixels).over(Sampling(steps=1))
        rows = _read(self.manifest, "video", "start", "end", "frames", "before", "after")

        from ..data.importing import import_rows

        tally = import_rows(rows, self.out, states=self.states, megapixels=self.megapixels)
        print(f"{self.out}: {tally.made} imported, {tally.up_to_date} up to date.")
        fail_with(tally.problems, f"{len(tally.problems)} of {len(rows)} rows could not be imported.")


@dataclass
class Distill:
    """Animate photos with Wan2.2, and keep the clips whose last frame passes the planner's checks. It resumes."""

    manifest: Path
    """CSV or JSONL with the columns image and instruction; optionally category, and checks of your own."""
    _: KW_ONLY
    out: Path
    """The dataset folder, which all shards may share."""
    model: str
    """A Hub id or folder: Wan-AI/Wan2.2-I2V-A14B-Diffusers, or Wan-AI/Wan2.2-TI2V-5B-Diffusers."""
    verifier: str
    """The model that writes and answers the checks: a Hub id, a folder, or a server's name."""
    states: int = 4
    """How many frames to keep after the source, evenly spaced and ending with the last."""
    seed: int = 0
    shard: int = 0
    """Which share of the rows this process makes, from 0."""
    shards: int = 1
    """How many processes share the rows."""
    steps: int | None = None
    """The default here and for the next three is the makers' setting for the model."""
    guidance: float | None = None
    frames: int | None = None
    """The length of a clip: 1 more than a multiple of 4."""
    megapixels: float | None = None
    offload: bool = False
    """Keep only the part of Wan that is in use on the GPU."""
    json: bool = False
    """Print the yield as JSON."""

    def run(self) -> None:
        self._require_valid_numbers()
        rows = _read(self.manifest, "image")

        from physedit.judges import Judge, load_judge

        from ..data.distill import Recipe, distill
        from ..data.wan import Wan

        chosen = {name: getattr(self, name) for name in ("steps", "guidance", "frames", "megapixels")}
        overrides = {name: value for name, value in chosen.items() if value is not None}

        def load() -> tuple[Wan, Judge]:
            judge = load_judge(self.verifier)
            return Wan.load(self.model, offload=self.offload, **overrides), judge

        # Names rather than paths, since each machine may keep its models elsewhere.
        recipe = Recipe(Path(self.model).name, Path(self.verifier).name, self.states, self.seed, overrides)
        report = distill(rows, self.out, recipe, load, shard=self.shard, shards=self.shards)
        if self.json:
            print(json.dumps(report.total | {"categories": report.categories, "problems": report.problems}))
        else:
            print(markdown_table("category", report.categories | {"(all)": report.total}))
        fail_with(report.problems, f"{len(report.problems)} of {len(rows)} rows could not be distilled.")

    def _require_valid_numbers(self) -> None:
        require_state_count(self.states)
        Options(steps=self.steps, cfg=self.guidance, megapixels=self.megapixels).over(Sampling(steps=1))
        if not 0 <= self.shard < self.shards:
            raise PhysEditError(f"Shards count from 0, so there is no shard {self.shard} among {self.shards}.")
        if self.frames is not None and not (self.states < self.frames <= MAX_CLIP_FRAMES and self.frames % 4 == 1):
            raise PhysEditError(
                f"Frames must be 1 more than a multiple of 4, above the {self.states} states "
                f"and at most {MAX_CLIP_FRAMES}, not {self.frames}."
            )


@dataclass
class CheckData:
    """List every bad sample in a dataset, and draw a contact sheet of good ones. Exits with 1 if any is bad."""

    data: Path
    """The dataset folder."""
    _: KW_ONLY
    sheet: Path | None = None
    """Where to save the contact sheet. The default is contact-sheet.png in the dataset."""
    json: bool = False
    """Print the counts and the problems as JSON."""

    def run(self) -> None:
        sheet = self.sheet or self.data / "contact-sheet.png"
        if sheet.suffix.lower() not in (".png", ".jpg", ".jpeg", ".webp"):
            raise PhysEditError(f"{sheet}: name the sheet .png, .jpg or .webp.")

        from ..data.inspection import category_of, draw, inspect

        found = inspect(self.data)
        if not (found.samples or found.problems):
            raise PhysEditError(f"{self.data}: holds no trajectories.")
        counts = {
            "states": Counter(str(len(sample.record.states) - 1) for sample in found.samples),
            "sizes": Counter(f"{sample.size[1]}x{sample.size[0]}" for sample in found.samples),
            "categories": Counter(map(category_of, found.samples)),
        }
        if self.json:
            print(json.dumps({"samples": len(found.samples), **counts, "problems": found.problems}))
        else:
            print(f"{len(found.samples)} good samples.")
            for name, counter in counts.items():
                print(f"{name.capitalize()}:", ", ".join(f"{key} ({count})" for key, count in counter.most_common(12)))
        try:
            if found.samples:
                with replacing(sheet) as draft:
                    draw(found.samples).save(draft)
                print(f"Contact sheet: {sheet}", file=sys.stderr if self.json else sys.stdout)
        finally:  # A read-only dataset takes no sheet, and its problems matter more.
            fail_with(found.problems, f"{self.data} has {len(found.problems)} problem(s).")


def _read(manifest: Path, *columns: str) -> list[Row]:
    rows = read_manifest(manifest)
    if unused := unused_columns(rows, columns):
        print(f"{manifest}: not using the column(s) {', '.join(unused)}.", file=sys.stderr)
    return rows
