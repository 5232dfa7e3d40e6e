import json

import pytest
import torch
from PIL import Image

from physedit.sheet import contact_sheet
from physedit.training.evaluation.simulated import draw, evaluate, summarise
from physedit.training.simulator.scenes import CATEGORIES
from physedit.trajectory import load_trajectory


def test_doing_nothing_passes_no_check_and_keeps_every_pixel(scenes):
    scores = evaluate(lambda source, _: source, scenes)
    summary = summarise(scores)
    assert (summary["acc"], summary["con"], summary["scenes"]) == (0, 100, 24)
    assert list(summary["categories"]) == list(CATEGORIES)
    assert summary["categories"]["global state"]["con"] is None
    assert {scene.error for scene in scores} == {1}


def test_categories_are_scored_apart_and_checks_pooled(scenes):
    answers = iter(map(load_trajectory, scenes))

    def edit_only_mirrors(source, instruction):
        answer = next(answers)
        assert instruction == answer.instruction
        return answer.result if answer.settings["category"] == "reflection" else source

    summary = summarise(evaluate(edit_only_mirrors, scenes))
    assert {name: each["acc"] for name, each in summary["categories"].items() if each["acc"]} == {"reflection": 100}
    assert summary["acc"] == pytest.approx(100 * summary["categories"]["reflection"]["checks"] / summary["checks"])


def test_the_sheet_has_a_line_for_each_category(scenes):
    one, eight = (draw(evaluate(lambda source, _: source, scenes[:count])) for count in (1, 10))
    assert one.width == eight.width
    assert round(eight.height / one.height) == 8


def test_the_command_scores_new_and_stored_scenes_alike(physedit, scenes, tmp_path):
    command = ("eval", "simulated", "--model", "demo", "--count", 2, "--seed", 3, "--states", 1)
    status, new, _ = physedit(*command, "--json")
    assert status == 0
    assert physedit(*command, "--json", "--data", scenes[0].parent)[1] == new
    summary = json.loads(new)
    assert list(summary["categories"]) == list(CATEGORIES)[:2]

    table = physedit(*command, "--data", scenes[0].parent, "--out", tmp_path)[1]
    assert table.splitlines()[-1].split() == ["overall", "2", f"{summary['acc']:.1f}", f"{summary['con']:.1f}"]
    with Image.open(tmp_path / "sheet.png") as sheet:
        assert sheet.height > 2 * 96


def test_a_contact_sheet_shows_every_picture_whatever_its_shape():
    red, blue = torch.tensor([1.0, 0, 0]).view(3, 1, 1), torch.tensor([0, 0, 1.0]).view(3, 1, 1)
    sheet = contact_sheet(
        [("two\nlines", [red.expand(3, 10, 20)]), ("影 " * 9000, [blue.expand(3, 80, 40)])], height=40
    )
    areas = {colour: area for area, colour in sheet.getcolors()}
    assert (areas[255, 0, 0], areas[0, 0, 255]) == (40 * 80, 40 * 20)


@pytest.mark.parametrize(
    ("words", "cause"),
    [(("--data", "missing"), "no simulated scenes"), (("--count", 0), "count"), (("--states", 9), "from 1 to 8")],
)
def test_bad_options_are_refused_before_the_model_loads(physedit, words, cause):
    status, out, error = physedit("eval", "simulated", "--model", "absent", "--json", *words)
    assert (status, out) == (1, "")
    assert cause in error
