import shutil

import pytest
import torch

from physedit.training.simulator import dataset
from physedit.training.simulator.dataset import Recipe, simulate
from physedit.training.simulator.jitter import jitter
from physedit.training.simulator.scenes import CATEGORIES
from physedit.trajectory import load_trajectory, read_record


def content(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_one_scene_serves_one_two_four_and_six_states(physedit, tmp_path):
    assert physedit("data", "simulate", "--out", tmp_path, "--count", 1, "--seed", 4)[0] == 0
    (folder,) = tmp_path.iterdir()
    trajectory = load_trajectory(folder)
    assert [state.time for state in trajectory.states] == [0, 1 / 6, 1 / 4, 1 / 3, 1 / 2, 2 / 3, 3 / 4, 5 / 6, 1]
    assert trajectory.source.shape == (3, 64, 64)
    assert len({state.picture.sum().item() for state in trajectory.states}) == 9


@pytest.mark.parametrize(("states", "times"), [("2", [0, 0.5, 1]), ("[1, 2, 4]", [0, 0.25, 0.5, 0.75, 1])])
def test_states_chooses_the_frames(physedit, tmp_path, states, times):
    assert physedit("data", "simulate", "--out", tmp_path, "--count", 1, "--size", 48, "--states", states)[0] == 0
    assert [state.time for state in read_record(next(tmp_path.iterdir())).states] == times


def test_every_scene_names_its_category_and_has_checks(scenes):
    records = [read_record(folder) for folder in scenes]
    assert [record.settings["category"] for record in records] == list(CATEGORIES) * 3
    assert all(record.checks and all(check.question.endswith("?") for check in record.checks) for record in records)


def test_a_scene_depends_on_neither_count_nor_workers(scenes, tmp_path):
    again = simulate(tmp_path, 25, Recipe(seed=3, states=(1,)), workers=2)
    assert [content(folder) for folder in again[:24]] == [content(folder) for folder in scenes]


def test_resuming_renders_only_what_is_missing(scenes, tmp_path):
    kept = shutil.copytree(scenes[1], tmp_path / scenes[1].name)
    (kept / "note.txt").write_text("mine")
    first, second = simulate(tmp_path, 2, Recipe(seed=3, states=(1,)))
    assert content(first) == content(scenes[0])
    assert (second / "note.txt").exists()


def test_resuming_with_other_settings_is_refused(physedit, scenes):
    status, _, error = physedit("data", "simulate", "--out", scenes[0].parent, "--seed", 3, "--size", 64)
    assert status == 1
    assert "another size" in error


def test_an_interrupted_scene_leaves_nothing(tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(dataset, "mistake_path", interrupt)
    with pytest.raises(KeyboardInterrupt):
        simulate(tmp_path, 1, Recipe(states=(1,)))
    assert not list(tmp_path.iterdir())


def test_jitter_spares_the_source_and_the_truth(scenes, tmp_path):
    (folder,) = simulate(tmp_path, 1, Recipe(seed=3, states=(1,), jitter=True))
    clean, shaken = content(scenes[0]), content(folder)
    assert {path.name for path in clean if clean[path] != shaken[path]} == {"state_1.png", "trajectory.json"}


def test_jitter_is_slight_and_seeded(scenes):
    picture = load_trajectory(scenes[0]).source
    assert torch.equal(jitter(picture, 1), jitter(picture, 1))
    assert not torch.equal(jitter(picture, 1), jitter(picture, 2))
    assert all(0.001 < (jitter(picture, seed) - picture).abs().mean() < 0.04 for seed in range(10))


@pytest.mark.parametrize(
    ("option", "value", "cause"),
    [
        ("--count", 0, "count"),
        ("--count", 10**9, "count"),
        ("--size", 8, "size"),
        ("--workers", 0, "workers"),
        ("--states", 9, "from 1 to 8"),
        ("--states", "[]", "needs 0 states"),
        ("--states", "[5,6]", "needs 10 states"),
    ],
)
def test_bad_options_get_one_line_and_no_output(physedit, tmp_path, option, value, cause):
    status, _, error = physedit("data", "simulate", "--out", tmp_path / "data", option, value)
    assert (status, error.count("\n")) == (1, 1)
    assert cause in error
    assert not (tmp_path / "data").exists()
