import json

import pytest
import torch
from PIL import ExifTags, Image

from physedit.errors import PhysEditError
from physedit.training.data.survey import require_samples, survey
from physedit.trajectory import State, Trajectory, save_trajectory


def save_sample(folder, states=2, size=(8, 12), rivals=()):
    frames = tuple(State(torch.full((3, *size), i / states), i / states) for i in range(states + 1))
    trajectory = Trajectory("remove the cup", frames, rivals=rivals)
    save_trajectory(trajectory, folder)
    return trajectory


def test_finds_nested_samples_of_mixed_length_and_size_in_order(tmp_path):
    rival = save_sample(tmp_path / "shard-1" / "b", states=4)
    save_sample(tmp_path / "shard-0" / "a", states=1, size=(6, 4), rivals=(rival,))
    save_sample(tmp_path / "shard-0" / "a" / "truth")
    save_sample(tmp_path / ".draft-0123")
    Image.new("RGB", (4, 4)).save(tmp_path / "sheet.png")

    samples = require_samples(tmp_path)

    assert [(s.folder.name, len(s.record.states), s.size) for s in samples] == [("a", 2, (6, 4)), ("b", 5, (8, 12))]


def test_linked_shards_count_once(tmp_path):
    save_sample(tmp_path / "elsewhere" / "a")
    (root := tmp_path / "data").mkdir()
    (root / "shard").symlink_to(tmp_path / "elsewhere")
    (root / "loop").symlink_to(root)
    assert [sample.folder for sample in require_samples(root)] == [root / "shard" / "a"]


def test_size_is_that_of_the_upright_picture(tmp_path):
    save_sample(tmp_path / "a")
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.new("RGB", (8, 12)).save(tmp_path / "a" / "state_0.png", exif=exif)
    assert require_samples(tmp_path)[0].size == (8, 12)


def test_every_bad_sample_is_listed(tmp_path, capsys):
    for name in ("good", "no-frame", "no-record", "no-instruction", "misnamed", "unequal", "corrupt", "extra"):
        save_sample(tmp_path / name)
    (tmp_path / "no-frame/state_1.png").unlink()
    (tmp_path / "no-record/trajectory.json").rename(tmp_path / "no-record/trajectory.json.txt")
    record = tmp_path / "no-instruction/trajectory.json"
    record.write_text(json.dumps(json.loads(record.read_text()) | {"instruction": " "}))
    (tmp_path / "misnamed/state_2.png").rename(tmp_path / "misnamed/State 2.PNG")
    Image.new("RGB", (5, 5)).save(tmp_path / "unequal/state_2.png")
    (tmp_path / "corrupt/state_0.png").write_bytes(b"not a picture")
    Image.new("RGB", (12, 8)).save(tmp_path / "extra/state_3.png")

    assert [sample.folder.name for sample in survey(tmp_path).samples] == ["good"]
    with pytest.raises(PhysEditError, match="has 8 problem"):
        require_samples(tmp_path)
    listed = capsys.readouterr().err
    assert listed.count("\n") == 8
    for problem in (
        "no-frame/state_1.png: No such file",
        "no-record/trajectory.json: No such file",
        "no-instruction/trajectory.json: the instruction is empty",
        "misnamed/State 2.PNG: misnamed",
        "unequal/state_2.png: 5x5, but the first frame is 12x8",
        "corrupt/state_0.png: not a readable picture",
        "extra/state_3.png: misnamed or left over",
    ):
        assert problem in listed


def test_an_empty_or_missing_dataset_is_refused(tmp_path):
    with pytest.raises(PhysEditError, match="holds no trajectories"):
        require_samples(tmp_path)
    with pytest.raises(PhysEditError, match="no such folder"):
        require_samples(tmp_path / "absent")
