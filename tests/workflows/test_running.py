"""Every workflow, opened by ComfyUI's own page and run on its server, with tiny models in place of the large files."""

import json
import uuid
from copy import deepcopy

import pytest
import requests
from PIL import Image
from support.browser import Frontend
from support.comfyui_server import node

# This ComfyUI may be older than Qwen-Image 2.1, so another family stands in for it.
FAMILIES = {"qwen": "qwen-image-edit", "flux-2": "flux2-klein", "omnigen2": "omnigen2", "flux1": "flux-kontext"}
LOADER_OUTPUTS = {"UNETLoader": 0, "CLIPLoader": 1, "DualCLIPLoader": 1, "VAELoader": 2}


@pytest.fixture(scope="module")
def exported(browser, server, workflows):
    """Each workflow as the page saves it again, and as it sends it to the server."""
    with browser.new_context(viewport={"width": 640, "height": 400}) as context:
        frontend, both = Frontend(context, server, vue=False), {}
        for name, workflow in workflows.items():
            frontend.open(workflow, name)
            both[name] = frontend.exported()
        assert not frontend.faults
    return both


@pytest.fixture
def graph_of(exported):
    return lambda number: next(with_stand_ins(sent) for name, (_, sent) in exported.items() if name[0] == str(number))


def with_stand_ins(sent):
    graph = deepcopy(sent)
    loaders = {key: graph.pop(key) for key, each in sent.items() if each["class_type"] in LOADER_OUTPUTS}
    for each in graph.values():
        inputs = each["inputs"]
        for name, value in inputs.items():
            if isinstance(value, list) and value and value[0] in loaders:
                inputs[name] = ["tiny", LOADER_OUTPUTS[loaders[value[0]]["class_type"]]]
        match each["class_type"]:
            case "PhysEditOptions":
                inputs |= {"steps": 1, "megapixels": 64**2 / 1024**2}
            case "KSampler":
                inputs |= {"steps": 1}
            case "PhysEditLoadVerifier":
                inputs |= {"model": "server: mock"}
            case "FluxKontextImageScale":
                each |= node("ImageScaleBy", image=inputs["image"], upscale_method="area", scale_by=2 / 3)
    for file in (each["inputs"]["unet_name"] for each in loaders.values() if "unet_name" in each["inputs"]):
        graph["tiny"] = node("TinyLoader", family=next(FAMILIES[key] for key in FAMILIES if file.startswith(key)))
    return graph


def key_of(graph, kind):
    return next(key for key, each in graph.items() if each["class_type"] == kind)


def shown(server, run, key):
    """The edit that a node's viewer is sent."""
    return server.get("/" + run.outputs[key]["physedit_preview"][0]["url"]).json()[0]


def test_every_workflow_loads_with_each_value_and_link_in_its_place(workflows, exported):
    for name, workflow in workflows.items():
        saved, sent = exported[name]
        again = {each["id"]: each for each in saved["nodes"]}
        for each in workflow["nodes"]:
            assert each["type"] == "MarkdownNote" or sent[str(each["id"])]["class_type"] == each["type"]
            for field in "widgets_values", "widgets_values_named":
                assert again[each["id"]].get(field) == each.get(field), (name, each["type"])
        for _, origin, output, target, socket, _ in workflow["links"]:
            [inputs] = [each["inputs"] for each in workflow["nodes"] if each["id"] == target]
            assert sent[str(target)]["inputs"][inputs[socket]["name"]] == [str(origin), output], name


@pytest.mark.parametrize("number", range(1, 9))
def test_a_workflow_gives_an_edit_of_the_photos_size(server, graph_of, number):
    graph = graph_of(number)
    run = server.run(graph)
    assert run.status == "success", run.error
    [file] = server.files(run, key_of(graph, "SaveImage"))
    with Image.open(file) as edit, Image.open(server.base / "input/physedit_demo.png") as photo:
        assert edit.size == photo.size
        assert edit.tobytes() != photo.tobytes()


