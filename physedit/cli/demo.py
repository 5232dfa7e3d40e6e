"""`physedit demo`."""

from dataclasses import KW_ONLY, dataclass
from pathlib import Path

from ..errors import PhysEditError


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
        from ..edit import edit
        from ..files import replacing
        from ..photo import read_photo
        from ..sheet import contact_sheet
        from ..trajectory import save_trajectory
        from ..viewer import Entry, is_page, write_page

        page, sheet = self.out / "index.html", self.out / "sheet.png"
        for file in (page, sheet):
            if file.exists() and not is_page(page):
                raise PhysEditError(f"{file}: already exists and is not the demo's. Choose another --out.")

        editor, entries, rows = load_editor("demo"), [], []
        for path, instruction in tqdm(bundled_scenes().items(), "Editing", unit="scene", disable=None):
            trajectory = edit(editor, read_photo(path).picture, instruction).trajectory
            save_trajectory(trajectory, self.out / path.stem)
            entries.append(Entry(instruction, self.out / path.stem))
            rows.append((instruction, [state.picture for state in trajectory.states]))
        write_page(page, entries, "PhysEdit demo: a tiny model that edits simulated scenes, not photos")
        with replacing(sheet) as draft:
            contact_sheet(rows, columns=2).save(draft)
        print(f"Contact sheet: {sheet.resolve()}\nOpen in a browser: {page.resolve()}")
