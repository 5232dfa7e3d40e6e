"""One weights file in both hosts."""

import shutil
import sys
from importlib import import_module
from types import SimpleNamespace

import diffusers
import pytest
import torch
from diffusers.loaders.single_file_utils import convert_flux2_transformer_checkpoint_to_diffusers
from support import pipelines
from support.datasets import write_dataset

from physedit.backbones import load_editor
from physedit.editor import Context
from physedit.options import Options
from physedit.rollout import rollout

CPU = torch.device("cpu")
SIZES = {
    "qwen-image-edit": {"in_channels": 16, "out_channels": 4},
    "flux2-klein": {"in_channels": 16, "out_channels": 16, "context_in_dim": 24, "depth_single_blocks": 2},
    "omnigen2": {"in_channels": 4},
}
# From scheduler/scheduler_config.json of Qwen/Qwen-Image-Edit and Qwen/Qwen-Image-2.1.
QWEN_SCHEDULER = {
    "use_dynamic_shifting": True,
    "base_image_seq_len": 256,
    "max_image_seq_len": 8192,
    "base_shift": 0.5,
    "max_shift": 0.9,
    "shift_terminal": 0.02,
}


def comfyui_model(comfyui, family):
    """A tiny model that takes the latents of the tiny pipeline's VAE as they are."""
    model = comfyui.tiny.tiny_model(family, **SIZES[family])
    latents = model.model.latent_format = import_module("comfy.latent_formats").LatentFormat()
    latents.latent_channels = 16 if family == "flux2-klein" else 4
    latents.latent_dimensions = 3 if family == "qwen-image-edit" else 2
    return model


@pytest.fixture(scope="module")
def folder_of(comfyui, tmp_path_factory):
    """A diffusers folder whose transformer has the weights of ComfyUI's model."""
    root = tmp_path_factory.mktemp("pipelines")

    def build(family):
        if not (folder := root / family).exists():
            pipelines.BUILDERS[family](folder)
            weights = comfyui_model(comfyui, family).model.diffusion_model.state_dict()
            if family == "flux2-klein":
                published = {name.replace("_norm.weight", "_norm.scale"): each for name, each in weights.items()}
                weights = convert_flux2_transformer_checkpoint_to_diffusers(published)
            network = load_editor(str(folder), device=CPU).network
            network.load_state_dict({name: each.clone() for name, each in weights.items()}, assign=True)
            network.save_pretrained(folder / "transformer")
            if family == "qwen-image-edit":
                diffusers.FlowMatchEulerDiscreteScheduler(**QWEN_SCHEDULER).save_pretrained(folder / "scheduler")
        return folder

    return build


def borrowed_encoders(backbone, source):
    """The pipeline's own text encoder and VAE as a CLIP and a VAE, so that only the hosts differ."""
    is_video = backbone.family.name == "qwen-image-edit"

    def encode_text(tokens):
        text, images = tokens
        words = backbone.embed(text.rpartition("<|vision_end|>")[2], [source] if images else [])["text"]
        return [[words, {"attention_mask": torch.ones(words.shape[:2], dtype=torch.long)}]]

    def encode(image):
        latents = backbone.encode(image.movedim(-1, 1))
        return latents[:, :, None] if is_video else latents

    clip = SimpleNamespace(tokenize=lambda text, images, **_: (text, images), encode_from_tokens_scheduled=encode_text)
    vae = SimpleNamespace(
        encode=encode,
        decode=lambda latents: backbone.decode(latents[:, :, 0] if is_video else latents).movedim(1, -1),
        spacial_compression_encode=lambda: 8,
    )
    return {"clip": clip, "vae": vae}


@pytest.mark.parametrize("rank", [2, 0], ids=["lora", "full"])
def test_a_trained_adapter_gives_the_same_picture_in_both_hosts(
    comfyui, physedit, folder_of, image, tmp_path, family, rank
):
    folder, source = folder_of(family), image[0].movedim(-1, 0)
    settings = {"data": write_dataset(tmp_path / "data", 2), "out": tmp_path / "run", "model": folder, "steps": 1}
    settings |= {"lora_rank": rank, "batch": 1, "states": [2], "learning_rate": 0.02, "precision": "fp32"}
    flags = [f"--{name}={value}" for name, value in settings.items()]
    status, _, error = physedit("train", "sft", *flags, f"--megapixels={64 * 96 / 1024**2}")
    assert status == 0, error
    [file] = (tmp_path / "run").glob("*.safetensors")
    (models := comfyui.base / "models/physedit").mkdir(parents=True, exist_ok=True)
    shutil.copy(file, models / (name := f"{family} {rank}.safetensors"))
    sys.modules["folder_paths"].filename_list_cache.clear()

    backbone = load_editor(str(folder), file, CPU)
    parts = borrowed_encoders(backbone, source) | {"model": comfyui_model(comfyui, family)}
    [editor] = comfyui.run("PhysEditLoadCDiT", weights=name, **parts)

    def distance(preset):
        theirs = rollout(backbone, source, "Dim the light.", options=Options(steps=3, preset=preset))
        [options] = comfyui.run("PhysEditOptions", steps=3, preset=preset)
        states = comfyui.run(
            "PhysEditRollout", editor=editor, image=image, instruction="Dim the light.", options=options
        )[1]
        return (states.movedim(-1, 1) - torch.stack([state.picture for state in theirs.states[1:]])).abs().max()

    assert distance("exact") < 1e-3
    assert distance("draft") < 1e-3
    editor.model = parts["model"]
    assert distance("exact") > 1e-2, "the training must show in the picture"


