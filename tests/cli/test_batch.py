import csv
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from support.editors import CopyingEditor, picture
from support.judges import ScriptedJudge

from physedit.edit import Edited
from physedit.errors import PhysEditError
from physedit.photo import Photo, read_photo, write_photo
from physedit.trajectory import State, Trajectory, read_record
from physedit.verify import Verifier


class Studio:
    """Runs the command on a folder, with the negative of each photo standing in for the whole editing job."""

    def __init__(self, root, physedit):
        self.photos, self.out, self.physedit = root / "photos", root / "out", physedit
        self.loads, self.edits, self.stop_at = 0, 0, None

    def add(self, name, seed=0, size=(12, 16), source=None):
        write_photo(Photo(picture(*size, seed) if source is None else source), self.photos / name)

    def run(self, *flags, instruction="Invert it", image=None):
        self.loads = self.edits = 0
        return self.physedit("edit", image or self.photos, instruction, "--model", "m", "--out", self.out, *flags)

    def load(self, *_):
        self.loads += 1
        return CopyingEditor()

    def edit(self, editor, source, instruction, *, judge, checks, **_):
        if self.edits == self.stop_at:
            raise KeyboardInterrupt
        if source.shape[1] == 1:
            raise PhysEditError("The model cannot edit a line.")
        self.edits += 1
        trajectory = Trajectory(instruction, (State(source, 0), State(1 - source, 1)))
        edited = Edited(trajectory.result, torch.ones(source.shape[1:]), trajectory)
        if judge is None:
            return edited
        verifier = Verifier(judge, checks)
        assessment = verifier.assess(edited.picture)
        return replace(edited, trajectory=verifier.record(trajectory, assessment), assessment=assessment)

    def rows(self, name="results.csv"):
        with (self.out / name).open(encoding="utf-8-sig", newline="") as file:
            return list(csv.DictReader(file))

    def results(self):
        """Each photo's result, having checked that it is that photo's."""
        names = {row["file"]: row["result"] for row in self.rows() if row["result"]}
        for photo, result in names.items():
            expected = 1 - read_photo(self.photos / photo).picture
            torch.testing.assert_close(read_photo(self.out / result).picture, expected)
        return names


