"""What the workflow files and the help pages hold."""

from itertools import combinations
from pathlib import Path

from PIL import Image

from physedit.backbones.demo import bundled_scenes

ROOT = Path(__file__).parents[2]
TITLE_HEIGHT = 30

# Saved workflows list values by position. Add to the end of a line; never reorder or remove.
RELEASED = {
    "PhysEditLoadCDiT": "weights model clip vae qwen_edit_release -> editor",
    "PhysEditLoadTeacher": "weights strength model clip vae qwen_edit_release -> teacher",
    "PhysEditLoadVerifier": "model clip -> verifier",
    "PhysEditPlan": "verifier image instruction states stages checks -> stages checks",
    "PhysEditRollout": "editor image instruction states seed stages teacher options branch "
    "-> image states latent trajectory",
    "PhysEditOptions": "steps cfg image_cfg megapixels preset negative_prompt sampler sigmas references -> options",
    "PhysEditVerify": "verifier checks image trajectory source -> best score passed report trajectory",
    "PhysEditRestore": "original edited include protect -> image change report",
    "PhysEditAutoEdit": "editor image instruction seed budget states verifier checks stages include protect "
    "options teacher -> image change passed trajectory",
    "PhysEditPreview": "trajectory ->",
    "PhysEditPickState": "trajectory state -> image trajectory",
    "PhysEditSaveTrajectory": "trajectory folder_prefix -> folder",
    "PhysEditLoadTrajectory": "folder inside -> trajectory source result instruction",
}


def nodes_of(workflows, kind=""):
    return [node for workflow in workflows.values() for node in workflow["nodes"] if node["type"].startswith(kind)]


def schemas(comfyui):
    return {name: node.GET_NODE_INFO_V1() for name, node in comfyui.nodes.items() if name.startswith("PhysEdit")}


def test_each_workflow_has_a_thumbnail_and_a_place_in_the_docs(workflows):
    assert len(workflows) >= 8
    for name in workflows:
        with Image.open(ROOT / "workflows" / f"{name}.jpg") as thumbnail:
            assert thumbnail.format == "JPEG"
        assert name in (ROOT / "docs/workflows.md").read_text(encoding="utf-8")


def test_every_instruction_is_the_one_for_the_scene_that_is_loaded(workflows):
    instruction = next(iter(bundled_scenes().values()))
    assert {node["widgets_values"][0] for node in nodes_of(workflows, "LoadImage")} == {"physedit_demo.png"}
    kinds = ["PhysEditRollout", "PhysEditAutoEdit", "PhysEditPlan", "PrimitiveString", "CLIPTextEncode"]
    typed = [node["widgets_values"][0] for kind in kinds for node in nodes_of(workflows, kind)]
    assert {text.splitlines()[0] for text in typed if text} == {instruction}


def test_every_model_file_has_a_link_on_its_loader_and_in_a_note(workflows):
    for workflow in workflows.values():
        notes = "".join(node["widgets_values"][0] for node in workflow["nodes"] if node["type"] == "MarkdownNote")
        assert notes
        for node in workflow["nodes"]:
            files = [value for value in node.get("widgets_values") or () if str(value).endswith(".safetensors")]
            models = node["properties"].get("models", [])
            assert [model["name"] for model in models] == files
            for model in models:
                assert model["url"].endswith(f"/{model['name']}")
                assert model["url"] in notes
                assert f"models/{model['directory']}" in notes


def test_no_node_covers_another(workflows):
    for name, workflow in workflows.items():
        for first, second in combinations(workflow["nodes"], 2):
            apart = [
                one["pos"][axis] + one["size"][axis] + gap <= other["pos"][axis]
                for one, other in [(first, second), (second, first)]
                for axis, gap in enumerate([0, TITLE_HEIGHT])
            ]
            assert any(apart), (name, first["type"], second["type"])


def test_every_node_is_in_a_workflow_and_has_help(comfyui, workflows):
    nodes = schemas(comfyui)
    assert {node["type"] for node in nodes_of(workflows, "PhysEdit")} == set(nodes)
    assert {page.stem for page in (ROOT / "js/docs").glob("*.md")} == set(nodes)
    for name, node in nodes.items():
        inputs = node["input"]["required"] | node["input"].get("optional", {})
        tooltips = [settings.get("tooltip") for _, settings in inputs.values()]
        assert all([node["description"], *tooltips, *node["output_tooltips"]]), name


def test_inputs_and_outputs_are_only_ever_appended(comfyui):
    nodes = schemas(comfyui)
    assert set(nodes) == set(RELEASED)
    for name, released in RELEASED.items():
        order = nodes[name]["input_order"]
        now = order["required"] + order.get("optional", []), nodes[name]["output_name"]
        for names, before in zip(now, released.split("->"), strict=True):
            assert list(names[: len(before.split())]) == before.split(), name
