"""The nodes on a stand-in, so these run where there is no ComfyUI."""

import shutil
import subprocess
import sys

import pytest
import torch
from support.comfyui import REPOSITORY
from support.editors import CopyingEditor, picture
from support.stand_in import Blocker, StandIn

from physedit.backbones.demo import BUNDLED_MODELS, bundled_scenes
from physedit.photo import read_photo

# A saved workflow stores widget values by position, so these may only ever grow at the end.
INPUTS = {
    "PhysEditLoadCDiT": "weights model clip vae qwen_edit_release",
    "PhysEditLoadTeacher": "weights model clip vae qwen_edit_release strength",
    "PhysEditRollout": "editor image instruction states seed stages teacher options branch",
    "PhysEditOptions": "steps cfg image_cfg megapixels preset negative_prompt sampler sigmas references",
    "PhysEditPickState": "trajectory state",
    "PhysEditRestore": "original edited include protect",
}


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    return StandIn(tmp_path_factory.mktemp("stand-in"))


@pytest.fixture(scope="module")
def demo(host):
    """The inputs of a Rollout on the demo model."""
    path, instruction = next(iter(bundled_scenes().items()))
    image = read_photo(path).picture.movedim(0, -1)[None]
    return {"editor": host.run("PhysEditLoadCDiT", weights="demo")[0], "image": image, "instruction": instruction}


def batch(*pictures):
    return torch.stack(pictures).movedim(1, -1)


def test_every_node_explains_itself(host):
    manual = (REPOSITORY / "docs/nodes.md").read_text(encoding="utf-8")
    assert len(host.nodes) == 13
    for name, node in host.nodes.items():
        schema = node.define_schema()
        assert (schema.category, bool(schema.description)) == ("PhysEdit", True)
        assert all(socket.settings["tooltip"] for socket in [*schema.inputs, *getattr(schema, "outputs", [])])
        assert (REPOSITORY / f"js/docs/{name}.md").read_text(encoding="utf-8").startswith(f"# {schema.display_name}\n")
        assert name in manual


@pytest.mark.parametrize("name", INPUTS)
def test_inputs_keep_their_places(host, name):
    known = INPUTS[name].split()
    assert [socket.name for socket in host.nodes[name].define_schema().inputs][: len(known)] == known


def test_loading_the_pack_imports_nothing_heavy(tmp_path):
    script = "import sys, pathlib, support.stand_in as s; s.StandIn(pathlib.Path(sys.argv[1])); print(*sys.modules)"
    command = [sys.executable, "-c", script, tmp_path]
    loaded = subprocess.run(
        command, cwd=REPOSITORY / "tests", capture_output=True, text=True, check=True
    ).stdout.split()
    heavy = {"diffusers", "transformers", "kornia", "scipy", "accelerate", "peft", "mitsuba", "mujoco", "tensorboard"}
    assert "pack_on_a_stand_in.nodes.rolling" in loaded
    assert heavy.isdisjoint(loaded)


def test_the_demo_rolls_out_and_branches(host, demo):
    result, states, latent, trajectory = host.run("PhysEditRollout", states=4, **demo)
    assert torch.equal(states[-1:], result)
    assert torch.equal(demo["editor"].decode(latent["samples"]).movedim(1, -1), result)
    second, opening = host.run("PhysEditPickState", trajectory=trajectory, state=2)
    assert torch.equal(second, states[1:2])

    bar = host.comfy.utils.ProgressBar.return_value.update_absolute
    bar.reset_mock()
    same = host.run("PhysEditRollout", branch=opening, **demo)[1]
    assert bar.call_count == 2 * demo["editor"].defaults.steps, "only two states are sampled"
    torch.testing.assert_close(same, states)


def test_a_teacher_changes_only_the_last_state(host, demo):
    [teacher] = host.run("PhysEditLoadTeacher", weights="demo", strength=0.5)
    plain, taught = (host.run("PhysEditRollout", states=2, teacher=each, **demo)[1] for each in (None, teacher))
    assert torch.equal(plain[0], taught[0])
    assert not torch.equal(plain[1], taught[1])


def test_options_left_alone_follow_the_model(host, demo):
    [untouched], [chosen] = host.run("PhysEditOptions"), host.run("PhysEditOptions", steps=7, cfg=1.5, preset="draft")
    assert untouched.over(demo["editor"].defaults) == demo["editor"].defaults
    sampling = chosen.over(demo["editor"].defaults)
    assert (sampling.steps, sampling.cfg, sampling.preset) == (7, 1.5, "draft")


