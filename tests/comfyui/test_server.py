"""Graphs on a real ComfyUI server, through its API."""

import pytest
from support.comfyui_server import node

from physedit.backbones.demo import bundled_scenes
from physedit.photo import read_photo

SCENE, INSTRUCTION = next(iter(bundled_scenes().items()))
OPTIONS = {"cfg": 0, "image_cfg": 0, "megapixels": 0, "preset": "auto", "negative_prompt": ""}


def demo_graph(steps=2, **changes):
    rollout = {"editor": ["editor", 0], "image": ["photo", 0], "options": ["options", 0], "instruction": INSTRUCTION}
    return {
        "photo": node("LoadImage", image="physedit_demo.png"),
        "editor": node("PhysEditLoadCDiT", weights="demo"),
        "options": node("PhysEditOptions", steps=steps, **OPTIONS),
        "rollout": node("PhysEditRollout", **rollout | {"states": 4, "seed": 0} | changes),
        "pick": node("PhysEditPickState", trajectory=["rollout", 3], state=-1),
        "restore": node("PhysEditRestore", original=["photo", 0], edited=["pick", 0]),
        "save": node("PreviewImage", images=["restore", 0]),
    }


def progress_of(run):
    return [(value, most) for name, value, most in run.progress if name == "rollout"]


def test_the_demo_runs_reports_progress_and_is_not_run_again_for_a_later_change(comfyui_server):
    graph = demo_graph()
    run = comfyui_server.run(graph)
    assert run.status == "success", run.error
    assert (progress_of(run)[0], progress_of(run)[-1]) == ((1, 8), (8, 8))
    [file] = comfyui_server.files(run, "save")
    assert read_photo(file).picture.shape == read_photo(SCENE).picture.shape

    graph["pick"]["inputs"]["state"] = 0
    again = comfyui_server.run(graph)
    assert "rollout" in again.cached
    assert read_photo(*comfyui_server.files(again, "save")).picture.equal(read_photo(SCENE).picture)


def test_a_rollout_can_be_cancelled(comfyui_server):
    run = comfyui_server.run(demo_graph(steps=1000, states=8), cancel=True)
    assert run.status == "interrupted"
    assert progress_of(run)[-1][0] < 1000
    assert "save" not in run.outputs
    assert comfyui_server.run(demo_graph(seed=1)).status == "success"


def test_bad_input_reaches_the_user_as_one_line(comfyui_server):
    run = comfyui_server.run(demo_graph(instruction=" "))
    assert (run.status, run.error.strip()) == ("error", "The instruction is empty.")
    with pytest.raises(OSError, match="bigger than max of 8"):
        comfyui_server.run(demo_graph(states=9))


def test_a_stock_model_shows_previews_and_takes_extra_references(comfyui_server):
    graph = demo_graph(states=2)
    graph["parts"] = node("TinyLoader", family="omnigen2")
    graph["editor"] = node("PhysEditLoadCDiT", weights="none", model=["parts", 0], clip=["parts", 1], vae=["parts", 2])
    graph["options"]["inputs"] |= {"megapixels": 0.004, "references.reference0": ["photo", 0]}
    run = comfyui_server.run(graph, previews=True)
    assert run.status == "success", run.error
    assert progress_of(run)[-1] == (4, 4)
    assert run.previews == 4
