"""The standalone page, opened from disk in a real browser and judged by its pixels where it can be."""

import io
import shutil

import pytest
from PIL import Image
from playwright.sync_api import expect
from support.browser import ViewerOnPage

from physedit.backbones import demo
from physedit.trajectory import save_trajectory
from physedit.viewer import Entry, write_page

RED, GREEN, BLUE, YELLOW = (200, 0, 0), (0, 200, 0), (0, 0, 200), (200, 200, 0)


@pytest.fixture
def page(browser):
    with browser.new_context(viewport={"width": 1000, "height": 600}, reduced_motion="reduce") as context:
        page, faults = context.new_page(), []
        page.on("pageerror", faults.append)
        page.on("request", lambda request: request.url.startswith(("file:", "data:")) or faults.append(request.url))
        yield page
        assert not faults


@pytest.fixture
def viewer(page, painted, tmp_path):
    rival = painted(RED, YELLOW, outcomes=("fail", "unknown"))
    save_trajectory(painted(RED, GREEN, BLUE, rivals=(rival,)), tmp_path / "cup")
    write_page(tmp_path / "cup/index.html", [Entry("cup", tmp_path / "cup")])
    page.goto((tmp_path / "cup/index.html").as_uri())
    viewer = ViewerOnPage(page)
    viewer.expect_state("Result")
    return viewer


def colours(viewer):
    """What the picture shows near its left and right sides."""
    shot = Image.open(io.BytesIO(viewer.root.locator(".visible").screenshot())).convert("RGB")
    return [shot.getpixel((int(share * shot.width), int(0.7 * shot.height))) for share in (0.2, 0.8)]


def test_scrubbing_shows_each_state_with_its_prompt(viewer):
    assert colours(viewer) == [BLUE, BLUE]
    viewer.drag(".strip", 0.9, 0.5)
    assert colours(viewer) == [GREEN, GREEN]
    expect(viewer.root.locator(".prompt")).to_have_text("remove the cup, stage 1")
    viewer.page.keyboard.press("ArrowLeft")
    assert colours(viewer) == [RED, RED]


def test_the_wipe_sets_the_source_against_any_state(viewer):
    viewer.drag(".visible", 0.1, 0.5)
    assert colours(viewer) == [RED, BLUE]
    viewer.page.keyboard.press("ArrowLeft")
    assert colours(viewer) == [RED, GREEN]
    for _ in range(8):
        viewer.divider.press("ArrowRight")
    assert colours(viewer) == [RED, RED]
    viewer.expect_state("State 1")


def test_the_mask_darkens_only_what_did_not_change(viewer):
    viewer.button("change mask").click()
    changed, unchanged = colours(viewer)
    assert changed == BLUE
    assert 0 < unchanged[2] < 60


def test_zoom_gives_each_pixel_one_of_the_screen_and_dragging_pans(viewer):
    picture = viewer.root.locator(".states img").last
    viewer.page.keyboard.press("z")
    before = picture.bounding_box()
    assert (before["width"], before["height"]) == pytest.approx((900, 600), abs=0.02)
    viewer.drag(".stage", 0.5, 0.6)
    moved = picture.bounding_box()["x"] - before["x"]
    assert moved == pytest.approx(viewer.stage.bounding_box()["width"] / 10, abs=1)


def test_playing_loops_until_it_is_paused(viewer):
    viewer.page.clock.install()
    viewer.page.clock.pause_at("2100-01-01")
    viewer.page.keyboard.press("Space")
    for name, stay in [("Source", 1000), ("State 1", 450), ("Result", 1000), ("Source", 0)]:
        viewer.expect_state(name)
        viewer.page.clock.run_for(stay)
    viewer.button("Play").click()
    viewer.page.clock.run_for(1200)
    viewer.expect_state("Source")


def test_a_rival_can_be_wiped_against_the_best(viewer):
    viewer.button("Rival 1").click()
    expect(viewer.root.locator(".standing")).to_have_text("0 of 2 passed")
    viewer.button("against the best").click()
    assert colours(viewer) == [BLUE, YELLOW]


def test_verdicts_have_signs_and_words(viewer):
    viewer.page.keyboard.press("ArrowDown")
    cells = viewer.root.get_by_role("cell")
    words = [cell.get_attribute("aria-label").split(",")[0] for cell in cells.all()]
    assert words == ["Fails", "Fails", "Passes", "Unknown"]
    assert len({path.get_attribute("d") for path in cells.locator("path").all()}) == 3
    expect(viewer.root.get_by_role("row").last).to_contain_text("The source passes too")
    cells.first.click()
    viewer.expect_state("Source")


def test_a_seed_keeps_all_its_digits(viewer):
    expect(viewer.root.locator("footer")).to_contain_text(f"seed {2**64 - 1}")


