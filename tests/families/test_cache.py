"""The cache of a bidirectional model with a cDiT adapter. Qwen-Image 2.1's own is proved in tests/core."""

from dataclasses import replace

import pytest
import torch
from families.dense import LAYOUTS, dense
from peft import LoraConfig
from support.editors import picture

from physedit import cache, history
from physedit.backbones.interception import checkpoint_with_hook
from physedit.families import FLUX2_KLEIN
from physedit.options import Options
from physedit.rollout import rollout

GUIDED = Options(steps=2, cfg=2, image_cfg=1.5, negative_prompt="blur", megapixels=32 * 64 / 1024**2)
SOURCE = picture(32, 64)


def causal(editor):
    if editor.history != "prefix":
        editor.history = "blind"
    if editor.family is FLUX2_KLEIN:
        # In fp32 this tiny model's rounding alone reaches 2e-5, and most of its 512 words are padding.
        editor.network.double()
        embed = editor.embed
        editor.embed = lambda text, pictures: {"text": embed(text, pictures)["text"][:, : 20 + len(text)]}
    return editor


@pytest.fixture(scope="module", params=LAYOUTS)
def editor(request, load):
    return causal(load(request.param))


def latents(editor, options=GUIDED, **settings):
    run = rollout(editor, SOURCE, "Drop it.", states=3, options=options, **settings)
    return torch.cat([state.latent for state in run.states])


@pytest.fixture(scope="module")
def expected(editor):
    return latents(dense(editor))


def test_a_guided_rollout_equals_the_dense_pass(editor, expected):
    assert (latents(editor) - expected).abs().max() < 1e-5


def test_stage_prompts_of_other_lengths_share_one_cache(editor):
    settings = {"stages": ["It tips.", "It slides off the edge.", "Down."], "options": replace(GUIDED, image_cfg=1)}
    assert (latents(editor, **settings) - latents(dense(editor), **settings)).abs().max() < 1e-5


def test_wrong_positions_would_show(editor, expected, monkeypatch):
    monkeypatch.setattr(history.History, "_stride", editor.family.stride + 1)
    assert (latents(editor) - expected).abs().max() > 1e-3


def test_a_wrong_mask_would_show(editor, expected, monkeypatch):
    monkeypatch.setattr(history, "Write", lambda _, *rest: cache.Write(cache.KVCache(), *rest))
    assert (latents(editor) - expected).abs().max() > 1e-3


def test_an_offloaded_cache_gives_the_same_states(editor, expected, monkeypatch):
    monkeypatch.setattr(editor, "must_offload", lambda tokens: True)
    assert (latents(editor) - expected).abs().max() < 1e-5


@pytest.mark.parametrize("family", [*LAYOUTS, "qwen-image-2.1"])
def test_a_stock_lora_works_with_the_cache(load, family, tmp_path):
    maker, editor = load(family).network, causal(load(family))
    torch.manual_seed(0)
    maker.add_adapter(LoraConfig(r=2, lora_alpha=1, target_modules=["to_k", "to_v"], init_lora_weights=False))
    maker.save_lora_adapter(tmp_path)
    options = replace(GUIDED, steps=1, image_cfg=1)
    plain = latents(editor, options)
    editor.network.load_lora_adapter(tmp_path, prefix=None, weight_name="pytorch_lora_weights.safetensors")
    adapted = latents(editor, options)
    assert (adapted - plain).abs().max() > 1e-2
    assert (adapted - latents(dense(editor), options)).abs().max() < 1e-5


@pytest.mark.parametrize("family", LAYOUTS)
def test_gradients_through_the_cache_equal_the_dense_pass(load, family):
    editor = causal(load(family))
    prompt, source = editor.embed("Drop it.", [SOURCE]), editor.encode(SOURCE[None])
    *states, noisy = torch.randn(3, *source.shape, generator=torch.Generator().manual_seed(0))
    weights = list(editor.network.requires_grad_().parameters())

    def gradients(each):
        past = history.History(each, source)
        for state in states:
            past.append(state)
        loss = each.predict(noisy, 0.6, past.context(prompt, noisy.shape)).square().mean()
        return torch.autograd.grad(loss, weights, materialize_grads=True)

    expected = gradients(dense(editor))
    torch.testing.assert_close(gradients(editor), expected, atol=1e-5, rtol=1e-4)
    editor.network.enable_gradient_checkpointing(checkpoint_with_hook)
    torch.testing.assert_close(gradients(editor), expected, atol=1e-5, rtol=1e-4)
