from dataclasses import replace

import pytest
import torch
from support.editors import CopyingEditor
from support.judges import ScriptedJudge

from physedit.checks import Check
from physedit.edit import adaptive_lengths, edit
from physedit.errors import PhysEditError
from physedit.pictures import size_of
from physedit.trajectory import load_trajectory, save_trajectory

BALL = Check("Is there a ball?")
STEPS = "1. Add its shadow.\n2. Add its reflection.\n3. Dent the cloth."


class Painter(CopyingEditor):
    """Paints a red square, whose green level is the next of `greens` for each rollout."""

    def __init__(self, *greens):
        super().__init__(self.paint, megapixels=64 * 96 / 1024**2)
        self.greens, self.rollouts = greens, 0

    def encode(self, pictures):
        self.rollouts += 1
        return pictures

    def paint(self, latest):
        painted = latest.clone()
        painted[..., 40:56, 64:80] = torch.tensor([1, self.greens[self.rollouts - 1], 0])[:, None, None]
        return painted


def likes_yellow(pictures, question):
    """p(yes) is the square's green level."""
    height, width = size_of(pictures[0])
    red, green, _ = pictures[0][:, height * 3 // 4, width * 3 // 4].tolist()
    return green if red > 0.9 else 0.0


def lengths(edited):
    runs = sorted([edited.trajectory, *edited.trajectory.rivals], key=lambda run: run.settings["candidate"])
    return [len(run.states) - 1 for run in runs]


def test_without_a_judge_there_is_one_rollout_at_full_size_and_no_claim(scene):
    edited = edit(Painter(0.1), scene, "Add a ball")
    assert (edited.passed, lengths(edited)) == (None, [1])
    assert size_of(edited.picture) == size_of(edited.change) == (128, 192)
    assert size_of(edited.trajectory.change) == (64, 96)
    assert edited.picture[0, 96, 144] > 0.9
    assert edited.change[80:112, 128:160].min() == 1
    assert torch.equal(edited.picture[:, :40], scene[:, :40])


def test_an_easy_edit_costs_one_rollout_of_one_state_and_no_stage_plan(scene):
    editor, judge = Painter(0.9), ScriptedJudge(likes_yellow)
    edited = edit(editor, scene, "Add a ball", judge=judge, checks=[BALL])
    assert (edited.passed, editor.rollouts, lengths(edited), judge.written) == (True, 1, [1], [])


def test_a_hard_edit_escalates_with_planned_stages_until_it_passes(scene):
    judge = ScriptedJudge(likes_yellow, ["Is there a ball? yes", STEPS])
    edited = edit(Painter(0.1, 0.3, 0.9), scene, "Add a ball", judge=judge, budget=8)
    assert (edited.passed, lengths(edited), len(judge.written)) == (True, [1, 2, 4], 2)
    assert edited.trajectory.checks == (BALL,)
    assert [state.stage for state in edited.trajectory.states[1:3]] == ["Add a ball", "Add its shadow."]
    assert [state.verdicts[0].outcome for state in edited.trajectory.states] == ["fail"] + ["pass"] * 4


def test_the_budget_holds_and_the_best_candidate_comes_back(scene, tmp_path):
    editor = Painter(0.1, 0.4, 0.0, 0.3, 0.2, 0.9)
    edited = edit(editor, scene, "Add a ball", judge=ScriptedJudge(likes_yellow, [STEPS]), checks=[BALL], budget=5)
    assert (edited.passed, editor.rollouts, lengths(edited)) == (False, 5, [1, 2, 4, 4, 4])
    assert edited.picture[1, 96, 144] == pytest.approx(0.4, abs=0.02)
    save_trajectory(edited.trajectory, tmp_path / "saved")
    saved = load_trajectory(tmp_path / "saved")
    assert [run.settings["candidate"] for run in (saved, *saved.rivals)] == [1, 3, 4, 0, 2]
    assert (saved.settings["passed"], saved.settings["score"]) == (False, 0)
    # Each candidate changed a slightly different share, so this tells the winner's report from a rival's.
    shares = [run.settings["restore"]["changed"] for run in (saved, *saved.rivals)]
    assert shares[0] == float(edited.change.mean()) not in shares[1:]


def test_a_number_of_states_gives_best_of_g_with_fresh_noise(scene):
    editor, judge = Painter(0.1, 0.1, 0.1), ScriptedJudge(likes_yellow, [STEPS])
    assert lengths(edit(editor, scene, "Add a ball", states=2, budget=3, judge=judge, checks=[BALL])) == [2, 2, 2]
    assert len({float(noise.sum()) for noise in editor.noises}) == 6


def test_given_stages_set_the_longest_rollout_and_are_merged_for_shorter_ones(scene):
    judge = ScriptedJudge(likes_yellow)
    edited = edit(Painter(0.4, 0, 0, 0), scene, "Add a ball", judge=judge, checks=[BALL], stages=["A", "B", "C"])
    assert (lengths(edited), edited.trajectory.states[1].stage, judge.written) == ([1, 2, 3, 3], "A. B. C.", [])


def test_a_closed_vocabulary_gets_no_stages_and_its_trained_length(scene):
    editor, judge = Painter(0, 0), ScriptedJudge(likes_yellow)
    editor.takes_stages, editor.defaults = False, replace(editor.defaults, states=6)
    assert lengths(edit(editor, scene, "Add a ball", judge=judge, checks=[BALL], budget=2)) == [1, 6]
    assert not judge.written


def test_unusable_stages_are_reported_and_the_job_goes_on(scene, caplog):
    judge = ScriptedJudge(lambda pictures, question: likes_yellow(pictures, question) if "ball" in question else "Hmm")
    edited = edit(Painter(0, 0.9), scene, "Add a ball", judge=judge, checks=[BALL])
    assert edited.passed
    assert "Going on with the instruction alone" in caplog.text


@pytest.mark.parametrize(("change", "flaw"), [(torch.clone, "unchanged"), (torch.zeros_like, "blank")])
def test_the_untouched_source_and_a_black_frame_never_pass(scene, change, flaw):
    protect = torch.zeros(8, 8)
    protect[:2] = 1
    job = {"judge": ScriptedJudge(True), "checks": [BALL], "protect": protect, "states": 1, "budget": 2}
    edited = edit(CopyingEditor(change, 128 * 192 / 1024**2), scene, "Add a ball", **job)
    assert (edited.passed, edited.assessment.flaw, lengths(edited)) == (False, flaw, [1, 1])


def test_an_edit_that_the_protect_mask_undoes_does_not_pass(scene):
    job = {"judge": ScriptedJudge(True), "checks": [BALL], "budget": 1}
    assert edit(Painter(0.9), scene, "Add a ball", protect=torch.ones(8, 8), **job).passed is False


@pytest.mark.parametrize(
    ("job", "cause"),
    [
        ({"states": "auto"}, "needs a verifier"),
        ({"checks": [BALL]}, "need a verifier"),
        ({"budget": 0}, "budget"),
        ({"judge": ScriptedJudge(), "states": 9}, "from 1 to 8"),
        ({"judge": ScriptedJudge()}, "no usable checks"),
        ({"judge": ScriptedJudge(), "checks": [BALL], "states": 3, "stages": ["A"]}, "1 stage prompts for 3"),
    ],
)
def test_a_job_that_cannot_work_is_refused_before_sampling(scene, job, cause):
    editor = Painter()
    with pytest.raises(PhysEditError, match=cause):
        edit(editor, scene, "Add a ball", **job)
    assert not editor.rollouts


def test_adaptive_lengths():
    assert [adaptive_lengths(4, budget) for budget in (1, 2, 3, 4)] == [[1], [1, 4], [1, 2, 4], [1, 2, 4, 4]]
