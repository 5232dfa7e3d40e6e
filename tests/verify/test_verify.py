import json

import pytest
import torch
from PIL import Image
from support.judges import ScriptedJudge, completion, mock_server

from physedit.checks import Check
from physedit.errors import PhysEditError
from physedit.judges.views import change_box, close_up
from physedit.pictures import from_pil, resize, size_of, to_pil
from physedit.verify import verify

BALL, BICYCLE = Check("Is there a ball?"), Check("Is there a bicycle?", expected=False)


def redness(picture):
    return float((picture[0] - picture[1] > 0.8).float().mean())


def sees_balls(pictures, question):
    return 0.9 if "ball" in question and redness(pictures[0]) else 0.2


def test_two_pictures_get_one_assessment_each_in_order(scene, with_ball):
    without, found = verify(ScriptedJudge(sees_balls), [scene, with_ball], [BALL, BICYCLE])
    assert [verdict.outcome for verdict in without.verdicts] == ["fail", "pass"]
    assert (without.passed, without.score, without.soft_score) == (False, 0.5, pytest.approx(0.5))
    assert (found.passed, found.score, found.soft_score) == (True, 1.0, pytest.approx(0.85))


@pytest.mark.parametrize("reply", ["", "The picture shows a", "<think>Yes, it seems"])
@pytest.mark.parametrize("check", [BALL, BICYCLE])
def test_unknown_keeps_the_reply_and_is_neither_a_pass_nor_a_zero(scene, reply, check):
    [assessment] = verify(ScriptedJudge(reply), [scene], [check])
    assert (assessment.verdicts[0].outcome, assessment.verdicts[0].reply) == ("unknown", reply)
    assert not assessment.passed
    assert assessment.score == assessment.soft_score == 0.5
    assert repr(reply) in assessment.report()


def test_not_true_means_no(scene):
    [assessment] = verify(ScriptedJudge("not true"), [scene], [BALL, BICYCLE])
    assert [verdict.outcome for verdict in assessment.verdicts] == ["fail", "pass"]


def test_the_untouched_source_never_passes_even_resized_or_compressed(scene, tmp_path):
    to_pil(scene).save(tmp_path / "copy.jpg", quality=90)
    copies = [scene, resize(scene, (256, 384)), from_pil(Image.open(tmp_path / "copy.jpg"))]
    for assessment in verify(ScriptedJudge(True), copies, [BALL], scene):
        assert (assessment.passed, assessment.score, assessment.flaw) == (False, 0, "unchanged")


@pytest.mark.parametrize("level", [0.0, 0.5, 1.0])
@pytest.mark.parametrize("has_source", [True, False])
def test_a_blank_frame_never_passes(scene, level, has_source):
    grain = torch.rand(scene.shape, generator=torch.Generator().manual_seed(0)) / 100
    [assessment] = verify(ScriptedJudge(False), [(level + grain).clamp(0, 1)], [BICYCLE], scene if has_source else None)
    assert (assessment.passed, assessment.score, assessment.flaw) == (False, 0, "blank")


def test_a_dark_scene_and_a_thin_line_on_white_are_not_blank(scene):
    wire = torch.ones(3, 1024, 1024)
    wire[:, 400:600, 500:502] = 0
    assert all(assessment.passed for assessment in verify(ScriptedJudge(True), [scene / 8, wire], [BALL]))


def test_a_real_edit_outranks_a_blank_frame_that_the_judge_prefers(scene, with_ball):
    judge = ScriptedJudge(lambda pictures, _: float(pictures[0].max() == 0))
    black, real = verify(judge, [scene * 0, with_ball], [BALL], scene)
    assert real.rank > black.rank


def test_checks_that_the_source_passes_too_are_flagged_and_it_is_asked_once(scene, with_ball):
    judge = ScriptedJudge(sees_balls)
    first, _ = verify(judge, [with_ball, with_ball], [BALL, BICYCLE], scene)
    assert first.passed
    assert [verdict.source_passes for verdict in first.verdicts] == [False, True]
    assert first.report().count("the source passes too") == 1
    assert len(judge.asked) == 3


def test_with_a_source_the_judge_also_sees_a_close_up_of_the_change(scene, with_ball):
    judge = ScriptedJudge()
    verify(judge, [with_ball], [BALL], scene)
    whole, detail = judge.asked[-1][0]
    assert torch.equal(whole, with_ball)
    assert redness(detail) > 2 * redness(whole)


@pytest.mark.parametrize("corner", [(0, 0), (0, 299), (99, 0), (99, 299)])
def test_a_close_up_at_the_edge_stays_inside_and_holds_the_change(corner):
    change = torch.zeros(100, 300)
    change[corner] = 1
    detail = close_up(change.expand(3, -1, -1), change_box(change))
    assert detail.max() > 0.5
    assert min(size_of(detail)) > 490


def test_a_speck_far_from_the_edit_does_not_cost_the_close_up():
    change = torch.zeros(100, 100)
    change[10:90, 20:30] = change[98:, 98:] = 1
    top, left, bottom, right = change_box(change)
    assert 0 < top < 0.1 < 0.9 < bottom < 1
    assert 0 < left < 0.2 < 0.3 < right < 0.5


def test_a_change_of_everything_needs_no_close_up():
    assert change_box(torch.ones(64, 64)) is None


def test_no_checks_and_nan_are_refused(scene):
    with pytest.raises(PhysEditError, match="from 1 to 64 checks"):
        verify(ScriptedJudge(), [scene], [])
    with pytest.raises(PhysEditError, match="NaN"):
        verify(ScriptedJudge(), [scene * torch.nan], [BALL])


def test_the_command_prints_json_and_exits_with_0_on_a_failed_check(physedit, servers_file, tmp_path, scene, with_ball):
    to_pil(scene).save(tmp_path / "before.png")
    to_pil(with_ball).save(tmp_path / "after.png")
    words = ["verify", tmp_path / "after.png", "--verifier", "desk", "--source", tmp_path / "before.png"]
    words += ["--check", "Is there a ball?", "--check", "Is there a bicycle? No."]
    with mock_server(lambda _: completion("Yes", {"Yes": 0.75, "No": 0.25})) as server:
        servers_file.write_text(f'[desk]\nurl = "{server.url}"\nmodel = "m"')
        status, out, _ = physedit(*words, "--json")
        assert physedit(*words)[1].startswith("Not passed, score 0.50.\npass ")
    result = json.loads(out)
    assert (status, result["score"], result["passed"]) == (0, 0.5, False)
    assert [(row["question"], row["expected"], row["p_yes"], row["verdict"]) for row in result["checks"]] == [
        ("Is there a ball?", "yes", pytest.approx(0.75), "pass"),
        ("Is there a bicycle?", "no", pytest.approx(0.75), "fail"),
    ]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["photo.png", "--verifier", "x"], "at least one check"),
        (["missing.png", "--verifier", "x", "--check", "Is it?"], "missing.png"),
        (["photo.png", "--verifier", "dsk", "--check", "Is it?"], "not a folder, a Hub id"),
        (["photo.png", "--verifier", "http://127.0.0.1/v1", "--check", "Is it?"], "cannot be an address"),
    ],
)
def test_the_command_names_the_cause_of_bad_input(physedit, tmp_path, monkeypatch, scene, words, cause):
    monkeypatch.chdir(tmp_path)
    to_pil(scene).save("photo.png")
    status, out, err = physedit("verify", *words)
    assert (status, out, len(err.splitlines())) == (1, "", 1)
    assert cause in err
