"""An artist's first minutes, in ComfyUI's own page and in both of its renderers."""

import json
import re
import shutil
from copy import deepcopy

import pytest
from playwright.sync_api import expect
from support.browser import Frontend, ViewerOnPage


@pytest.fixture(scope="module", params=["canvas", "vue"])
def window(request, browser, server):
    with browser.new_context(viewport={"width": 1100, "height": 640}, reduced_motion="reduce") as context:
        yield Frontend(context, server, vue=request.param == "vue")


@pytest.fixture
def frontend(window):
    yield window
    assert not window.faults


@pytest.fixture
def demo(frontend, workflows, request):
    """The viewer of the demo workflow, after a run."""
    frontend.open(workflows["1 Offline demo"], request.node.originalname)
    frontend.look_at("PhysEditPreview")
    viewer = ViewerOnPage(frontend.page)
    expect(viewer.message).to_contain_text("Run the workflow")
    assert frontend.run() == ""
    viewer.expect_state("Result")
    return viewer


def test_the_demo_can_be_scrubbed_and_wiped_without_disturbing_the_graph(frontend, demo):
    def saved_viewer():
        return [node for node in frontend.exported()[0]["nodes"] if node["type"] == "PhysEditPreview"]

    before = saved_viewer()
    demo.drag(".strip", 0.9, 0.05)
    demo.expect_state("Source")
    frontend.page.keyboard.press("End")
    demo.expect_state("Result")
    demo.drag(".visible", 0.7, 0.25)
    expect(demo.divider).to_have_attribute("aria-valuenow", "25")
    # In ComfyUI, W opens a side panel and M another.
    for key in "wm":
        frontend.page.keyboard.press(key)
    expect(demo.divider).to_be_hidden()
    expect(demo.button("change mask")).to_have_attribute("aria-pressed", "true")
    assert frontend.page.evaluate("app.extensionManager.sidebarTab.activeSidebarTabId") is None
    assert saved_viewer() == before
    assert "api/view" not in json.dumps(frontend.exported()[0])


def test_a_preview_outlasts_tabs_and_a_reload_or_says_that_its_files_are_gone(frontend, demo, server, workflows):
    shutil.rmtree(server.base / "temp")
    frontend.open(workflows["1 Offline demo"], "fresh")
    frontend.look_at("PhysEditPreview")
    assert frontend.run() == ""
    demo.expect_state("Result")

    frontend.command("Comfy.NewBlankWorkflow")
    expect(demo.root).to_have_count(0)
    frontend.switch_to("fresh")
    demo.expect_state("Result")
    frontend.reload()
    demo.expect_state("Result")

    frontend.switch_to("files_are_gone")
    expect(demo.message).to_contain_text("Run again")
    assert frontend.run() == ""
    expect(demo.message).to_be_hidden()
    demo.expect_state("Result")


def test_a_run_that_ends_behind_another_tab_is_shown_on_return(frontend, demo):
    frontend.page.evaluate("""() => {
        app.rootGraph.findNodesByType("PhysEditRollout")[0].widgets.find(({ name }) => name === "seed").value = 7;
    }""")
    held = []
    with frontend.page.route("**/api/prompt", lambda route: held.append(route), times=1):
        with frontend.page.expect_request("**/api/prompt"):
            frontend.page.get_by_test_id("queue-button").click()
        frontend.command("Comfy.NewBlankWorkflow")
        expect(demo.root).to_have_count(0)
        with frontend.page.expect_response(re.compile(r"/api/jobs/[\w-]+$")):
            held[0].continue_()
    frontend.switch_to("behind_another_tab")
    expect(demo.root.locator("footer")).to_contain_text("seed 7")


def test_the_preview_works_inside_a_subgraph(frontend, workflows):
    frontend.open(workflows["1 Offline demo"], "subgraph")
    frontend.page.evaluate("""() => {
        const inside = app.rootGraph.findNodesByType("PhysEditPreview");
        window.subgraph = app.rootGraph.convertToSubgraph(new Set(inside)).subgraph;
    }""")
    assert frontend.run() == ""
    frontend.page.evaluate("void app.canvas.setGraph(subgraph)")
    frontend.look_at("PhysEditPreview")
    ViewerOnPage(frontend.page).expect_state("Result")


def test_keep_this_plan_fills_the_boxes(frontend, workflows):
    workflow = deepcopy(workflows["6 Plan, verify and retry"])
    kept = {"LoadImage", "PrimitiveStringMultiline", "PhysEditLoadVerifier", "PhysEditPlan"}
    for node in workflow["nodes"]:
        node["mode"] = 0 if node["type"] in kept else 2
        if node["type"] == "PhysEditLoadVerifier":
            node["widgets_values"], node["widgets_values_named"] = ["server: mock"], {"model": "server: mock"}
    frontend.open(workflow, "plan")
    assert frontend.run() == ""
    frontend.look_at("PhysEditPlan")
    frontend.press("PhysEditPlan", "Keep this plan")

    saved, sent = frontend.exported()
    [inputs] = [node["inputs"] for node in sent.values() if node["class_type"] == "PhysEditPlan"]
    assert inputs["checks"] == "Is it done? yes\nIs there a shadow? no"
    assert inputs["stages"].splitlines()[1:] == ["Drop it", "Settle it", "Light it"]
    frontend.open(saved, "plan, saved")
    assert frontend.exported()[1] == sent
