"""Stock weights: the nodes against ComfyUI's own graphs."""

from importlib import import_module

import pytest
import torch
from support.editors import picture
from support.stock_graphs import TEMPLATES, stock_edit

from physedit.noise import state_seed


def compare(comfyui, roll, image, family, ours, theirs, patch=lambda model: model):
    """The largest difference between one state and the stock graph, in the picture or the latent."""
    model, clip, vae = comfyui.run("TinyLoader", family=family)
    parts = patch(model), clip, vae
    [editor] = comfyui.run("PhysEditLoadCDiT", model=parts[0], clip=clip, vae=vae)
    result, _, latent, _ = roll(editor, seed=7, **ours)
    seed = state_seed(7, image[0].movedim(-1, 0), 1)
    stock_result, stock_latent = stock_edit(comfyui, family, parts, image, "Drop it.", seed, **theirs)
    assert result.shape == stock_result.shape == image.shape
    scale = stock_latent["samples"].abs().max()
    return max((result - stock_result).abs().max(), (latent["samples"] - stock_latent["samples"]).abs().max() / scale)


@pytest.mark.parametrize("family", TEMPLATES)
def test_one_state_with_no_settings_equals_the_template(comfyui, roll, image, family):
    assert compare(comfyui, roll, image, family, {"steps": 0}, {}) < 2e-5


@pytest.mark.parametrize("sampler", ["uni_pc", "euler_ancestral", "euler_cfg_pp"])
def test_any_sampler_and_sigmas(comfyui, roll, image, sampler):
    sigmas = torch.tensor([0.99, 0.7, 0.2, 0])
    [chosen] = comfyui.run("KSamplerSelect", sampler_name=sampler)
    ours = {"sampler": chosen, "sigmas": sigmas, "cfg": 2, "negative_prompt": "blur"}
    theirs = {"sampler": sampler, "sigmas": sigmas.clone(), "cfg": 2, "negative": "blur"}
    assert compare(comfyui, roll, image, "flux2-klein", ours, theirs) < 1e-5
    assert sigmas[-1] == 0


def test_image_guidance_acts_at_cfg_1(comfyui, roll, image):
    settings = {"steps": 2, "cfg": 1, "image_cfg": 3}
    assert compare(comfyui, roll, image, "omnigen2", settings, settings) < 1e-5


def test_the_users_shift_and_cfg_nodes_replace_the_templates(comfyui, load, roll):
    plain = load("qwen-image-edit")
    [shifted] = comfyui.run("ModelSamplingAuraFlow", model=plain.model, shift=9)
    assert load("qwen-image-edit", model=shifted).schedule(2, (8, 8)).tolist() == pytest.approx([1, 0.9, 0])
    [normed] = comfyui.run("CFGNorm", model=plain.model, strength=0.5)
    once = roll(load("qwen-image-edit", model=normed), steps=1)[3][0].states[1].latent
    whole, scaled = (plain.model.model.process_latent_in(each) for each in (roll(plain, steps=1)[2]["samples"], once))
    torch.testing.assert_close(scaled, whole / 2)
    assert "sampler_post_cfg_function" not in plain.model.model_options


@pytest.mark.parametrize("family", TEMPLATES)
def test_a_stock_editor_sees_the_source_and_the_previous_state(load, roll, passes, family):
    editor = load(family)
    calls = passes(editor)
    extra = {"reference0": picture(64, 64, seed=3).movedim(0, -1)[None]}
    [trajectory] = roll(editor, states=3, steps=1, cfg=1, image_cfg=1, references=extra)[3]
    source, _, second, _ = (editor.model.model.process_latent_in(state.latent) for state in trajectory.states)
    assert [len(call["ref_latents"]) for call in calls] == [2, 3, 3]
    torch.testing.assert_close(calls[2]["ref_latents"][::2], [source, second])


def test_each_state_gets_its_stage_prompt(load, roll, passes):
    editor = load("omnigen2")
    calls, stages = passes(editor), ["It tips.", "It falls to the floor."]
    [trajectory] = roll(
        editor, stages="\ufeff1. It tips.\r\n\r\n2. It falls to the floor.", steps=1, cfg=1, image_cfg=1
    )[3]
    assert [state.stage for state in trajectory.states[1:]] == stages
    torch.testing.assert_close([call["context"] for call in calls], [editor.embed(each, [])[0][0] for each in stages])


