import copy
from dataclasses import replace

import pytest
import torch
from support import pipelines
from support.editors import picture

from physedit import cache, history
from physedit.backbones import load_editor
from physedit.backbones.interception import checkpoint_with_hook
from physedit.errors import PhysEditError
from physedit.noise import seeded_noise, state_seed
from physedit.options import Options
from physedit.pictures import to_pil
from physedit.rollout import rollout

SMALL = Options(steps=3, megapixels=64 * 96 / 1024**2)
SOURCE = picture(64, 96)


@pytest.fixture(scope="module")
def editor(tmp_path_factory):
    folder = tmp_path_factory.mktemp("qwen21")
    pipelines.qwen_image_21().save_pretrained(folder)
    return load_editor(str(folder), device=torch.device("cpu"))


def dense(editor):
    """The same weights with every frame as a reference: the model's own block-causal pass, with no hook."""
    twin = copy.copy(editor)
    twin.history = "native"
    return twin


def distance_from_dense(editor, **settings):
    runs = [rollout(each, SOURCE, "Drop it.", states=4, **settings) for each in (editor, dense(editor))]
    return max(
        (ours.latent - theirs.latent).abs().max() for ours, theirs in zip(*(run.states for run in runs), strict=True)
    )


@pytest.mark.parametrize(
    "settings",
    [
        {"options": SMALL},
        {"options": replace(SMALL, cfg=2, image_cfg=1.5, negative_prompt="blur")},
        {"options": replace(SMALL, references=(picture(64, 64, seed=1),))},
        {"options": replace(SMALL, cfg=2), "stages": ["It tips.", "It slides off.", "It falls.", "It tips."]},
    ],
    ids=["plain", "guided", "extra reference", "stages"],
)
def test_cached_rollout_equals_the_dense_pass(editor, settings):
    assert distance_from_dense(editor, **settings) < 1e-5


def test_wrong_positions_would_show(editor, monkeypatch):
    monkeypatch.setattr(history.History, "_stride", 1)
    assert distance_from_dense(editor, options=SMALL) > 1e-2


def test_a_wrong_mask_would_show(editor, monkeypatch):
    monkeypatch.setattr(history, "Write", lambda _, *rest: cache.Write(cache.KVCache(), *rest))
    assert distance_from_dense(editor, options=SMALL) > 1e-2


@pytest.mark.parametrize("cfg", [1, 3])
def test_one_state_equals_the_stock_pipeline(editor, cfg):
    ours = rollout(editor, SOURCE, "Drop it.", states=1, seed=7, options=replace(SMALL, cfg=cfg))
    noise = seeded_noise(ours.states[1].latent.shape, state_seed(7, SOURCE, 1))
    theirs = editor.pipeline(
        "Drop it.",
        to_pil(SOURCE),
        negative_prompt="" if cfg > 1 else None,
        true_cfg_scale=cfg,
        num_inference_steps=3,
        latents=noise.flatten(2).mT,
        output_resolution=(64 * 96) ** 0.5,
        output_type="pt",
    ).images
    assert theirs.shape[1] == 4
    torch.testing.assert_close(ours.result, theirs[0, :3], atol=1e-5, rtol=0)


@pytest.mark.parametrize("checkpointing", [False, True])
def test_gradients_through_the_cache_equal_the_dense_pass(checkpointing):
    from physedit.backbones.qwen_image_21 import QwenImage21

    editor = QwenImage21("tiny", pipelines.qwen_image_21())
    with torch.no_grad():
        prompt = editor.embed("Drop it.", [SOURCE])
    source, *states, noisy = torch.randn(4, 1, 8, 4, 6)

    def gradients(each):
        past = history.History(each, source)
        for state in states:
            past.append(state)
        loss = each.predict(noisy, 0.6, past.context(prompt, noisy.shape)).square().mean()
        return torch.autograd.grad(loss, list(each.network.requires_grad_().parameters()))

    editor.network.requires_grad_()
    expected = gradients(dense(editor))
    if checkpointing:
        editor.network.enable_gradient_checkpointing(checkpoint_with_hook)
    torch.testing.assert_close(gradients(editor), expected, atol=1e-5, rtol=1e-4)


def test_draft_states_have_half_the_side_and_the_result_is_whole(editor):
    options = Options(steps=10, megapixels=128**2 / 1024**2, preset="draft")
    totals = set()
    run = rollout(editor, SOURCE[:, :, :64], "Drop it.", states=3, options=options, progress=lambda _, n: totals.add(n))
    assert [state.latent.shape[-1] for state in run.states] == [8, 4, 4, 8]
    assert {state.picture.shape for state in run.states} == {(3, 128, 128)}
    assert totals == {8 + 8 + 10}


def test_an_offloaded_cache_gives_the_same_picture(editor, monkeypatch):
    expected = rollout(editor, SOURCE, "Drop it.", states=3, options=SMALL).result
    monkeypatch.setattr(editor, "must_offload", lambda tokens: True)
    torch.testing.assert_close(rollout(editor, SOURCE, "Drop it.", states=3, options=SMALL).result, expected)


def test_cancelling_frees_the_cache_and_leaves_no_trace(editor, monkeypatch):
    expected = rollout(editor, SOURCE, "Drop it.", states=2, options=SMALL).result
    hooks, predict = [], editor.predict
    monkeypatch.setattr(editor, "predict", lambda *call: hooks.append(call[2].hook) or predict(*call))

    def cancel(done, total):
        if done == 5:
            assert hooks[-1].cache.bytes_on(torch.device("cpu")) > 0
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        rollout(editor, picture(64, 96, seed=3), "Lift it.", states=3, options=SMALL, progress=cancel)
    assert hooks[-1].cache.bytes_on(torch.device("cpu")) == 0
    assert torch.equal(rollout(editor, SOURCE, "Drop it.", states=2, options=SMALL).result, expected)


def test_a_branch_with_nothing_changed_repeats_the_original(editor):
    whole = rollout(editor, SOURCE, "Drop it.", states=3, options=SMALL)
    branch = rollout(editor, SOURCE, "Drop it.", options=SMALL, branch=replace(whole, states=whole.states[:2]))
    torch.testing.assert_close(branch.result, whole.result)


def test_an_attention_backend_that_skips_the_hook_is_refused(editor, monkeypatch):
    module = "diffusers.models.transformers.transformer_qwenimage21.dispatch_attention_fn"
    monkeypatch.setattr(module, lambda query, *_, **__: query)
    with pytest.raises(PhysEditError, match="attention backend"):
        rollout(editor, SOURCE, "Drop it.", options=SMALL)
