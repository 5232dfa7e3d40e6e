import json

import pytest
import torch
from PIL import Image
from support.judges import ScriptedJudge
from support.wan import tiny_wan

from physedit.checks import Check
from physedit.errors import PhysEditError
from physedit.training.data.distill import Recipe, distill
from physedit.training.data.manifest import read_manifest
from physedit.training.data.survey import require_samples
from physedit.training.data.wan import A14B, Wan
from physedit.trajectory import load_trajectory

RECIPE = Recipe("wan", "judge", states=4, seed=0, overrides={})
QUICK = {"steps": 2, "frames": 9, "megapixels": 0.003}


class SlidingWan:
    """Slides a white block to the right, or leaves it still if the instruction says so."""

    settings = A14B

    def __init__(self, stop_after=None):
        self.made, self.stop_after = [], stop_after

    def fit(self, photo):
        return photo

    def animate(self, source, instruction, seed):
        if len(self.made) == self.stop_after:
            raise KeyboardInterrupt
        self.made.append(instruction)
        clip = source.repeat(9, 1, 1, 1)
        for index in range(0 if "still" in instruction else 9):
            clip[index, :, 20:44, : 4 * index] = 1
        return clip


@pytest.fixture
def manifest(tmp_path):
    Image.linear_gradient("L").resize((96, 64)).point(lambda level: level // 2).save(tmp_path / "room.png")
    rows = ["Slide it,motion,", "Slide it far,motion,Is it wet? yes", "Keep it still,motion,", "Push it,push,"]
    (path := tmp_path / "photos.csv").write_text(
        "instruction,category,checks,image\n" + ",room.png\n".join([*rows, ""])
    )
    return path


def run(manifest, wan, recipe=RECIPE, replies=("Is there a block? yes",), **shards):
    judge = ScriptedJudge(lambda pictures, question: "block" in question, replies)
    return distill(read_manifest(manifest), manifest.parent / "data", recipe, lambda: (wan, judge), **shards)


def test_only_clips_whose_last_frame_passes_every_check_are_kept(manifest, tmp_path):
    report = run(manifest, SlidingWan())

    samples = {sample.record.instruction: sample.folder for sample in require_samples(tmp_path / "data")}
    assert set(samples) == {"Slide it", "Push it"}
    assert report.categories["motion"] == {"kept": 1, "rejected": 2, "waiting": 0, "yield": pytest.approx(100 / 3)}
    assert report.total["yield"] == 50
    kept = load_trajectory(samples["Slide it"])
    assert [int((state.picture[0, 30] == 1).sum()) for state in kept.states] == [0, 8, 16, 24, 32]
    assert kept.checks == (Check("Is there a block?"),)
    assert kept.states[-1].verdicts[0].outcome == "pass"


def test_a_stopped_run_resumes_and_never_pays_for_a_rejected_clip_again(manifest):
    with pytest.raises(KeyboardInterrupt):
        run(manifest, SlidingWan(stop_after=3))
    run(manifest, resumed := SlidingWan())
    assert resumed.made == ["Push it"]
    assert distill(read_manifest(manifest), manifest.parent / "data", RECIPE, load=pytest.fail).total["waiting"] == 0


def test_shards_share_out_the_rows(manifest):
    first, second = SlidingWan(), SlidingWan()
    assert run(manifest, first, shard=0, shards=2).total["waiting"] == 2
    assert run(manifest, second, shard=1, shards=2).total["waiting"] == 0
    assert (first.made, second.made) == (["Slide it", "Keep it still"], ["Slide it far", "Push it"])


def test_a_new_photo_is_redone_but_other_settings_replace_nothing(manifest, tmp_path):
    run(manifest, SlidingWan())
    with pytest.raises(PhysEditError, match="made with states 4, not 2"):
        run(manifest, SlidingWan(), Recipe("wan", "judge", states=2, seed=0, overrides={}))
    Image.open(tmp_path / "room.png").rotate(180).save(tmp_path / "room.png")
    run(manifest, again := SlidingWan())
    assert len(again.made) == 4


def test_bad_rows_cost_no_clip_and_stop_nothing(manifest, tmp_path):
    (tmp_path / "corrupt.png").write_text("no picture")
    with manifest.open("a") as file:
        file.write("Tip it,,,absent.png\nTip it,,,corrupt.png\n,,,room.png\n")
    report = run(manifest, wan := SlidingWan(), replies=("I like turtles",))
    assert wan.made == ["Slide it far"]
    assert len(report.problems) == 6
    assert sum("no usable checks" in problem for problem in report.problems) == 3


@pytest.mark.parametrize(
    ("five_b", "settings", "size"), [(False, (40, 3.5, 81), (480, 832)), (True, (50, 5, 121), (736, 1248))]
)
def test_each_model_gets_its_makers_settings_and_animates(five_b, settings, size):
    wan = Wan(tiny_wan(five_b))
    assert (wan.settings.steps, wan.settings.guidance, wan.settings.frames) == settings
    assert wan.pipeline.scheduler.config.flow_shift == 5
    assert wan.fit(torch.rand(3, 60, 104)).shape[1:] == size

    wan = Wan(wan.pipeline, **QUICK)
    source = wan.fit(torch.rand(3, 60, 104))
    clip, same, other = (wan.animate(source, "Tip the cup", seed) for seed in (1, 1, 2))
    assert clip.shape == (9, *source.shape)
    assert torch.equal(clip, same)
    assert not torch.equal(clip, other)


@pytest.mark.parametrize("flags", [("--frames", 80), ("--shard", 2, "--shards", 2), ("--states", 9), ("--steps", 0)])
def test_bad_numbers_are_refused_before_any_model_loads(manifest, tmp_path, physedit, flags):
    status, _, errors = physedit(
        "data", "distill", manifest, "--out", tmp_path, "--model", "x", "--verifier", "x", *flags
    )
    assert (status, errors.count("\n")) == (1, 1)
    assert str(flags[1]) in errors


def test_distill_runs_on_a_tiny_wan_pipeline_with_a_real_judge(manifest, tmp_path, physedit):
    tiny_wan().save_pretrained(tmp_path / "wan")
    manifest.write_text("image,instruction,checks\nroom.png,Dim the light,Is there an elephant? no\n")
    flags = [word for name, value in QUICK.items() for word in (f"--{name}", value)]
    models = "--model", tmp_path / "wan", "--verifier", "HuggingFaceTB/SmolVLM-256M-Instruct"

    status, output, _ = physedit("data", "distill", manifest, "--out", tmp_path / "data", *models, *flags, "--json")

    assert (status, json.loads(output)["kept"]) == (0, 1)
    [sample] = require_samples(tmp_path / "data")
    assert (len(sample.record.states), sample.size) == (5, (48, 64))
    assert sample.record.states[-1].verdicts[0].p_yes < 0.5