def test_a_failing_edit_is_planned_and_tried_again_with_more_states(server, graph_of):
    graph = graph_of(6)
    edit = shown(server, server.run(graph), key_of(graph, "PhysEditAutoEdit"))
    assert [check["question"] for check in edit["checks"]] == ["Is it done?", "Is there a shadow?"]
    assert sorted(len(candidate["states"]) - 1 for candidate in edit["candidates"]) == [1, 2, 4, 4]


def test_a_branch_keeps_the_first_states_and_is_saved_and_read_back(server, graph_of):
    graph = graph_of(9)
    run = server.run(graph)
    assert run.status == "success", run.error
    takes = [shown(server, run, key) for key in graph if graph[key]["class_type"] == "PhysEditPreview"]
    first, second = (
        [server.get("/" + state["picture"]).content for state in take["candidates"][0]["states"]] for take in takes
    )
    assert [one == other for one, other in zip(first, second, strict=True)] == [True, True, True, False, False]
    [folder] = run.outputs[key_of(graph, "PhysEditSaveTrajectory")]["text"]
    assert (server.base / "output" / folder / "state_4.png").read_bytes() == second[-1]


@pytest.mark.parametrize(
    ("kind", "change"), [("PhysEditVerify", {"checks": "Is it tidy?"}), ("SaveImage", {"filename_prefix": "other"})]
)
def test_rewording_a_check_or_changing_a_later_node_does_not_repeat_the_rollout(server, graph_of, kind, change):
    graph = graph_of(7)
    server.run(graph)
    graph[key_of(graph, kind)]["inputs"] |= change
    run = server.run(graph)
    assert run.status == "success", run.error
    assert key_of(graph, "PhysEditRollout") in run.cached
    assert key_of(graph, kind) not in run.cached


def test_a_job_ends_with_no_browser_open(server, graph_of):
    graph = graph_of(6)
    graph[key_of(graph, "PhysEditAutoEdit")]["inputs"] |= {"seed": 5, "budget": 1}
    job = server.post("/prompt", prompt=graph, client_id=uuid.uuid4().hex).json()["prompt_id"]
    # The queue runs in order, so this one ends after it.
    server.run(graph)
    assert server.get(f"/history/{job}").json()[job]["status"]["status_str"] == "success"


def test_weights_are_found_on_another_drive(server, graph_of):
    graph = graph_of(1)
    graph[key_of(graph, "PhysEditLoadCDiT")]["inputs"]["weights"] = "mine.safetensors"
    edit = shown(server, server.run(graph), key_of(graph, "PhysEditPreview"))
    assert edit["candidates"][0]["settings"]["model"] == "mine"


@pytest.mark.parametrize(
    ("kind", "name", "value"),
    [
        ("PhysEditLoadVerifier", "model", "{url}/v1"),
        ("PhysEditLoadVerifier", "model", "server: {url}/v1"),
        ("PhysEditLoadVerifier", "model", "{base}"),
        ("PhysEditLoadCDiT", "weights", "{base}/input/physedit_demo.png"),
        ("PhysEditLoadCDiT", "weights", "../../input/physedit_demo.png"),
    ],
)
def test_a_strangers_workflow_cannot_name_an_address_or_a_path(server, graph_of, kind, name, value):
    graph, value = graph_of(2), value.format(url=server.url, base=server.base)
    inputs = graph[key_of(graph, kind)]["inputs"]
    inputs[name] = value
    with pytest.raises(requests.HTTPError, match="value_not_in_list"):
        server.run(graph)
    # ComfyUI does not check a value that arrives by a link.
    graph["text"], inputs[name] = node("PreviewAny", source=value), ["text", 0]
    graph["switch"] = node("ComfySwitchNode", switch=True, on_true=["text", 0], on_false=["text", 0])
    inputs[name] = ["switch", 0]
    run = server.run(graph)
    assert run.status == "error"
    assert "models/" in run.error


def test_a_result_that_is_shared_holds_no_server_address(server, graph_of):
    graph = graph_of(2)
    [file] = server.files(server.run(graph), key_of(graph, "SaveImage"))
    with Image.open(file) as picture:
        assert "server: mock" in picture.info["prompt"]
        assert "127.0.0.1" not in json.dumps(picture.info)
