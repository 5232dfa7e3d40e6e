"""The system's Chromium, and the viewer and ComfyUI's page as a test drives them."""

import json
import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

PATIENCE_MS = 120_000
FLAGS = [
    # Without a GPU, emulating one costs several times what drawing on the CPU does.
    "--disable-gpu",
    # ComfyUI's page looks for news and for the sizes of models. Tests stay on this machine.
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


# No wider than a module: while Playwright is open, `asyncio.run` fails in this thread.
@pytest.fixture(scope="module")
def browser():
    program = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if not program:
        pytest.skip("needs chromium on the PATH")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=FLAGS)


class ViewerOnPage:
    def __init__(self, page):
        self.page = page
        self.root = page.locator(".physedit-viewer:visible").first
        self.stage = self.root.locator(".stage")
        self.states = self.root.get_by_role("slider", name="State")
        self.divider = self.root.get_by_role("slider", name="Wipe position")
        self.message = self.root.get_by_role("status")

    def button(self, name):
        return self.root.get_by_role("button", name=name)

    def expect_state(self, name):
        expect(self.states).to_have_attribute("aria-valuetext", name)
        expect(self.root.locator(".states img:not(.later)").last).to_be_visible()

    def drag(self, part, start, end):
        """Drag across a part of the viewer, between two shares of its width."""
        box = self.root.locator(part).bounding_box()
        self.page.mouse.move(box["x"] + start * box["width"], box["y"] + box["height"] / 2)
        self.page.mouse.down()
        self.page.mouse.move(box["x"] + end * box["width"], box["y"] + box["height"] / 2, steps=2)
        self.page.mouse.up()


class Frontend:
    """ComfyUI's own page. `faults` collects the errors that come from the pack's scripts."""

    def __init__(self, context, server, *, vue, theme="dark"):
        settings = {"TutorialCompleted": True, "VueNodes.Enabled": vue, "Minimap.Visible": False, "ColorPalette": theme}
        server.post("/settings", **{f"Comfy.{name}": value for name, value in settings.items()})
        self.page, self.vue, self.faults = context.new_page(), vue, []
        self.page.set_default_timeout(PATIENCE_MS)
        self.page.on("pageerror", lambda error: self._note(error.stack or error.message))
        self.page.on("console", lambda log: log.type == "error" and self._note(f"{log.text} {log.location['url']}"))
        self.page.goto(server.url)
        self._await_start()

    def reload(self):
        self.page.reload()
        self._await_start()

    def open(self, workflow, name):
        self.page.evaluate("([workflow, name]) => app.loadGraphData(workflow, true, true, name)", [workflow, name])

    def exported(self):
        """The open workflow as it would be saved, and as it would be sent to the server."""
        both = json.loads(self.page.evaluate("async () => JSON.stringify(await app.graphToPrompt())"))
        return both["workflow"], both["output"]

    def command(self, name):
        self.page.evaluate("name => app.extensionManager.command.execute(name)", name)

    def switch_to(self, name):
        self.page.locator(".workflow-tab", has_text=name).click()

    def look_at(self, kind):
        """Bring a node to the middle of the window."""
        self.page.evaluate(
            """kind => {
                app.canvas.ds.scale = 0.7;
                app.canvas.centerOnNode(app.canvas.graph.findNodesByType(kind)[0]);
            }""",
            kind,
        )

    def press(self, kind, label):
        """Click a node's button, which on the canvas is only paint."""
        if self.vue:
            return self.page.get_by_role("button", name=label).click()
        point = self.page.evaluate(
            """([kind, label]) => {
                app.canvas.draw(true, true);
                const [{ pos, size, widgets }] = app.canvas.graph.findNodesByType(kind);
                const { y } = widgets.find(({ name }) => name === label);
                return app.canvasPosToClientPos([pos[0] + size[0] / 2, pos[1] + y + 10]);
            }""",
            [kind, label],
        )
        return self.page.mouse.click(*point)

    def run(self):
        """Press Run and wait for the end. Returns what went wrong, if anything."""
        end = self.page.evaluate_handle("""() => [new Promise(resolve => {
            app.api.addEventListener("execution_success", () => resolve(""));
            app.api.addEventListener("execution_error", ({ detail }) => resolve(detail.exception_message));
        })]""")
        with self.page.expect_response(lambda reply: reply.request.method == "POST" and "/prompt" in reply.url) as sent:
            self.page.get_by_test_id("queue-button").click()
        return end.evaluate("([end]) => end") if sent.value.ok else sent.value.text()

    def _await_start(self):
        self.page.wait_for_function("window.app?.extensionManager?.workflow?.activeWorkflow", polling=200)
        self.page.locator("#splash-loader").wait_for(state="hidden")

    def _note(self, text):
        if re.search(r"extensions/Phys|PhysEdit", text):
            self.faults.append(text)
