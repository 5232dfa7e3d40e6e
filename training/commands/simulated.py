"""`physedit eval simulated`."""

import json
from dataclasses import KW_ONLY, dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from physedit.errors import PhysEditError
from physedit.files import replacing
from physedit.limits import require_state_count
from physedit.options import Options, Preset

_LARGEST_SIDE = 512


@dataclass
class Simulated:
    """Edit simulated scenes with a model, and score the results against what really happens."""

    _: KW_ONLY
    model: str
    """demo, a Hub id or a path."""
    adapter: Path | None = None
    """A cDiT adapter for the model."""
    states: int | None = None
    """How many states each rollout has. The default is what the weights were trained for."""
    preset: Preset | None = None
    """exact or draft. The default is the weights' own."""
    count: int | None = None
    """How many scenes: 64 by default, or all of those in --data."""
    seed: int = 1000
    """The seed of the scenes and of the rollouts. Choose one that the model was not trained on."""
    data: Path | None = None
    """A folder from `physedit data simulate`, to score in place of new scenes."""
    out: Path | None = None
    """A folder for sheet.png, which shows source, result and truth for the first scenes of each category."""
    json: bool = False
    """Print the scores as JSON."""

    def run(self) -> None:
        if self.states is not None:
            require_state_count(self.states)
        if self.count is not None and self.count < 1:
            raise PhysEditError(f"The count must be at least 1, not {self.count}.")
        stored = self._stored_scenes(self.data) if self.data else None

        from physedit.backbones import load_editor
        from physedit.rollout import rollout

        from ..evaluation.simulated import draw, evaluate, summarise

        editor = load_editor(self.model, self.adapter)
        side, _ = editor.working_size((1, 1), editor.defaults.megapixels)
        roll = partial(rollout, editor, states=self.states, seed=self.seed, options=Options(preset=self.preset))
        with TemporaryDirectory() as scratch:
            scores = evaluate(lambda *task: roll(*task).result, stored or self._new_scenes(Path(scratch), side))
            summary = summarise(scores)
            print(json.dumps(summary, indent=2) if self.json else _table(summary))
            if self.out:
                with replacing(self.out / "sheet.png") as draft:
                    draw(scores).save(draft)

    def _stored_scenes(self, data: Path) -> list[Path]:
        folders = sorted(truth.parent for truth in data.glob("[!.]*/truth"))
        if not folders:
            raise PhysEditError(f"{data}: holds no simulated scenes. Make some with `physedit data simulate`.")
        return folders[: self.count]

    def _new_scenes(self, folder: Path, side: int) -> list[Path]:
        from ..simulator.dataset import Recipe, simulate

        return simulate(folder, self.count or 64, Recipe(self.seed, min(side, _LARGEST_SIDE), states=(1,)))


def _table(summary: dict[str, Any]) -> str:
    lines = [f"{'':<18}{'Scenes':>7}{'Acc %':>8}{'Con dB':>8}"]
    for name, totals in {**summary["categories"], "overall": summary}.items():
        con = "-" if totals["con"] is None else f"{totals['con']:.1f}"
        lines.append(f"{name:<18}{totals['scenes']:>7}{totals['acc']:>8.1f}{con:>8}")
    return "\n".join(lines)
