"""The preview, save, load and auto-edit nodes in a real ComfyUI."""

import json
import shutil
from dataclasses import replace
from urllib.parse import parse_qs, urlsplit

import pytest
import torch
from support.edits import box, paint, room
from support.judges import ScriptedJudge

from physedit.backbones.demo import bundled_scenes
from physedit.photo import read_photo
from physedit.trajectory import save_trajectory

RED, GREEN, BLUE = (200, 0, 0), (0, 200, 0), (0, 0, 200)


@pytest.fixture
def cup(comfyui, painted, tmp_path):
    """A trajectory of the pack's own copy of the library."""
    rival = painted(RED, GREEN, size=(8, 12))
    save_trajectory(painted(RED, GREEN, BLUE, size=(8, 12), rivals=(rival,)), tmp_path / "cup")
    return comfyui.module("physedit.trajectory").load_trajectory(tmp_path / "cup")


@pytest.fixture
def scene(comfyui):
    """Auto Edit's inputs for a bundled scene."""
    path, instruction = next(iter(bundled_scenes().items()))
    editor = comfyui.module("physedit.backbones").load_editor("demo")
    return {"editor": editor, "image": read_photo(path).picture.movedim(0, -1)[None], "instruction": instruction}


def served(comfyui, url):
    query = {name: value for name, [value] in parse_qs(urlsplit(url).query).items()}
    return comfyui.base / query["type"] / query["subfolder"] / query["filename"]


def previewed(comfyui, output):
    [preview] = output.ui["physedit_preview"]
    return json.loads(served(comfyui, preview["url"]).read_text())


def load(comfyui, folder, inside="output"):
    return comfyui.run("PhysEditLoadTrajectory", folder=folder, inside=inside)


def test_a_preview_shows_each_of_a_batch_with_its_rivals(comfyui, cup):
    other = replace(cup, instruction="paint it green")
    first, second = previewed(comfyui, comfyui.execute("PhysEditPreview", trajectory=(cup, other)))
    assert [len(candidate["states"]) for candidate in first["candidates"]] == [3, 2]
    assert second["instruction"] == "paint it green"
    result = served(comfyui, first["candidates"][0]["states"][-1]["picture"])
    assert torch.equal(read_photo(result).picture, cup.result)


def test_a_preview_finds_the_change_of_a_bare_rollout(comfyui, cup):
    source, cupboard = room(), box(0.4, 0.4, 0.6, 0.6)
    states = replace(cup.states[0], picture=source), replace(cup.states[-1], picture=paint(source, cupboard))
    bare = replace(cup, states=states, change=None, rivals=())
    [edit] = previewed(comfyui, comfyui.execute("PhysEditPreview", trajectory=(bare,)))
    change = read_photo(served(comfyui, edit["candidates"][0]["change"])).picture[0]
    assert change[cupboard > 0].min() == 1
    assert change[box(0, 0, 0.25, 1) > 0].max() == 0


def test_saving_never_overwrites_and_loading_gives_the_edit_back(comfyui, cup):
    [first] = comfyui.run("PhysEditSaveTrajectory", trajectory=(cup,), folder_prefix="kept/cup")
    [more] = comfyui.run("PhysEditSaveTrajectory", trajectory=(cup, cup), folder_prefix="kept\\cup ")
    assert [first, *more.splitlines()] == [f"kept/cup_0000{number}" for number in (1, 2, 3)]
    assert (comfyui.base / "output" / first / "index.html").is_file()
    assert len(load(comfyui, more)[0]) == 2

    (loaded,), source, result, instruction = load(comfyui, first)
    assert instruction == cup.instruction
    assert torch.equal(torch.cat([source, result]).movedim(-1, 1), torch.stack([cup.source, cup.result]))
    assert [state.stage for state in loaded.states] == [state.stage for state in cup.states]
    assert [verdict.outcome for verdict in loaded.states[0].verdicts] == ["fail", "pass"]
    assert len(loaded.rivals) == 1