def test_states_are_picked_from_either_end(host):
    editor = CopyingEditor(lambda latest: latest / 2)
    trajectory = host.run(
        "PhysEditRollout", editor=editor, image=torch.ones(1, 64, 64, 3), instruction="Dim", states=3
    )[3]
    picked = {
        state: host.run("PhysEditPickState", trajectory=trajectory, state=state) for state in (0, 1, 3, -1, -2, -4)
    }
    assert [image.mean() for image, _ in picked.values()] == pytest.approx([1, 0.5, 0.125, 0.125, 0.25, 1], abs=1e-5)
    assert isinstance(picked[0][1], Blocker)
    for state in (4, -5):
        with pytest.raises(host.error, match=f"no state {state}. .* to 3"):
            host.run("PhysEditPickState", trajectory=trajectory, state=state)


def test_an_odd_size_comes_back_whole_with_its_corners_in_place(host):
    original = picture(333, 501)
    for rows in (slice(12), slice(-12, None)):
        original[:, rows, :12] = original[:, rows, -12:] = 1
    patch = slice(None), slice(100, 150), slice(150, 250)

    def paint(latest):
        latest = latest.clone()
        latest[0][patch] = 0
        return latest

    edited = host.run("PhysEditRollout", editor=CopyingEditor(paint, 0.1), image=batch(original), instruction="Paint")[
        0
    ]
    assert edited.shape[1:3] == (256, 400)
    assert edited[0, [2, 2, -3, -3], [2, -3, 2, -3]].min() > 0.95
    restored, change, report = host.run("PhysEditRestore", original=batch(original), edited=edited)
    assert torch.equal(restored[change == 0], batch(original)[change == 0])
    assert 0.03 < change.mean() < 0.2
    assert restored[0, 160, 250].max() < 0.05
    assert "of the picture changed" in report


def test_restore_pairs_batches_and_masks(host):
    original = picture(96, 96)
    edits = original.repeat(2, 1, 1, 1)
    edits[0, :, 10:30, 10:30] = edits[1, :, 60:80, 60:80] = 1
    protect = torch.zeros(1, 96, 96)
    protect[:, :48] = 1
    restored, _, report = host.run("PhysEditRestore", original=batch(original), edited=batch(*edits), protect=protect)
    assert torch.equal(restored[0, :48], batch(original)[0, :48])
    assert restored[1, 70, 70].min() > 0.95
    assert len(report.splitlines()) == 2
    with pytest.raises(host.error, match="batch of 3, for 2"):
        host.run("PhysEditRestore", original=batch(*[original] * 3), edited=batch(*edits))


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({}, "Connect model, clip, vae"),
        ({"model": 1, "clip": 1}, "Connect vae"),
        ({"weights": "demo", "model": 1}, "is a whole model"),
        ({"weights": "gone.safetensors"}, "gone.safetensors: no such file"),
        ({"weights": str(BUNDLED_MODELS["demo"])}, "no such file"),
        ({"weights": "../outside.safetensors"}, "no such file"),
        ({"weights": "cut.safetensors"}, "cut.safetensors: not a whole safetensors file"),
        ({"weights": "pickle.ckpt"}, "no such file"),
    ],
)
def test_a_wrong_loader_says_what_to_do(host, inputs, message):
    for name in ("../outside.safetensors", "pickle.ckpt"):
        shutil.copy(BUNDLED_MODELS["demo"], host.weights / name)
    (host.weights / "cut.safetensors").write_bytes(BUNDLED_MODELS["demo"].read_bytes()[:1000])
    with pytest.raises(host.error, match=message):
        host.run("PhysEditLoadCDiT", **inputs)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"instruction": " \n"}, "instruction is empty"),
        ({"states": 9}, "from 1 to 8"),
        ({"states": 3, "stages": "One.\nTwo."}, "2 stage prompts for 3"),
        ({"image": torch.full((1, 8, 8, 3), torch.nan)}, "NaN"),
    ],
)
def test_a_wrong_rollout_says_why(host, demo, inputs, message):
    with pytest.raises(host.error, match=message):
        host.run("PhysEditRollout", **demo | inputs)


def test_a_replaced_weights_file_is_loaded_again(host):
    loader, path = host.nodes["PhysEditLoadCDiT"], host.weights / "mine.safetensors"
    path.write_bytes(b"first")
    before = loader.fingerprint_inputs(weights=path.name)
    assert loader.fingerprint_inputs(weights=path.name) == before
    shutil.copy(BUNDLED_MODELS["demo"], path)
    assert loader.fingerprint_inputs(weights=path.name) != before
    assert host.run("PhysEditLoadCDiT", weights=path.name)[0].name == "mine"