@pytest.fixture
def studio(tmp_path, physedit, monkeypatch):
    studio = Studio(tmp_path, physedit)
    monkeypatch.setattr("physedit.backbones.load_editor", studio.load)
    monkeypatch.setattr("physedit.edit.edit", studio.edit)
    return studio


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def test_fifty_files_one_corrupt_stopped_at_the_thirtieth(studio):
    for number in range(50):
        studio.add(f"{number:02} 写真.{('JPG', 'png', 'webp')[number % 3]}", number, (10 + number, 40 - number // 2))
    (studio.photos / "07 写真.png").write_bytes(b"\x89PNG cut short")
    (studio.photos / "notes.txt").write_text("not a photo")
    originals = contents(studio.photos)

    studio.stop_at = 29
    assert studio.run()[0] == 130
    assert len(list(studio.out.glob("*.png"))) == len(list(studio.out.glob("*/index.html"))) == 29

    studio.stop_at = None
    status, output, errors = studio.run()
    assert (status, studio.loads, studio.edits) == (1, 1, 20)
    assert output.startswith("49 edited, 1 error (29 from an earlier run).")
    assert "07 写真.png: " in errors
    assert studio.rows()[0]["file"] == "07 写真.png"
    assert all(Path(photo).stem == Path(result).stem for photo, result in studio.results().items())
    assert contents(studio.photos) == originals

    studio.run()
    assert (studio.loads, studio.edits) == (0, 0)


def test_photos_that_cannot_be_read_or_edited_are_reported_and_the_rest_carry_on(studio):
    studio.add("line.png", size=(1, 9))
    studio.add("z.png")
    (studio.photos / "phone.HEIC").write_bytes(b"ftypheic")
    status, _, errors = studio.run()
    assert (status, studio.results()) == (1, {"z.png": "z.png"})
    assert "line.png: The model cannot edit a line." in errors
    assert "phone.HEIC: " in errors


@pytest.mark.parametrize(
    "flags", [("--seed", 1), ("--states", 2), ("--steps", 9), ("--model", "other"), ("--stage", "Go")]
)
def test_a_result_made_with_other_settings_is_not_passed_off_as_done(studio, flags):
    studio.add("a.png")
    studio.run()
    studio.run(*flags)
    assert (studio.edits, studio.results()) == (1, {"a.png": "a.png"})


def test_a_new_instruction_photo_or_weights_file_is_redone(studio, tmp_path):
    studio.add("a.png")
    studio.add("b.png", 1)
    studio.run()
    studio.add("a.png", 2)
    studio.run()
    assert (studio.edits, studio.results()) == (1, {"a.png": "a.png", "b.png": "b.png"})

    studio.run(instruction="Invert it again")
    assert (studio.edits, read_record(studio.out / "b").instruction) == (2, "Invert it again")

    for weights in (b"first", b"trained further"):
        (tmp_path / "model.safetensors").write_bytes(weights)
        studio.run("--adapter", tmp_path / "model.safetensors")
        assert studio.edits == 2


def test_photos_with_one_stem_do_not_collide(studio):
    for seed, name in enumerate(["a.jpg", "a.png", "A.webp", "a-jpg.png", "v1.2.png"]):
        studio.add(name, seed)
    studio.run()
    first = studio.results()
    assert len({name.casefold() for name in first.values()}) == 5
    assert (first["a.png"], first["v1.2.png"]) == ("a-png.png", "v1.2.png")
    studio.run("--seed", 1)
    assert studio.results() == first


def test_results_may_go_beside_the_originals_and_are_not_edited_again(studio, tmp_path):
    studio.add("a.png")
    studio.add("b.jpg", 1)
    studio.out, originals = studio.photos, contents(studio.photos)
    studio.run()
    studio.run("--seed", 1)
    assert (studio.edits, studio.results()) == (2, {"a.png": "a-edited.png", "b.jpg": "b.png"})
    assert contents(studio.photos).items() >= originals.items()

    studio.out = studio.photos = studio.photos.rename(tmp_path / "moved")
    studio.run("--seed", 1)
    assert studio.edits == 0


def test_a_result_edited_again_into_the_same_folder_is_kept(studio):
    studio.add("a.png")
    studio.run()
    first = contents(studio.out)
    assert "a-edited.png" in studio.run(image=studio.out / "a.png")[1]
    assert contents(studio.out).items() >= first.items()


def test_nothing_of_the_users_is_overwritten(studio, tmp_path):
    for seed, name in enumerate(["retouched.png", "annotated.png", "namesake.png"]):
        studio.add(name, seed)
    studio.run()
    write_photo(Photo(picture(seed=9)), studio.out / "retouched.png")
    (studio.out / "annotated" / "notes.txt").write_text("mine")
    (studio.out / "results.csv").write_text("my own table")
    (studio.out / "foreign.png").write_text("mine")
    (studio.out / "folder").mkdir()
    studio.photos = Path(
        shutil.copytree(studio.photos, tmp_path / "other", ignore=lambda *_: ["retouched.png", "annotated.png"])
    )
    for seed, name in enumerate(["namesake.png", "foreign.png", "folder.png"], start=3):
        studio.add(name, seed)
    before = contents(studio.out)

    studio.run("--seed", 1)
    for name in ("retouched.png", "annotated.png"):
        studio.run("--seed", 1, image=tmp_path / "photos" / name)

    assert contents(studio.out).items() >= before.items()
    assert len(list(studio.out.glob("*-edited.png"))) == 5
    assert len(studio.rows("results-2.csv")) == 3


@pytest.mark.parametrize("earlier_result", [False, True])
def test_a_kill_between_the_folder_and_the_picture_is_mended(studio, earlier_result):
    studio.add("a.png")
    studio.run()
    old = (studio.out / "a.png").read_bytes()
    studio.add("a.png", 1)
    studio.run()
    (studio.out / "a.png").write_bytes(old) if earlier_result else (studio.out / "a.png").unlink()
    studio.run()
    assert (studio.edits, studio.results()) == (1, {"a.png": "a.png"})


def test_reports_put_failures_first_keep_text_inert_and_survive_a_resume(studio, monkeypatch):
    reply = "=SUM(1);@cmd <script>alert(1)</script>"
    judge = ScriptedJudge(lambda pictures, question: True if pictures[0].mean() > 0.5 else reply)
    monkeypatch.setattr("physedit.cli.edit.load_judge", lambda name: judge)
    studio.add("a-good.png", source=picture() / 2)
    studio.add("b-bad.png", source=1 - picture() / 2)
    (studio.photos / "=c.png").write_text("corrupt")
    flags = "--verifier", "v", "--check", "+Is it <b>bright</b>?"

    studio.run(*flags, instruction="=1+1 <script>alert(2)</script>")

    rows, page = studio.rows(), (studio.out / "results.html").read_text()
    assert [(row["file"], row["status"], row["verdict"]) for row in rows] == [
        ("'=c.png", "error", ""),
        ("b-bad.png", "not passed", "unknown"),
        ("a-good.png", "passed", "pass"),
    ]
    assert rows[1]["reply"].startswith("'=SUM(1);'@cmd")
    assert rows[1]["instruction"].startswith("'=1+1")
    assert page.index("=c.png") < page.index("b-bad.png") < page.index("a-good.png")
    assert "<script>alert" not in page
    studio.run(*flags, instruction="=1+1 <script>alert(2)</script>")
    assert (studio.edits, studio.rows()) == (0, rows)
