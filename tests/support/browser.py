"""The system's Chromium, and the viewer as a test drives it."""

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
        self.root = page.locator(".physedit-viewer:visible")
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
