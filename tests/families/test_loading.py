import json
import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file
from support.editors import picture
from support.pipelines import BUILDERS

from physedit.backbones import load_editor
from physedit.backbones.folder import PipelineFolder
from physedit.checkpoint import Card, save_weights
from physedit.errors import PhysEditError
from physedit.families import FAMILIES
from physedit.options import Options, Sampling
from physedit.rollout import rollout

CPU = torch.device("cpu")


def write_adapter(path, family, tensors):
    card = Card(family=family, kind="lora", history="blind", stride=1, sampling=Sampling(2), base="some/model")
    save_weights(tensors, card, path)
    return path


def factors(module, rows=48, columns=48, ranks=(2, 2)):
    up, down = torch.ones(rows, ranks[0]), torch.ones(ranks[1], columns)
    return {f"{module}.lora_B.weight": up, f"{module}.lora_A.weight": down}


def refusal(model, adapter=None):
    with pytest.raises(PhysEditError) as raised:
        load_editor(str(model), adapter, CPU)
    assert "\n" not in str(raised.value)
    return str(raised.value)


@pytest.fixture
def copy_of(folder_of, tmp_path):
    return lambda family: shutil.copytree(folder_of(family), tmp_path / "модель 1")


def edit_index(folder, **changes):
    path = folder / "model_index.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize("kind", ["QwenImagePipeline", "StableDiffusionXLPipeline"])
def test_a_text_to_image_model_is_refused_with_the_editors_that_work(kind, tmp_path):
    (tmp_path / "model_index.json").write_text(json.dumps({"_class_name": kind}))
    message = refusal(tmp_path)
    assert f"{kind} is not an image editor" in message
    assert all(FAMILIES[family].title in message for family in BUILDERS)


def test_an_adapter_of_another_family_is_refused_by_name(folder_of, tmp_path):
    adapter = write_adapter(tmp_path / "a.safetensors", "flux2-klein", factors("layers.0.attn.to_q"))
    assert refusal(folder_of("omnigen2"), adapter) == "a.safetensors is for FLUX.2 klein, but the model is OmniGen2."


def test_an_adapter_given_as_the_model_names_its_base(tmp_path):
    assert "with some/model as the model" in refusal(write_adapter(tmp_path / "a.safetensors", "omnigen2", {}))


@pytest.mark.parametrize(
    "misfit",
    [
        factors("layers.9.attn.to_q"),
        factors("layers.1.attn.to_q", rows=64),
        factors("layers.1.attn.to_q", ranks=(2, 3)),
        {"layers.1.attn.to_q.lora_A.weight": torch.ones(2, 48)},
        {"layers.1.attn.to_q.alpha": torch.ones(())},
        factors("layers.1.attn.to_q") | {"layers.1.attn.to_q.lora_B.weight": torch.ones(())},
    ],
    ids=["no such layer", "another width", "two ranks", "half a pair", "a stray key", "not a matrix"],
)
def test_an_adapter_that_does_not_fit_changes_nothing(load, misfit, tmp_path):
    editor = load("omnigen2")
    before = {name: tensor.clone() for name, tensor in editor.network.state_dict().items()}
    adapter = write_adapter(tmp_path / "a.safetensors", "omnigen2", factors("layers.0.attn.to_q") | misfit)
    with pytest.raises(PhysEditError, match=r"a\.safetensors: \d+ tensors do not fit .* such as layers\.[19]"):
        editor.apply_weights(adapter)
    torch.testing.assert_close(editor.network.state_dict(), before, atol=0, rtol=0)
    assert editor.history == "references"


@pytest.mark.parametrize("family", BUILDERS)
def test_the_bf16_weights_that_a_gpu_gets_run_with_the_cache(load, folder_of, family):
    kind = type(exact := load(family))
    rounded = kind(family, kind.read_pipeline(PipelineFolder(str(folder_of(family)), torch.bfloat16)))
    results = []
    for editor in exact, rounded:
        editor.history = "prefix" if editor.history == "prefix" else "blind"
        options = Options(steps=1, cfg=1, image_cfg=1, megapixels=0.004)
        results.append(rollout(editor, picture(), "Drop it.", states=2, options=options).states[2].latent)
    assert 0 < (results[1] - results[0]).norm() < 0.2 * results[0].norm()


def test_the_tokenizer_that_kleins_index_names_loads(copy_of):
    edit_index(folder := copy_of("flux2-klein"), tokenizer=["transformers", "Qwen2TokenizerFast"])
    assert load_editor(str(folder), device=CPU).embed("Drop it.", [])["text"].shape == (1, 512, 24)


def test_a_models_own_code_is_never_run(copy_of):
    folder = copy_of("qwen-image-edit")
    (folder / "vae/own.py").write_text("raise SystemExit")
    edit_index(folder, vae=["own", "Vae"])
    assert "own code is never run" in refusal(folder)


def test_pickled_weights_are_never_loaded(copy_of):
    folder = copy_of("omnigen2")
    (weights,) = folder.glob("transformer/*.safetensors")
    weights.rename(weights.with_suffix(".bin"))
    assert "Pickles" in refusal(folder)


def test_a_missing_weight_is_named_and_not_left_random(copy_of):
    (weights,) = (folder := copy_of("omnigen2")).glob("transformer/*.safetensors")
    save_file({name: each.clone() for name, each in load_file(weights).items() if name != "x_embedder.bias"}, weights)
    assert "x_embedder.bias" in refusal(folder)


@pytest.mark.parametrize("name", ["model_index.json", "transformer/*.safetensors", "vae/config.json"])
def test_a_download_cut_short_names_the_part(copy_of, name):
    (path,) = (folder := copy_of("omnigen2")).glob(name)
    path.write_bytes(path.read_bytes()[:100])
    assert f"{folder / name.split('/')[0]} does not load" in refusal(folder)


def test_omnigen2_refuses_a_sixth_picture(load):
    options = Options(steps=1, megapixels=0.001, references=(picture(32, 32),) * 5)
    with pytest.raises(PhysEditError, match="5 pictures at most"):
        rollout(load("omnigen2"), picture(32, 32), "Drop it.", options=options)


@pytest.mark.parametrize("family", ["qwen-image-2.1", "qwen-image-edit"])
def test_a_prompt_that_spells_a_picture_token_stays_text(load, family):
    run = rollout(load(family), picture(32, 32), "Write <|image_pad|> {0}", options=Options(steps=1, megapixels=0.004))
    assert run.result.isfinite().all()
