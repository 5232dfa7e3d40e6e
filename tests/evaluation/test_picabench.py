import json
import math

import pytest
from PIL import Image
from support.editors import CopyingEditor
from support.judges import ScriptedJudge

from physedit.pictures import to_pil
from physedit.training.evaluation.picabench import Box, consistency

GREY = Image.new("RGB", (64, 48), (100, 100, 100))


def box(x, y, width, height):
    return {"x": x, "y": y, "width": width, "height": height}


def row(index, law, answers, **more):
    questions = [
        {"question": f"<b>Q{n}</b>?", "answer": a, "box": box(n // 2, 0, 99, 99)} for n, a in enumerate(answers)
    ]
    paths = {"input_path": "input.png", "output_path": f"made/{index:05}.png"}
    described = {"edit_instruction": f"Brighten {index}", "physics_law": law, "annotated_qa_pairs": questions}
    return {"index": index, **paths, **described, "edit_area": "unknown", **more}


@pytest.fixture
def meta_info(tmp_path, monkeypatch):
    """Two items whose outputs are off by 10 and by 1 level, with 1 and 4 questions."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "made").mkdir()
    GREY.save(tmp_path / "input.png")
    for index, offset in ((1, 10), (2, 1)):
        GREY.point(lambda level, offset=offset: level + offset).save(tmp_path / "made" / f"{index:05}.png")
    rows = [row(1, "Reflection", ["Yes"]), row(2, "Causality", ["Yes", "no.", "No", "No"])]
    (path := tmp_path / "meta_info.json").write_text(json.dumps(rows), encoding="utf-8-sig")
    return path


@pytest.fixture
def score(meta_info, physedit, monkeypatch):
    def run(*flags, judge=None, command="picabench"):
        monkeypatch.setattr("physedit.training.commands.benchmarks.load_judge", lambda name: judge)
        status, output, errors = physedit("eval", command, meta_info, "--json", *flags)
        assert status == 0, errors
        return json.loads(output)

    return run


@pytest.mark.parametrize(("flags", "mode"), [(["--size", 512], "size_512"), ([], "native")])
def test_con_equals_the_benchmarks_own_script(shared, tmp_path, physedit, flags, mode):
    sample = shared / "picabench-sample"
    _, output, _ = physedit("eval", "picabench", sample / "meta_info.json", "--out", tmp_path, "--json", *flags)
    scores = json.loads(output)
    expected = {
        name: figures[mode] for name, figures in json.loads((sample / "expected_psnr.json").read_text()).items()
    }
    assert {name: item["con"] for name, item in scores["by_item"].items()} == pytest.approx(expected, abs=0.001)
    assert scores["con"] == pytest.approx(sum(expected.values()) / 3, abs=0.001)
    assert "acc" not in scores


def test_con_leaves_out_both_ends_of_a_box_and_is_capped():
    output = GREY.copy()
    output.paste("white", (10, 5, 21, 16))
    assert consistency(GREY, output, [Box(**box(10.7, 5.2, 10, 10))], None) == 100
    assert consistency(GREY, output, [Box(**box(10, 5, 9, 10))], None) < 40
    assert consistency(GREY, output, [Box(**box(-5, -5, 999, 999))], 512) is None


def test_the_judge_sees_the_box_and_its_margin_enlarged(meta_info, score):
    output = Image.new("RGB", (2048, 1024))
    output.paste("white", (200, 200, 520, 320))
    output.save("made/00001.png")
    questions = [{"question": "Q?", "answer": "Yes", "box": box(x, 100, 160, 60)} for x in (100, 5000)]
    meta_info.write_text(json.dumps([row(1, "Reflection", [], annotated_qa_pairs=questions)]))

    score("--judge", "j", judge=(judge := ScriptedJudge()))

    seen, whole = (to_pil((picture[0] > 0.5).float()) for [picture], _ in judge.asked)
    assert seen.size == whole.size == (1024, 512)
    assert seen.getbbox() == pytest.approx([5.12 * edge for edge in (20, 20, 180, 80)], abs=1)
    assert whole.getbbox() == (100, 100, 260, 160)


def test_acc_is_given_by_image_and_pooled_beside_the_always_yes_baseline(score, tmp_path):
    judge = ScriptedJudge(
        lambda pictures, question: {"0": True, "1": False, "2": "I cannot tell", "3": True}[question[4]]
    )

    scores = score("--judge", "j", judge=judge)

    assert (scores["acc"], scores["acc_pooled"]) == (75, 60)
    assert (scores["always_yes"], scores["always_yes_pooled"]) == (62.5, 40)
    assert scores["con"] == pytest.approx(10 * math.log10(25.5 * 255), abs=1e-3)
    assert scores["categories"]["Causality"]["acc"] == 50
    assert [len(questions) for _, questions in judge.asked] == [1, 2, 2]
    page = (tmp_path / "out/picabench/scores.html").read_text()
    assert page.index("made/00002.png") < page.index("made/00001.png")
    assert "<b>" not in page
    assert "| Causality " in (tmp_path / "out/picabench/scores.md").read_text()


def test_scoring_resumes_and_asks_again_only_about_what_changed(score, tmp_path):
    first = score("--judge", "j", judge=ScriptedJudge())
    assert score("--judge", "j", "--size", 32, judge=None)["acc"] == first["acc"]

    GREY.save(tmp_path / "made/00001.png")
    score("--judge", "j", judge=(again := ScriptedJudge()))
    score("--judge", "another", judge=(other := ScriptedJudge()))
    assert (len(again.asked), len(other.asked)) == (1, 3)


def test_a_missing_or_corrupt_output_counts_as_wrong(score, tmp_path):
    (tmp_path / "made/00001.png").write_text("corrupt")
    scores = score("--judge", "j", "--outputs", tmp_path / "made", judge=ScriptedJudge())
    assert (scores["missing"], scores["acc"]) == (1, 12.5)
    assert "00001.png" in scores["problems"][0]


@pytest.fixture
def editor(monkeypatch):
    editor = CopyingEditor(lambda latest: latest + 10 / 255, megapixels=64 * 48 / 2**20)
    monkeypatch.setattr("physedit.backbones.load_editor", lambda *_: editor)
    return editor


def test_outputs_are_made_once_and_again_when_the_settings_change(score, editor):
    flags = "--model", "m", "--out", "run"
    assert score(*flags, "--count", 1)["con"] == pytest.approx(20 * math.log10(25.5), abs=1e-3)
    score(*flags)
    score(*flags)
    assert len(editor.noises) == 2
    assert score(*flags, "--states", 2)["con"] == pytest.approx(20 * math.log10(25.5 / 2), abs=1e-3)


def test_the_hubs_own_prompt_stands_in_for_an_empty_instruction(meta_info, score, editor, physedit):
    meta_info.write_text(json.dumps([row(1, "Reflection", [], edit_instruction="")]))
    assert "has no instruction" in physedit("eval", "picabench", meta_info, "--model", "m", "--out", "run")[2]
    meta_info.write_text(json.dumps([row(1, "Reflection", [], edit_instruction="", superficial_prompt="Dim it")]))
    score("--model", "m", "--out", "run")
    assert editor.contexts[0].prompt == "Dim it"


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--model", "m"], "needs --out"),
        (["--model", "m", "--out", "theirs"], "not made by this command"),
        (["--states", 2], "need --model"),
        (["--outputs", "nowhere"], "no output to score"),
        (["--size", 0], "size must be"),
    ],
)
def test_mistakes_give_one_line(meta_info, tmp_path, physedit, flags, cause):
    (tmp_path / "theirs/outputs").mkdir(parents=True)
    GREY.save(tmp_path / "theirs/outputs/00001.png")
    status, _, errors = physedit("eval", "picabench", meta_info, *flags)
    assert (status, errors.count("\n")) == (1, 1)
    assert cause in errors


def test_compare_gives_each_rival_the_rollouts_time(score, editor, monkeypatch):
    monkeypatch.setattr("time.perf_counter", lambda: float(editor.calls.count("predict")))
    judge = ScriptedJudge()
    judge.write = lambda pictures, prompt, **_: "Is it lit? yes" if "yes/no" in prompt else "1. A\n2. B\n3. C\n4. D"
    flags = "--model", "m", "--verifier", "v", "--judge", "j", "--out", "run"

    arms = score(*flags, command="compare", judge=judge)["arms"]

    assert {arm: figures["seconds"] for arm, figures in arms.items()} == {
        "stock": 2,
        "planned": 2,
        "longer": 8,
        "best-of-g": 8,
        "rollout": 8,
    }
    assert (arms["best-of-g"]["g"], arms["longer"]["steps"], arms["planned"]["planned"]) == (4, 8, 1)
    told = {context.prompt.replace("Brighten 2", "Brighten 1") for context in editor.contexts}
    assert told == {"Brighten 1", "Brighten 1. A. B. C. D.", "A.", "B.", "C. D."}
    assert arms["rollout"]["con"] == pytest.approx(arms["stock"]["con"] - 20 * math.log10(4), abs=1e-3)
    editor.calls.clear()
    assert score(*flags, command="compare", judge=None)["arms"] == arms
    assert editor.calls == []


def test_compare_pairs_each_arm_with_the_stock_edit(score, editor):
    def only_when_bright(pictures, question):
        """It is of no use as a planner, so the rollout has the instruction alone."""
        return float(pictures[0].mean()) > 130 / 255 if question.startswith("<b>") else "Who knows"

    flags = "--model", "m", "--verifier", "v", "--judge", "j", "--out", "run"
    rollout = score(*flags, command="compare", judge=ScriptedJudge(only_when_bright))["arms"]["rollout"]
    # The items go from 0 to 100 and from 75 to 25. Student's t for one degree of freedom is 12.706.
    assert (rollout["gain"], rollout["margin"], rollout["planned"]) == (25, pytest.approx(12.706 * 75, abs=0.1), 0)
