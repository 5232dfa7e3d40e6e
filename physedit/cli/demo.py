"""`physedit demo`."""

from dataclasses import KW_ONLY, dataclass
from pathlib import Path


@dataclass
class Demo:
    """Edit a few bundled scenes with the demo model, on any CPU and offline."""

    _: KW_ONLY
    out: Path = Path("out/demo")
    """The folder for the contact sheet, the viewer's page and the trajectories."""

    def run(self) -> None:
        from tqdm import tqdm

        from ..backbones import load_editor
        from ..backbones.demo import bundled_scenes
        from ..files import replacing
        from ..photo import read_photo
        from ..rollout import rollout
        from ..sheet import contact_sheet
        from ..trajectory import save_trajectory

        editor, rows = load_editor("demo"), []
        for path, instruction in tqdm(bundled_scenes().items(), "Editing", unit="scene", disable=None):
            trajectory = rollout(editor, read_photo(path).picture, instruction)
            save_trajectory(trajectory, self.out / path.stem)
            rows.append((instruction, [state.picture for state in trajectory.states]))
        with replacing(self.out / "sheet.png") as draft:
            contact_sheet(rows, columns=2).save(draft)
        print(f"Contact sheet: {(self.out / 'sheet.png').resolve()}")