def test_full_screen(viewer):
    viewer.page.keyboard.press("f")
    viewer.page.wait_for_function("document.fullscreenElement?.className === 'physedit-viewer'")
    assert viewer.root.bounding_box()["x"] == 0


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_text_stands_out_in_both_themes(viewer, scheme):
    viewer.page.emulate_media(color_scheme=scheme)
    levels = Image.open(io.BytesIO(viewer.root.get_by_role("heading").screenshot())).convert("L")
    darkest, lightest = levels.getextrema()
    assert lightest - darkest > 150
    assert (levels.getpixel((0, 0)) > 128) == (scheme == "light")


def test_the_picture_and_every_tool_fit_at_any_size(viewer):
    viewer.page.keyboard.press("ArrowDown")
    for width, height in [(240, 270), (240, 900), (400, 400), (520, 360), (1600, 300), (1900, 1000)]:
        viewer.page.set_viewport_size({"width": width, "height": height})
        outer, stage = viewer.root.bounding_box(), viewer.stage.bounding_box()
        assert stage["height"] > 0.3 * outer["height"], (width, height)
        for tool in viewer.root.locator(".tools button").all():
            box = tool.bounding_box()
            assert box["x"] + box["width"] <= outer["x"] + outer["width"], (width, height)


def test_users_text_stays_text(page, painted, tmp_path):
    text = "</script></title><script>document.body.remove()</script><img src=x onerror=alert(1)> {{7*7}} =SUM(1) 影"
    save_trajectory(painted(RED, BLUE, instruction=text), tmp_path / "cup")
    write_page(tmp_path / "index.html", [Entry(text, tmp_path / "cup"), Entry("bad", error=text)], title=text)
    page.goto((tmp_path / "index.html").as_uri())
    assert page.title() == text
    for part in ["h1", "h2", "nav a:first-child", ".prompt", ".checks"]:
        expect(page.locator(part)).to_contain_text(text)
    page.keyboard.press("PageDown")
    expect(ViewerOnPage(page).message).to_contain_text(text)
    expect(page.locator("img[src=x]")).to_have_count(0)


def test_a_batch_keeps_its_order_and_survives_odd_names_damage_and_a_move(page, painted, tmp_path):
    old, new, name = tmp_path / "old", tmp_path / "new", "javascript:50% #1? é"
    save_trajectory(painted(RED, GREEN), old / name)
    shutil.copy(old / name / "state_1.png", old / f"{name}.png")
    entries = [
        Entry("z", error="z.jpg: cut short."),
        Entry(name, old / name, old / f"{name}.png"),
        Entry("a", old / "a"),
    ]
    write_page(old / "index.html", entries)
    old.rename(new)
    page.goto((new / "index.html").as_uri())
    viewer, links = ViewerOnPage(page), page.locator("nav a")
    expect(links).to_have_text(["zNot edited", f"{name}2 of 2 passed", "aNot edited"])
    expect(viewer.message).to_contain_text("cut short")
    links.nth(1).click()
    viewer.expect_state("Result")
    assert colours(viewer) == [GREEN, GREEN]
    assert page.get_by_text("full-size").evaluate("link => link.href") == (new / f"{name}.png").as_uri()
    links.nth(2).click()
    expect(viewer.message).to_contain_text("trajectory.json")


def test_a_missing_picture_is_reported(viewer, tmp_path):
    (tmp_path / "cup/state_1.png").unlink()
    viewer.page.reload()
    expect(viewer.message).to_contain_text("run the edit again")


def test_a_small_picture_is_enlarged_without_blur(page, painted, tmp_path):
    save_trajectory(painted(RED, BLUE, size=(4, 4)), tmp_path / "cup")
    write_page(tmp_path / "index.html", [Entry("cup", tmp_path / "cup")])
    page.goto((tmp_path / "index.html").as_uri())
    viewer = ViewerOnPage(page)
    viewer.button("change mask").click()
    shot = Image.open(io.BytesIO(viewer.root.locator(".visible").screenshot()))
    assert len({shot.getpixel((x, shot.height // 2)) for x in range(2, shot.width - 2)}) == 2


def test_the_demo_command_writes_a_page_of_its_scenes_and_can_run_again(page, physedit, tmp_path, monkeypatch):
    scenes = dict(list(demo.bundled_scenes().items())[:2])
    monkeypatch.setattr(demo, "bundled_scenes", lambda: scenes)
    for _ in range(2):
        status, printed, _ = physedit("demo", "--out", tmp_path)
        assert status == 0
    assert str(tmp_path / "index.html") in printed
    page.goto((tmp_path / "index.html").as_uri())
    expect(page.locator("nav a")).to_have_text(list(scenes.values()))
    ViewerOnPage(page).expect_state("Result")


@pytest.mark.parametrize("name", ["index.html", "sheet.png"])
def test_the_demo_command_leaves_a_users_own_file_alone(physedit, tmp_path, name):
    (tmp_path / name).write_text("mine")
    status, _, error = physedit("demo", "--out", tmp_path)
    assert status == 1
    assert f"{name}: already exists" in error
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]
