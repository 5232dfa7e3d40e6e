"""One state on stock weights is the stock pipeline's edit. Qwen-Image 2.1 is in tests/core."""

from dataclasses import replace

import pytest
import torch
from diffusers.pipelines.qwenimage import pipeline_qwenimage_edit, pipeline_qwenimage_edit_plus
from peft import LoraConfig
from support import pipelines
from support.editors import picture

from physedit.backbones import load_editor
from physedit.noise import seeded_noise, state_seed
from physedit.options import Options
from physedit.pictures import to_pil
from physedit.rollout import rollout

HEIGHT, WIDTH = 64, 96
SOURCE, EXTRA = picture(HEIGHT, WIDTH), picture(HEIGHT, WIDTH, seed=1)
SMALL = Options(steps=3, megapixels=HEIGHT * WIDTH / 1024**2)


def reloaded(pipeline, folder):
    pipeline.save_pretrained(folder)
    return load_editor(str(folder), device=torch.device("cpu"))


def edit(editor, options):
    """Our result, and the noise that it began with."""
    run = rollout(editor, SOURCE, "Drop it.", states=1, seed=7, options=options)
    return run.result, seeded_noise(run.states[1].latent.shape, state_seed(7, SOURCE, 1))


def mark_picture_tokens(encoder, arguments, keywords):
    """transformers 5 gives a picture its rows and columns only if it is told which tokens are the picture's."""
    return arguments, keywords | {"mm_token_type_ids": (keywords["input_ids"] == encoder.config.image_token_id).int()}


@pytest.mark.parametrize(("release", "extras"), [("first", ()), ("2509", ()), ("2511", ()), ("2511", (EXTRA,))])
def test_qwen_image_edit(release, extras, tmp_path, monkeypatch):
    stock = pipelines.qwen_image_edit(release)
    ours, noise = edit(reloaded(stock, tmp_path), replace(SMALL, references=extras, negative_prompt="blur"))
    # The pipelines insist on one megapixel.
    monkeypatch.setattr(pipeline_qwenimage_edit, "calculate_dimensions", lambda *_: (WIDTH, HEIGHT, None))
    monkeypatch.setattr(pipeline_qwenimage_edit_plus, "VAE_IMAGE_SIZE", HEIGHT * WIDTH)
    stock.text_encoder.register_forward_pre_hook(mark_picture_tokens, with_kwargs=True)
    theirs = stock(
        [to_pil(each) for each in (SOURCE, *extras)],
        "Drop it.",
        "blur",
        height=HEIGHT,
        width=WIDTH,
        num_inference_steps=3,
        latents=stock._pack_latents(noise, *noise.shape),
        output_type="pt",
    ).images
    torch.testing.assert_close(ours, theirs[0], atol=1e-5, rtol=0)


@pytest.mark.parametrize(("distilled", "extras"), [(False, ()), (True, ()), (True, (EXTRA,))])
def test_flux2_klein(distilled, extras, tmp_path):
    stock = pipelines.flux2_klein(distilled)
    ours, noise = edit(reloaded(stock, tmp_path), replace(SMALL, references=extras, steps=None if distilled else 3))
    theirs = stock(
        [to_pil(each) for each in (SOURCE, *extras)],
        "Drop it.",
        num_inference_steps=4 if distilled else 3,
        guidance_scale=1 if distilled else 5,
        latents=noise,
        output_type="pt",
    ).images
    torch.testing.assert_close(ours, theirs[0], atol=1e-5, rtol=0)


def test_a_lora_that_is_fused_and_saved_is_part_of_the_model(tmp_path):
    stock = pipelines.qwen_image_21()
    plain, _ = edit(reloaded(stock, tmp_path / "plain"), SMALL)
    stock.transformer.add_adapter(LoraConfig(r=2, target_modules=["to_k", "to_v"], init_lora_weights=False))
    stock.fuse_lora()
    stock.unload_lora_weights()
    assert (edit(reloaded(stock, tmp_path / "fused"), SMALL)[0] - plain).abs().max() > 1e-3


def test_a_distilled_qwen_image_21_steps_through_its_own_times(tmp_path):
    stock = pipelines.qwen_image_21()
    stock.register_to_config(sample_sigmas=[1.0, 0.9, 0.7, 0.4])
    ours, noise = edit(reloaded(stock, tmp_path), replace(SMALL, steps=None))
    theirs = stock(
        "Drop it.",
        to_pil(SOURCE),
        latents=noise.flatten(2).mT,
        output_resolution=(HEIGHT * WIDTH) ** 0.5,
        output_type="pt",
    ).images
    torch.testing.assert_close(ours, theirs[0, :3], atol=1e-5, rtol=0)