@pytest.mark.parametrize("shown", [0, 1])
def test_our_omnigen2_equals_comfyuis(comfyui, folder_of, shown):
    """With more references they differ by design: ComfyUI refines them together, and we refine each alone."""
    generator = torch.Generator().manual_seed(0)
    shapes = (2, 4, 8, 12), *[(2, 4, 10, 6)] * shown, (2, 7, 16)
    noisy, *references, text = (torch.randn(shape, generator=generator) for shape in shapes)
    backbone, times = load_editor(str(folder_of("omnigen2")), device=CPU), torch.tensor([0.8, 0.3])
    with torch.inference_mode():
        ours = backbone.predict(noisy, times, Context({"text": text}, tuple(references)))
        theirs = comfyui_model(comfyui, "omnigen2").model.diffusion_model(noisy, times, text, 7, references or None)
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=0)


def test_omnigen2s_prompt_is_the_trainers_word_for_word(load):
    editor, chat = load("omnigen2", causal=True), import_module("physedit.backbones.omnigen2").CHAT
    text, seen = "Remove the (left) cup.", []
    editor.clip = SimpleNamespace(tokenize=editor.clip.tokenize, encode_from_tokens_scheduled=seen.append)
    tokenizer = load("omnigen2").clip.tokenizer.qwen25_3b.tokenizer
    editor.embed(text, [])
    assert seen[0]["qwen25_3b"] == [[(token, 1.0) for token in tokenizer(chat.format(text))["input_ids"]]]


def test_a_full_file_keeps_the_users_lora(comfyui, load, roll, install_weights):
    model = comfyui.tiny.tiny_model("omnigen2")
    weights = {name: tensor.clone() for name, tensor in model.model.diffusion_model.state_dict().items()}
    styled = model.clone()
    styled.add_patches({"diffusion_model.layers.0.attn.to_v.weight": (torch.full((24, 48), 0.1),)})
    full, empty = install_weights("omnigen2", weights, kind="full"), install_weights("omnigen2", {})
    pairs = (styled, full), (styled, empty), (model, full)
    both, lora_only, full_only = (roll(load("omnigen2", model=each, weights=name))[0] for each, name in pairs)
    assert torch.equal(both, lora_only)
    assert not torch.equal(both, full_only)
    assert not model.patches


def lora(module, rows=32, columns=32):
    return {f"{module}.lora_A.weight": torch.ones(2, columns), f"{module}.lora_B.weight": torch.ones(rows, 2)}


GOOD = lora("transformer_blocks.0.attn.to_q")


@pytest.mark.parametrize(
    ("tensors", "kind", "named"),
    [
        (GOOD | lora("transformer_blocks.9.attn.to_k"), "lora", "blocks.9"),
        (GOOD | lora("transformer_blocks.0.attn.to_k", rows=96), "lora", "to_k"),
        (GOOD | {"transformer_blocks.0.attn.to_v.lora_A.weight": torch.ones(2, 32)}, "lora", "to_v"),
        (GOOD | {"transformer_blocks.0.attn.to_q.alpha": torch.tensor(8.0)}, "lora", "alpha"),
        (GOOD | {"transformer_blocks.0.attn.to_q.lora_A.weight": torch.ones(3, 32)}, "lora", "to_q"),
        ({"transformer_blocks.0.attn.to_q.weight": torch.ones(32, 32)}, "full", "diffusion_model"),
    ],
    ids=["no such layer", "wrong size", "half a pair", "stray tensor", "two ranks", "incomplete"],
)
def test_no_tensor_goes_unmatched(comfyui, load, install_weights, tensors, kind, named):
    name = install_weights("flux2-klein", tensors, kind=kind, base="owner/klein-9B")
    with pytest.raises(comfyui.error, match=f"{name}: .* do not fit .*{named}.* trained on owner/klein-9B"):
        load("flux2-klein", weights=name)


@pytest.mark.parametrize(("family", "title"), [("omnigen2", "OmniGen2"), ("flux-kontext", "of another family")])
def test_an_adapter_for_another_family_is_refused_by_name(comfyui, load, install_weights, family, title):
    with pytest.raises(comfyui.error, match=f"is for FLUX.2 klein, but the model is {title}"):
        load(family, weights=install_weights("flux2-klein", GOOD))