@pytest.mark.parametrize("typed", ["sets/é 1", " sets\\é 1\\ \r\n", '"sets/é 1"', "{input}/sets/é 1"])
def test_a_folder_is_found_however_it_is_pasted(comfyui, painted, typed):
    save_trajectory(painted(RED, BLUE, size=(8, 12)), comfyui.base / "input/sets/é 1")
    assert load(comfyui, typed.format(input=comfyui.base / "input"), "input")[3] == "remove the cup"


@pytest.mark.parametrize("way", ["../outside", "..\\outside", "a/../../outside", "{base}/outside", "link"])
def test_saving_and_loading_stay_inside_comfyuis_folders(comfyui, cup, tmp_path, way):
    outside, link = comfyui.base / "outside", comfyui.base / "output/link"
    shutil.copytree(tmp_path / "cup", outside / "cup", dirs_exist_ok=True)
    if not link.is_symlink():
        link.parent.mkdir(exist_ok=True)
        link.symlink_to(outside)
    path = way.format(base=comfyui.base) + "/cup"
    with pytest.raises(comfyui.error, match="outside ComfyUI's output folder"):
        comfyui.run("PhysEditSaveTrajectory", trajectory=(cup,), folder_prefix=path)
    with pytest.raises(comfyui.error, match="outside ComfyUI's output folder"):
        load(comfyui, path)
    assert [each.name for each in outside.iterdir()] == ["cup"]


def test_a_shared_folder_cannot_link_to_a_picture_outside(comfyui, cup, tmp_path):
    folder = comfyui.base / "input/shared"
    shutil.copytree(tmp_path / "cup", folder)
    (folder / "state_0.png").symlink_to(shutil.move(folder / "state_0.png", tmp_path))
    with pytest.raises(comfyui.error, match="outside ComfyUI's input folder"):
        load(comfyui, "shared", "input")


@pytest.mark.parametrize(("typed", "cause"), [(" ", "is empty"), ("nowhere", "nowhere: no saved trajectory")])
def test_a_wrong_folder_is_named(comfyui, typed, cause):
    with pytest.raises(comfyui.error, match=cause):
        load(comfyui, typed)


def test_a_changed_folder_is_loaded_again(comfyui, painted):
    fingerprint, folder = comfyui.nodes["PhysEditLoadTrajectory"].fingerprint_inputs, comfyui.base / "output/changing"
    save_trajectory(painted(RED, GREEN, BLUE, size=(8, 12)), folder)
    before = fingerprint("changing", "output")
    assert fingerprint("changing", "output") == before
    save_trajectory(painted(RED, BLUE, size=(8, 12)), folder)
    assert fingerprint("changing", "output") != before


def test_auto_edit_keeps_protected_pixels_of_each_image(comfyui, scene):
    image = scene["image"].repeat(2, 1, 1, 1)
    protect = torch.stack([torch.ones(image.shape[1:3]), torch.zeros(image.shape[1:3])])
    output = comfyui.execute("PhysEditAutoEdit", **scene | {"image": image}, protect=protect, states=2)
    edited, change, passed, _ = output.args
    assert torch.equal(edited[0], image[0])
    assert not torch.equal(edited[1], image[1])
    assert [bool(each.any()) for each in change] == [False, True]
    assert passed is False
    assert [len(edit["candidates"][0]["states"]) for edit in previewed(comfyui, output)] == [3, 3]


@pytest.mark.parametrize(("answer", "tries"), [(True, 1), (False, 2)])
def test_auto_edit_tries_again_only_after_a_failure(comfyui, scene, answer, tries):
    output = comfyui.execute(
        "PhysEditAutoEdit", **scene, verifier=ScriptedJudge(answer), checks="Done?", budget=2, states=4
    )
    assert output.args[2] is answer
    [edit] = previewed(comfyui, output)
    assert len(edit["candidates"]) == tries
    assert edit["checks"] == [{"question": "Done?", "expected": True}]
