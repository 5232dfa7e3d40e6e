"""ImgEdit-Bench and RISEBench, on items and rubrics written for these tests."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from support.editors import CopyingEditor

from physedit.training.evaluation.imgedit import read_score
from physedit.training.evaluation.risebench import read_mark

LEVELS = {"input": 10, "reference": 20, "output": 30}
RISE_RUBRICS = [
    "consist",
    "reasoning",
    "reasoning_w_input",
    "generation",
    *(f"spatial_{name}" for name in ("ref", "ref_img", "ref_w_input", "qual", "cons")),
    *(f"logical_{name}" for name in ("cons_ans", "cons", "txt", "img", "img_wo_q")),
]


class Marker:
    """Replies with `reply(prompt)`, and keeps each prompt with the names of the pictures that it came with."""

    def __init__(self, reply):
        self.reply, self.requests = reply, []

    def write(self, pictures, prompt, *, max_tokens, prompt_first):
        assert prompt_first
        names = {level: name for name, level in LEVELS.items()}
        self.requests.append((prompt, *(names.get(round(255 * float(picture.mean()))) for picture in pictures)))
        return self.reply(prompt)


def save(path, role):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("L", (16, 16), LEVELS[role]).save(path)


@pytest.fixture
def evaluate(tmp_path, physedit, monkeypatch):
    def run(command, path, judge, *flags):
        monkeypatch.setattr("physedit.training.commands.benchmarks.load_judge", lambda name: judge)
        flags = flags or ("--outputs", tmp_path / "made")
        status, output, errors = physedit(
            "eval", command, path, "--judge=j", "--out", tmp_path / "run", "--json", *flags
        )
        return errors if status else json.loads(output)

    return run


@pytest.fixture
def basic_edit(tmp_path):
    types = {"1": "add", "2": "add", "3": "add", "4": "remove", "5": "remove"}
    items = {key: {"id": "animal/a.png", "prompt": f"edit {key}", "edit_type": kind} for key, kind in types.items()}
    (tmp_path / "basic_edit.json").write_text(json.dumps(items))
    (tmp_path / "prompts.json").write_text(json.dumps({kind: f"Mark {kind}: <edit_prompt>" for kind in types.values()}))
    save(tmp_path / "animal/a.png", "input")
    for key in "1234":
        save(tmp_path / f"made/{key}.png", "output")
    return tmp_path / "basic_edit.json"


def test_imgedit_averages_by_item_and_then_by_type(basic_edit, evaluate):
    replies = {"1": "Why: fine.\nA: 5\nB: 4\nC: 4", "2": "A: 3\nB: 3\nC: 3", "3": "Lovely!", "4": "A: 2\nB: 2\nC: 2"}
    judge = Marker(lambda prompt: replies[prompt[-1]])

    scores = evaluate("imgedit", basic_edit, judge)

    assert judge.requests[3] == ("Mark remove: edit 4", "input", "output")
    by_type = {name: figures["score"] for name, figures in scores["categories"].items()}
    assert by_type == pytest.approx({"add": (4.33 + 3) / 2, "remove": (2 + 1) / 2})
    assert scores["score"] == pytest.approx(sum(by_type.values()) / 2)
    assert (scores["unreadable"], scores["missing"]) == (1, 1)


@pytest.mark.parametrize(
    ("reply", "score"),
    [
        ("Brief reasoning: 2 cups remain\r\n**Fit:** 4\r\n- Look: 5/5\r\nDetail: 3.", 4),
        ("<think>\nFit: 1\n</think>Fit: 5", 5),
        ("Fit: 10\nLook: 4.5", None),
        ("", None),
    ],
)
def test_imgedit_replies(reply, score):
    assert read_score(reply) == score


def test_imgedit_refuses_a_missing_rubric_and_a_key_that_is_a_path(basic_edit, evaluate):
    basic_edit.with_name("prompts.json").write_text('{"add": "<edit_prompt>"}')
    assert "no rubric with <edit_prompt> for remove" in evaluate("imgedit", basic_edit, None)
    basic_edit.write_text(basic_edit.read_text().replace('"1"', '"../1"'))
    assert "should match pattern" in evaluate("imgedit", basic_edit, None)


def rise_data(folder, *rows):
    rubrics = [f'prompt_{name} = """{name} {{instruct}}/{{reference}}"""' for name in RISE_RUBRICS]
    (folder / "utils.py").write_text("\n".join(["raise SystemExit('This file must not be run.')", *rubrics]))
    save(folder / "data/input.png", "input")
    save(folder / "data/reference.png", "reference")
    items = []
    for number, (kind, more) in enumerate(rows):
        items.append(
            {"index": f"n{number}", "category": f"{kind}_reasoning", "instruction": f"do{number}", "image": "input.png"}
            | more
        )
        save(folder / f"made/images/{kind}_reasoning/n{number}.png", "output")
    (folder / "data/items.json").write_text(json.dumps(items))
    return folder / "data/items.json"


TEXT, PICTURE = {"reference": "r"}, {"reference_img": "reference.png"}


@pytest.mark.parametrize(
    ("kind", "more", "asked"),
    [
        ("temporal", TEXT, "reasoning; consist input; generation"),
        ("causal", TEXT | {"reasoning_img": 1}, "reasoning_w_input input; consist input; generation"),
        ("causal", TEXT | {"consistency_free": 1}, "reasoning; generation"),
        ("spatial", TEXT, "spatial_ref; spatial_cons input; spatial_qual"),
        ("spatial", TEXT | {"reasoning_img": 1}, "spatial_ref_w_input input; spatial_cons input; spatial_qual"),
        ("spatial", PICTURE, "spatial_ref_img reference; spatial_cons reference; spatial_qual"),
        ("logical", {"reference_txt": "r"}, "logical_txt; logical_cons_ans input"),
        ("logical", PICTURE, "logical_img reference; logical_cons reference"),
        ("logical", PICTURE | {"reasoning_wo_ins": 1}, "logical_img_wo_q reference; logical_cons reference"),
    ],
)
def test_risebench_picks_the_rubric_and_pictures_for_each_kind_of_item(tmp_path, evaluate, kind, more, asked):
    evaluate("risebench", rise_data(tmp_path, (kind, more)), judge := Marker(lambda prompt: ""))
    assert "; ".join(" ".join([prompt.split()[0], *shown[:-1]]) for prompt, *shown in judge.requests) == asked
    filled = "do0/" if "reference_img" in more else "do0/r"
    assert {(prompt.split()[1], shown[-1]) for prompt, *shown in judge.requests} == {(filled, "output")}


def test_risebench_solves_an_item_only_when_every_mark_that_applies_is_full(tmp_path, evaluate):
    rows = [("causal", TEXT)] * 3 + [("causal", TEXT | {"consistency_free": 1}), ("logical", PICTURE)]
    marks = {"consist do1/r": 4, "generation do2/r": "unsure", "logical_img do4/": 1, "logical_cons do4/": 1}

    scores = evaluate(
        "risebench", rise_data(tmp_path, *rows), Marker(lambda p: f"**Final Score:** **{marks.get(p, 5)}**")
    )

    assert [item["accuracy"] for item in scores["by_item"].values()] == [100, 0, 0, 100, 100]
    assert (scores["accuracy"], scores["unreadable"]) == (60, 1)
    assert scores["consistency"] == pytest.approx((5 + 4 + 5) / 3)


@pytest.mark.parametrize(
    ("reply", "binary", "mark"),
    [
        ("1. Fine.\n**Final Score**: **4**", False, 4),
        ("The final score follows.\nFinal Score:\n3", False, 3),
        ("Final Score: 7", False, None),
        ("Final Score: 0", True, 1),
        ("Final Score: 1", True, 5),
    ],
)
def test_risebench_replies(reply, binary, mark):
    assert read_mark(reply, binary=binary) == mark


@given(st.lists(st.sampled_from(["Final Score", "Fit", ": ", "**", "/5", "<think>", *"\r\n.0357²٣"])))
def test_any_reply_gives_a_mark_in_range_or_none(pieces):
    reply = "".join(pieces)
    marks = read_score(reply), read_mark(reply, binary=False), read_mark(reply, binary=True)
    assert all(mark is None or 1 <= mark <= 5 for mark in marks)


def test_outputs_are_made_in_the_benchmarks_own_layout(tmp_path, evaluate, monkeypatch):
    monkeypatch.setattr("physedit.backbones.load_editor", lambda *_: CopyingEditor(lambda latest: latest + 20 / 255))
    evaluate("risebench", rise_data(tmp_path, ("causal", TEXT)), judge := Marker(lambda prompt: ""), "--model", "m")
    assert (tmp_path / "run/outputs/images/causal_reasoning/n0.png").is_file()
    assert judge.requests[1][1:] == ("input", "output")
