"""Real editors' outputs, and the simulator's true edits."""

import json
from io import BytesIO

import pytest
import torch
from PIL import Image
from torch.nn.functional import adaptive_avg_pool2d, interpolate

from physedit.cli import main
from physedit.photo import read_photo
from physedit.pictures import from_pil, resize, size_of, to_pil
from physedit.restore import restore
from physedit.training.evaluation.simulated import evaluate, summarise
from physedit.training.simulator.scoring import result_path

LOCAL = ["bike", "pillow", "plant", "balloons", "cabin", "straw", "water", "vase", "cake", "berries"]


def pair(shared, name):
    return [read_photo(shared / "real-edits" / name / f"{side}.jpg").picture for side in ("original", "edited")]


def mistreated(picture):
    """Smaller, warmer, off centre and recompressed."""
    picture = resize(picture[:, 9:, :-14], (600, 600)) ** 0.95 * torch.tensor([1.0, 0.98, 0.94])[:, None, None]
    to_pil(picture).save(file := BytesIO(), "JPEG", quality=60)
    return from_pil(Image.open(file))


@pytest.mark.parametrize(("name", "harsh"), [(name, False) for name in LOCAL] + [(name, True) for name in LOCAL[:2]])
def test_a_local_edit_is_kept_and_the_rest_is_exact(shared, name, harsh):
    original, edited = pair(shared, name)
    cases = json.loads((shared / "real-edits" / "cases.json").read_text())
    grid = next(case["grid"] for case in cases if case["name"] == name)
    changed, untouched = (torch.tensor([[cell == mark for cell in row] for row in grid]) for mark in "#.")
    background = interpolate(untouched[None, None].float(), size_of(original), mode="nearest-exact")[0, 0] > 0
    result = restore(original, mistreated(edited) if harsh else edited)
    assert (adaptive_avg_pool2d(result.change[None], 24)[0][changed] > 0.9).float().mean() >= 0.95
    assert (result.picture == original).all(0)[background].float().mean() >= 0.95


@pytest.mark.parametrize("name", ["street-lamp", "lamp-on", "lamp-colour"])
def test_new_light_is_kept(shared, name):
    original, edited = pair(shared, name)
    result = restore(original, edited)
    # Cells this wide hide the editor's 4 % zoom.
    before, after, ours = (adaptive_avg_pool2d(picture, 8) for picture in (original, edited, result.picture))
    lit = (after - before).abs().amax(0) > 0.08
    assert (ours - after)[:, lit].abs().mean() < 0.4 * (before - after)[:, lit].abs().mean()
    assert 0.05 < result.report.changed < 0.7


@pytest.mark.parametrize("name", ["summer", "chair"])
def test_a_picture_that_was_redrawn_comes_back_whole(shared, name):
    original, edited = pair(shared, name)
    assert torch.equal(restore(original, edited).picture, resize(edited, size_of(original)))


@pytest.mark.parametrize("noise", [0, 0.008])
def test_true_edits_of_every_simulated_category_pass_through(scenes, noise):
    truths = (read_photo(result_path(folder)).picture for folder in scenes)

    def edit(source, _):
        truth = next(truths)
        grain = torch.randn(truth.shape, generator=torch.Generator().manual_seed(0))
        result = restore(source, (truth + noise * grain).clamp(0, 1))
        assert (result.report.shift, result.report.zoom) == ((0, 0), (1, 1))
        return result.picture

    scores = evaluate(edit, scenes)
    assert len(summarise(scores)["categories"]) == 8
    assert summarise(scores)["acc"] == 100
    assert max(scene.error for scene in scores) < 0.05


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    out = tmp_path_factory.mktemp("scenes")
    assert main(["data", "simulate", "--out", str(out), "--count", "8", "--states", "1", "--workers", "1"]) == 0
    return sorted(out.glob("seed*"))
