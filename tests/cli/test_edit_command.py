import json

import numpy as np
import pytest
import torch
from PIL import Image
from support.editors import CopyingEditor, picture
from support.judges import ScriptedJudge
from support.pipelines import qwen_image_21
from support.profiles import SRGB

from physedit.photo import Photo, read_photo, write_photo
from physedit.trajectory import load_trajectory, read_record


def add_square(latest):
    latest = latest.clone()
    latest[..., 16:32, 16:32] = torch.tensor([1.0, 0, 1])[:, None, None]
    return latest


@pytest.fixture
def editor(monkeypatch):
    editor = CopyingEditor(add_square)
    monkeypatch.setattr("physedit.backbones.load_editor", lambda *_: editor)
    return editor


@pytest.fixture
def photo(tmp_path):
    write_photo(Photo(picture(101, 135)), tmp_path / "my 猫.jpg")
    return tmp_path / "my 猫.jpg"


@pytest.fixture(scope="module")
def pipeline_folder(tmp_path_factory):
    qwen_image_21().save_pretrained(folder := tmp_path_factory.mktemp("qwen"))
    return folder


def test_the_result_keeps_the_photos_size_alpha_profile_and_depth(editor, tmp_path, physedit):
    alpha = torch.linspace(0.5, 1, 135).expand(101, -1)
    write_photo(Photo(picture(101, 135) * 0.999, alpha, SRGB, 16), tmp_path / "cup.tif")

    status, output, _ = physedit("edit", tmp_path / "cup.tif", "Add it", "--model", "m", "--out", tmp_path / "out")

    original, result = read_photo(tmp_path / "cup.tif"), read_photo(tmp_path / "out/cup.png")
    assert status == 0
    assert str(tmp_path / "out/cup.png") in output
    assert (result.profile, result.depth) == (SRGB, 16)
    assert torch.equal(result.alpha, original.alpha)
    assert torch.equal(result.picture[..., 120:], original.picture[..., 120:])
    assert result.picture[:, 45, 42].tolist() == pytest.approx([1, 0, 1], abs=0.05)
    assert sorted(file.name for file in (tmp_path / "out").iterdir()) == ["cup", "cup.png"]
    page = (tmp_path / "out/cup/index.html").read_text()
    assert '"state_1.png"' in page
    assert '"../cup.png"' in page


def test_flags_reach_the_rollout(editor, photo, tmp_path, physedit):
    flags = "--stage", "Lift it", "--stage", "Drop it", "--steps", 3, "--cfg", 2, "--seed", 7, "--preset", "draft"
    physedit("edit", photo, "yes: 1", "--model", "m", "--out", tmp_path, "--megapixels", 0.002, *flags)

    record = read_record(tmp_path / photo.stem)
    assert (record.instruction, [state.stage for state in record.states]) == ("yes: 1", ["", "Lift it", "Drop it"])
    expected = {"steps": 3, "cfg": 2, "seed": 7, "preset": "draft", "megapixels": 0.002, "states": 2}
    assert record.settings.items() >= expected.items()


def test_a_list_of_stages_saved_on_windows_gives_one_state_a_line(editor, photo, tmp_path, physedit):
    stages = "\ufeff1. Lift it\r\n\r\n2. 落とす\r\n"
    physedit("edit", photo, "Add it", "--model=m", "--out", tmp_path, "--stage", stages)
    assert [state.stage for state in read_record(tmp_path / photo.stem).states] == ["", "Lift it", "落とす"]


def test_the_teacher_corrects_at_the_strength_asked_for(editor, photo, tmp_path, physedit):
    for strength, passes in ((0, 2), (0.4, 3)):
        editor.calls.clear()
        physedit("edit", photo, "Add it", "--model=m", "--out", tmp_path, "--teacher=t", "--teacher_strength", strength)
        assert editor.calls.count("predict") == passes


def test_a_verifier_spends_the_budget_and_a_failed_check_exits_0(editor, photo, tmp_path, physedit, monkeypatch):
    monkeypatch.setattr("physedit.cli.edit.load_judge", lambda name: ScriptedJudge(True, ["1. Lift it\n2. Drop it"]))
    flags = "--verifier", "v", "--check", "Is there a square?", "--check", "Is there a cup? no", "--budget", 2

    status, output, _ = physedit("edit", photo, "Add it", "--model=m", "--out", tmp_path, "--states", "auto", *flags)

    assert status == 0
    assert output.startswith("Not passed, score 0.50.")
    assert len(load_trajectory(tmp_path / photo.stem).rivals) == 1