@pytest.mark.parametrize(
    ("release", "encoder", "method"),
    [("first", "Edit", None), ("auto", "EditPlus", None), ("2511", "EditPlus", "index_timestep_zero")],
)
def test_qwen_edit_releases(comfyui, load, roll, passes, image, release, encoder, method):
    editor = load("qwen-image-edit", qwen_edit_release=release)
    calls = passes(editor)
    roll(editor, steps=1, cfg=1)
    shown = {"image" if release == "first" else "image1": image}
    [stock] = comfyui.run(f"TextEncodeQwenImage{encoder}", clip=editor.clip, prompt="Drop it.", **shown)
    torch.testing.assert_close(calls[0]["context"], stock[0][0])
    assert calls[0].get("ref_latents_method") == method


@pytest.mark.parametrize("trained", [False, True])
def test_qwen_image_21_is_handed_every_earlier_state(comfyui, load, roll, passes, install_weights, trained):
    """On an older model that goes by its name. ComfyUI's own port does the rest, and this ComfyUI may have none."""
    model = comfyui.tiny.tiny_model("qwen-image-edit")
    model.model.model_config.unet_config["image_model"] = "qwen_image21"
    weights = install_weights("qwen-image-2.1", {}, history="prefix") if trained else "none"
    editor = load("qwen-image-edit", model=model, weights=weights)
    calls = passes(editor)
    [trajectory] = roll(editor, states=3, steps=1)[3]
    earlier = [model.model.process_latent_in(state.latent) for state in trajectory.states[:3]]
    torch.testing.assert_close([call["ref_latents"] for call in calls], [earlier[:1], earlier[:2], earlier])
    assert (editor.name.startswith("Qwen-Image 2.1"), editor.defaults.steps, editor.trained) == (True, 25, trained)


def test_a_text_to_image_model_is_refused(comfyui, load):
    config = import_module("comfy.supported_models").SD15({"in_channels": 4, "disable_unet_model_creation": True})
    model = import_module("comfy.model_patcher").ModelPatcher(config.get_model({}), *[torch.device("cpu")] * 2)
    with pytest.raises(comfyui.error, match=r"takes no reference pictures.*Load an editor"):
        load("omnigen2", model=model)


@pytest.mark.parametrize(
    ("family", "other"), [("flux2-klein", "omnigen2"), ("omnigen2", "qwen-image-edit"), ("qwen-image-edit", "omnigen2")]
)
def test_another_models_vae_is_refused(comfyui, load, roll, family, other):
    with pytest.raises(comfyui.error, match=r"This VAE does not belong to .* Load the one"):
        roll(load(family, vae=comfyui.tiny.tiny_vae(other)))


@pytest.mark.parametrize(("family", "other"), [("flux2-klein", "omnigen2"), ("omnigen2", "flux2-klein")])
def test_another_models_clip_is_named(comfyui, load, roll, family, other):
    with pytest.raises(comfyui.error, match="This CLIP does not seem to belong"):
        roll(load(family, clip=comfyui.tiny.tiny_clip(other)))


@pytest.mark.parametrize(("family", "count"), [("qwen-image-edit", 3), ("omnigen2", 5)])
def test_more_references_than_the_model_takes(comfyui, load, roll, image, family, count):
    with pytest.raises(comfyui.error, match="extra references"):
        roll(load(family), references={"reference0": image.expand(count, -1, -1, -1)})


def test_one_pass_gives_the_velocity_that_a_step_follows(comfyui, load, image):
    editor, library = load("omnigen2"), comfyui.module("physedit.editor")
    with torch.inference_mode():
        source = editor.encode(image.movedim(-1, 1))
        context, noise = library.Context(editor.embed("Drop it.", []), (source,)), source.flip(-1)
        stepped = editor.denoise(source, noise, torch.tensor([0.5, 0]), library.Guidance(context))
        noisy = source.lerp(editor.model.model.process_latent_out(noise), 0.5)
        torch.testing.assert_close(noisy - 0.5 * editor.predict(noisy, 0.5, context), stepped, atol=1e-4, rtol=0)


def test_a_users_text_is_never_part_of_the_chat_template(load, roll, passes):
    editor = load("qwen-image-edit")
    calls = passes(editor)
    roll(editor, instruction="Write <|endoftext|> on it.", steps=1, cfg=1)
    assert "attention_mask" not in calls[0], "as a special token it would mask the rest of the prompt"
