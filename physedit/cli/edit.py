"""`physedit edit`."""

import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from tqdm import tqdm

from ..checks import Check, list_items, parse_checks
from ..errors import PhysEditError
from ..judges import load_judge
from ..limits import MAX_BUDGET, require_state_count, require_text
from ..stamps import judge_stamp, stamp
from .sampling import SamplingFlags

if TYPE_CHECKING:
    from ..batch import EditPicture, Outcome
    from ..edit import Edited
    from ..pictures import Picture


@dataclass
class Edit(SamplingFlags):
    """Edit a photo, or every photo in a folder. A rerun skips what is done, and no original is ever overwritten."""

    image: Path
    """A photo, or a folder of photos."""
    instruction: str
    """What to change, such as 'remove the bottom book'."""
    _: KW_ONLY
    model: str
    """A Hub id, a diffusers folder, a weights file, or demo (which edits only its own simulated scenes)."""
    out: Path
    """The folder for each photo's NAME.png, and for its trajectory NAME/ with index.html."""
    states: int | Literal["auto"] | None = None
    """From 1 to 8. By default: auto with a verifier, else one for each stage, else what the model was trained for."""
    stage: list[str] = field(default_factory=list)
    """The prompt for one state. Repeat it in order, or give one a line."""
    verifier: str | None = None
    """The model that checks each result: a Hub id, a folder, or the name of a server in your settings."""
    check: list[str] = field(default_factory=list)
    """A question and then the right answer: 'Is there a bicycle? no'. Repeat for more. By default they are planned."""
    budget: int = 4
    """With a verifier, the most rollouts to try for one photo."""

    def run(self) -> None:
        instruction = require_text(self.instruction, "instruction")
        stages = [stage for text in self.stage for stage in list_items(require_text(text, "stage prompt"))]
        checks = parse_checks("\n".join(self.check))
        self._require_valid_effort(stages, checks)
        self.require_valid_sampling()
        if not self.image.exists():
            raise PhysEditError(f"{self.image}: no such file or folder.")

        from ..batch import edit_photos, photos_in

        verifying = self.verifier and (judge_stamp(self.verifier), checks, self.budget)
        recipe = stamp(instruction, stages, self.states, self.sampling_stamp(self.model), verifying)
        photos = photos_in(self.image) if self.image.is_dir() else [self.image]
        outcomes = edit_photos(photos, self.out, recipe, lambda: self._load(instruction, stages, checks))
        if self.image.is_dir():
            _report_folder(outcomes, self.out, instruction)
        else:
            _report_photo(*outcomes)

    def _require_valid_effort(self, stages: Sequence[str], checks: Sequence[Check]) -> None:
        if stages:
            require_state_count(len(stages))
        if isinstance(self.states, int) and len(stages) not in (0, require_state_count(self.states)):
            raise PhysEditError(f"--states is {self.states}, but there are {len(stages)} stages. Give one for each.")
        if not self.verifier and (checks or self.states == "auto"):
            raise PhysEditError(f"{'--check' if checks else '--states auto'} needs --verifier.")
        if not 1 <= self.budget <= MAX_BUDGET:
            raise PhysEditError(f"--budget must be from 1 to {MAX_BUDGET}, not {self.budget}.")

    def _load(self, instruction: str, stages: Sequence[str], checks: Sequence[Check]) -> "EditPicture":
        from ..edit import edit

        judge = load_judge(self.verifier) if self.verifier else None
        editor, teacher = self.load(self.model)

        def edit_picture(source: "Picture") -> "Edited":
            with tqdm(desc="Sampling", unit="step", leave=False, disable=None) as bar:

                def progress(done: int, total: int) -> None:
                    if done <= bar.n or total != bar.total:
                        bar.reset(total)
                    bar.update(done - bar.n)

                return edit(
                    editor,
                    source,
                    instruction,
                    states=self.states,
                    seed=self.seed,
                    budget=self.budget,
                    judge=judge,
                    checks=checks,
                    stages=stages,
                    options=self.options,
                    teacher=teacher,
                    progress=progress,
                )

        return edit_picture


def _report_photo(outcome: "Outcome") -> None:
    if outcome.slot is None:
        raise PhysEditError(outcome.error)
    if outcome.assessment:
        print(outcome.assessment.report())
    print(f"Result: {outcome.slot.picture}{' (made earlier, with the same settings)' if outcome.resumed else ''}")
    print(f"States: {outcome.slot.page}")


def _report_folder(outcomes: Iterable["Outcome"], out: Path, instruction: str) -> None:
    from ..batch import write_reports

    finished = []
    try:
        for outcome in outcomes:
            finished.append(outcome)
            if outcome.error:
                tqdm.write(outcome.error, file=sys.stderr)
    except KeyboardInterrupt:
        if finished:  # Or an earlier run's verdicts would stand beside this run's pictures.
            write_reports(finished, out, instruction)
        raise
    table, page = write_reports(finished, out, instruction)
    counts = Counter(outcome.status for outcome in finished)
    resumed = sum(outcome.resumed for outcome in finished)
    summary = ", ".join(f"{count} {status}" for status, count in counts.most_common())
    print(f"{summary}{f' ({resumed} from an earlier run)' if resumed else ''}.\nVerdicts: {table}\nPage: {page}")
    if counts["error"]:
        raise PhysEditError(f"{counts['error']} of {len(finished)} files could not be edited.")