@pytest.mark.parametrize(
    ("instruction", "flags", "cause"),
    [
        (" ", [], "instruction is empty"),
        ("Add it", ["--states", 0], "from 1 to 8, not 0"),
        ("Add it", ["--states", 9], "from 1 to 8, not 9"),
        ("Add it", ["--states", "many"], "many"),
        ("Add it", ["--states", "auto"], "needs --verifier"),
        ("Add it", ["--check", "Is it red?"], "needs --verifier"),
        ("Add it", ["--states", 3, "--stage", "Lift it"], "1 stages"),
        ("Add it", ["--steps", 0], "Steps must be"),
        ("Add it", ["--megapixels", "nan"], "egapixels"),
        ("Add it", ["--budget", 0], "--budget"),
        ("Add it", ["--teacher_strength", 0.3], "needs --teacher"),
        ("Add it", ["--verifier", "no such judge"], "not a folder"),
    ],
)
def test_bad_arguments_give_one_line_before_weights_load(
    photo, tmp_path, physedit, monkeypatch, instruction, flags, cause
):
    monkeypatch.setattr("physedit.backbones.load_editor", lambda *_: pytest.fail("loaded"))
    status, _, errors = physedit("edit", photo, instruction, "--model", "m", "--out", tmp_path / "out", *flags)
    assert (status, errors.count("\n")) == (1, 1)
    assert cause in errors
    assert not (tmp_path / "out").exists()


def test_the_demo_is_never_chosen_silently(photo, tmp_path, physedit):
    status, _, errors = physedit("edit", photo, "Add it", "--out", tmp_path / "out")
    assert status == 1
    assert "model" in errors


@pytest.mark.parametrize("content", [None, b"", b"not what its name says"], ids=["missing", "empty", "corrupt"])
@pytest.mark.parametrize("role", ["image", "model", "adapter"])
def test_a_bad_file_is_named_in_one_line_and_nothing_is_written(photo, tmp_path, physedit, role, content):
    bad = tmp_path / ("bad.png" if role == "image" else "bad.safetensors")
    if content is not None:
        bad.write_bytes(content)
    image, model = (bad if role == "image" else photo), (bad if role == "model" else tmp_path)
    adapter = ["--adapter", bad] if role == "adapter" else []

    status, _, errors = physedit("edit", image, "Add it", "--model", model, *adapter, "--out", tmp_path / "out")

    assert (status, errors.count("\n")) == (1, 1)
    assert str(bad) in errors
    assert not (tmp_path / "out").exists()


def test_an_output_folder_that_is_a_file_is_refused_before_any_work(editor, photo, physedit):
    status, _, errors = physedit("edit", photo, "Add it", "--model", "m", "--out", photo / "results")
    assert (status, editor.calls) == (1, [])
    assert "not a folder" in errors


def test_a_failure_while_saving_leaves_nothing(editor, photo, tmp_path, physedit, monkeypatch):
    def full_disk(*_):
        raise OSError(28, "No space left on device", "index.html")

    monkeypatch.setattr("physedit.batch.slots.write_page", full_disk)
    assert physedit("edit", photo, "Add it", "--model", "m", "--out", tmp_path / "out")[0] == 1
    assert list((tmp_path / "out").iterdir()) == []


def roll_four_states(photo, pipeline_folder, out, physedit):
    flags = "--states", 4, "--steps", 2, "--megapixels", 0.01
    status, _, errors = physedit("edit", photo, "Remove it", "--model", pipeline_folder, "--out", out, *flags)
    assert status == 0, errors
    states = load_trajectory(out / photo.stem).states
    assert len({state.picture.numpy().tobytes() for state in states}) == 5
    assert json.loads((out / photo.stem / "trajectory.json").read_text())["settings"]["history"] == "prefix"
    assert np.array(Image.open(out / f"{photo.stem}.png")).shape == np.array(Image.open(photo)).shape


def test_a_pipeline_folder_rolls_a_picture_through_four_states(photo, pipeline_folder, tmp_path, physedit):
    roll_four_states(photo, pipeline_folder, tmp_path / "out", physedit)


def test_a_pipeline_folder_rolls_a_real_photo_through_four_states(shared, pipeline_folder, tmp_path, physedit):
    roll_four_states(shared / "real-edits/vase/original.jpg", pipeline_folder, tmp_path, physedit)
