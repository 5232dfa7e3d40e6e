"""What happens to pictures on their way through ComfyUI's models."""

import copy
from importlib import import_module
from itertools import combinations

import pytest
import torch
from support.editors import picture


def test_no_two_states_or_chained_runs_share_noise(load, roll, passes):
    editor = load("omnigen2")
    calls, plain = passes(editor), {"steps": 1, "cfg": 1, "image_cfg": 1, "states": 2}
    roll(editor, image=roll(editor, **plain)[0], **plain)
    assert len(calls) == 4
    for first, second in combinations((call["latents"].flatten() for call in calls), 2):
        assert torch.cosine_similarity(first, second, dim=0).abs() < 0.15


@pytest.mark.parametrize("size", [(667, 1001), (1080, 1920), (37, 5)])
def test_any_size_shares_one_grid_and_loses_no_edge(load, roll, passes, monkeypatch, size):
    editor = load("qwen-image-edit")
    calls, cropped, crop = passes(editor), [], editor.vae.vae_encode_crop_pixels

    def watched(pixels):
        cropped.append(crop(pixels).shape != pixels.shape)
        return crop(pixels)

    monkeypatch.setattr(editor.vae, "vae_encode_crop_pixels", watched)
    result, states, _, [trajectory] = roll(editor, image=picture(*size).movedim(0, -1)[None], states=2, steps=1, cfg=1)
    assert cropped == [False], "the VAE encodes the source whole, and no state: history stays latent"
    assert len({latent.shape for call in calls for latent in (call["latents"], *call["ref_latents"])}) == 1
    assert result.shape[1:3] == states.shape[1:3] == trajectory.source.shape[1:]


def test_an_image_is_always_rgb(load, roll, image):
    editor = load("omnigen2")
    plain = roll(editor)[0]
    assert torch.equal(roll(editor, image=torch.cat([image, image[..., :1]], dim=-1))[0], plain)
    decode, editor.vae = editor.vae.decode, copy.copy(editor.vae)
    editor.vae.decode = lambda latents: torch.nn.functional.pad(decode(latents), (0, 1), value=0.5)
    assert torch.equal(roll(editor)[0], plain)


def test_nan_in_state_2_stops_the_rollout(comfyui, load, roll, passes):
    editor = load("qwen-image-edit")
    calls = passes(editor)
    spoil = lambda _, __, output: output * torch.nan if len(calls) == 2 else output  # noqa: E731
    editor.model.model.diffusion_model.register_forward_hook(spoil)
    with pytest.raises(comfyui.error, match=r"State 2 .* fp16 and sage attention"):
        roll(editor, states=3, steps=1, cfg=1)
    assert len(calls) == 2


@pytest.mark.parametrize("causal", [False, True])
def test_a_batch_is_independent_edits(load, roll, causal):
    editor = load("qwen-image-edit", causal=causal)
    red_and_blue = torch.eye(3)[[0, 2], None, None].expand(2, 64, 96, 3)
    together = roll(editor, image=red_and_blue, states=2)
    alone = [roll(editor, image=each[None], states=2) for each in red_and_blue]
    assert torch.equal(together[1], torch.cat([each[1] for each in alone]))
    assert torch.equal(together[2]["samples"], torch.cat([each[2]["samples"] for each in alone]))


def test_nothing_of_a_cancelled_edit_reaches_the_next(load, roll, image):
    editor, manager = load("omnigen2", causal=True), import_module("comfy.model_management")
    before = roll(editor, states=2)[0]
    network, calls = editor.model.model.diffusion_model, iter(range(99))
    with (
        network.register_forward_hook(lambda *_: manager.interrupt_current_processing(next(calls) == 8)),
        pytest.raises(manager.InterruptProcessingException),
    ):
        roll(editor, image=1 - image, states=2)
    assert torch.equal(roll(editor, states=2)[0], before)


@pytest.mark.parametrize("causal", [False, True])
def test_a_branch_keeps_its_states_and_samples_only_the_rest(comfyui, load, roll, passes, causal):
    editor, plain = load("qwen-image-edit", causal=causal), {"steps": 1, "cfg": 1}
    _, states, _, trajectory = roll(editor, states=3, **plain)
    opening = comfyui.run("PhysEditPickState", trajectory=trajectory, state=2)[1]
    assert torch.equal(roll(editor, branch=opening, **plain)[1], states)
    calls = passes(editor)
    other = roll(editor, branch=opening, instruction="Lift it.", **plain)[1]
    assert len(calls) == (4 if causal else 1), "one step, after three writes if there is a cache"
    assert torch.equal(other[:2], states[:2])
    assert not torch.equal(other[2], states[2])


def test_the_teacher_is_the_stock_model_at_its_strength(comfyui, load, roll, passes):
    teacher = load("qwen-image-edit", node="PhysEditLoadTeacher", strength=0.25)
    editor = load("qwen-image-edit", causal=True, model=teacher.editor.model)
    plain, calls, outputs = roll(editor, states=2)[3][0], passes(editor), []
    editor.model.model.diffusion_model.register_forward_hook(lambda *call: outputs.append(call[2]))
    corrected = roll(editor, states=2, teacher=teacher)[2]["samples"]
    scaled, last = editor.model.model.process_latent_in, calls[-1]
    noise = (last["latents"] - 0.75 * scaled(plain.states[2].latent)) / 0.25
    assert noise.std() == pytest.approx(1, abs=0.1)
    torch.testing.assert_close(last["ref_latents"], [scaled(plain.states[0].latent)])
    torch.testing.assert_close(scaled(corrected), last["latents"] - 0.25 * outputs[-1])
    assert editor.model.model.current_weight_patches_uuid == teacher.editor.model.patches_uuid, "the adapter is off"
    with pytest.raises(comfyui.error, match="another latent space"):
        roll(editor, teacher=load("flux2-klein", node="PhysEditLoadTeacher"))
