import json
import signal
import subprocess
import sys

import pytest
import torch
from safetensors.torch import save_file
from support.editors import picture

from physedit.checkpoint import Card, read_card, read_tensors, save_weights
from physedit.checks import Check, Verdict
from physedit.errors import PhysEditError
from physedit.files import replacing
from physedit.options import Sampling
from physedit.trajectory import State, Trajectory, load_trajectory, save_trajectory

CARD = Card(family="flux2-klein", kind="lora", history="blind", stride=10, sampling=Sampling(20, cfg=5, states=4))
CHECK = Check("Есть ли тень?", expected=False)


def trajectory(seed=0, **parts):
    result = State(picture(seed=seed + 1), 1.0, "It falls.", (Verdict(CHECK, "pass", 0.25),))
    return Trajectory("本を取り除く", (State(picture(seed=seed), 0.0), result), (CHECK,), {"seed": seed}, **parts)


def content(each):
    states = [(state.picture.tolist(), state.time, state.stage, state.verdicts) for state in each.states]
    change = None if each.change is None else each.change.tolist()
    return each.instruction, states, each.checks, each.settings, change, list(map(content, each.rivals))


def test_a_trajectory_comes_back_whole(tmp_path):
    saved = trajectory(change=picture()[0], rivals=(trajectory(2), trajectory(4)))
    save_trajectory(saved, tmp_path / "a b")
    assert content(load_trajectory(tmp_path / "a b")) == content(saved)


def test_a_record_typed_on_windows_needs_only_an_instruction_and_times(tmp_path):
    save_trajectory(trajectory(), tmp_path)
    record = json.dumps({"instruction": "Dim it.", "states": [{"time": 0}, {"time": 1}]}, indent=2)
    (tmp_path / "trajectory.json").write_text(record, encoding="utf-8-sig", newline="\r\n")
    assert load_trajectory(tmp_path).instruction == "Dim it."


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"version": 2}, "needs a newer PhysEdit"),
        ({"instruction": " "}, "instruction"),
        ({"states": [{"time": 1}, {"time": 0}]}, "times must increase"),
        ({"states": [{"time": 0}, {"time": 0.5}, {"time": 1}]}, "state_2.png"),
    ],
)
def test_a_bad_record_names_its_cause(tmp_path, change, cause):
    save_trajectory(trajectory(), tmp_path)
    record = tmp_path / "trajectory.json"
    record.write_text(json.dumps(json.loads(record.read_bytes()) | change))
    with pytest.raises(PhysEditError, match=cause):
        load_trajectory(tmp_path)


def test_saving_never_replaces_a_folder_of_something_else(tmp_path):
    (tmp_path / "holiday.jpg").write_text("precious")
    with pytest.raises(PhysEditError, match="not a trajectory"):
        save_trajectory(trajectory(), tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["holiday.jpg"]


def test_weights_come_back_with_their_card(tmp_path):
    save_weights({"block.lora_A.weight": torch.eye(2)}, CARD, tmp_path / "a.safetensors")
    assert read_card(tmp_path / "a.safetensors") == CARD
    assert read_tensors(tmp_path / "a.safetensors")["block.lora_A.weight"].equal(torch.eye(2))


def test_weights_that_are_missing_cut_short_foreign_or_newer_are_refused(tmp_path):
    save_weights({"weight": torch.eye(64)}, CARD, tmp_path / "whole")
    (tmp_path / "cut").write_bytes((tmp_path / "whole").read_bytes()[:-9])
    save_file({"weight": torch.eye(2)}, tmp_path / "foreign")
    save_weights({}, CARD.model_copy(update={"version": 2}), tmp_path / "newer")
    causes = {"missing": "no such", "cut": "not a whole", "foreign": "not a PhysEdit", "newer": "newer PhysEdit"}
    for name, cause in causes.items():
        with pytest.raises(PhysEditError, match=f"{name}: .*{cause}"):
            read_card(tmp_path / name)


def test_a_failed_write_leaves_the_old_file_and_no_draft(tmp_path):
    def write_half(path):
        with replacing(path) as draft:
            draft.write_text("ne")
            raise KeyboardInterrupt

    (tmp_path / "file").write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write_half(tmp_path / "file")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"file": "old"}


KILLED_WRITE = """
import os, sys, itertools
from pathlib import Path
from physedit.files import replacing

calls = itertools.count()
def die_before_nth_call(event, _):
    if event.startswith(("open", "os.", "shutil.", "ctypes.")) and next(calls) == int(sys.argv[2]):
        os.kill(os.getpid(), 9)
sys.addaudithook(die_before_nth_call)

with replacing(Path(sys.argv[1])) as draft:
    draft.mkdir()
    for name in "ab":
        (draft / name).write_text("new")
"""


def test_a_kill_at_any_moment_leaves_the_old_folder_or_the_new(tmp_path):
    seen = []
    for moment in range(100):
        folder = tmp_path / str(moment) / "result"
        folder.mkdir(parents=True)
        for name in "ab":
            (folder / name).write_text("old")
        status = subprocess.run([sys.executable, "-c", KILLED_WRITE, folder, str(moment)]).returncode
        shown = sorted(folder.parent.glob("result*"))
        seen.append(", ".join(" ".join(path.read_text() for path in each.iterdir()) for each in shown))
        if status != -signal.SIGKILL:
            break
    assert (status, set(seen)) == (0, {"old old", "new new, old old", "new new"})
    assert list(folder.parent.iterdir()) == [folder]
