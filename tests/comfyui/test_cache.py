"""Our cache inside ComfyUI's models."""

import gc
import weakref
from importlib import import_module

import pytest
import torch
from safetensors.torch import save_file
from torch.nn.functional import scaled_dot_product_attention

from physedit.flow import euler
from physedit.noise import seeded_noise, state_seed

GUIDED = {"states": 3, "cfg": 2, "image_cfg": 1.5}


def dense_velocity(editor, history, noisy, time, prompt, *, sees_history=True):
    """One block-causal pass over every frame, with no cache and with the model's own position ids.

    The frames are the rows of a batch, so that each has its own time, and attention runs across the rows.
    """
    model, frames, tokens = (
        editor.model.model,
        torch.cat([*history, noisy]),
        noisy[0, 0].numel() // editor.family.patch**2,
    )
    network, rows = model.diffusion_model, len(frames)

    def place_frames(_, inputs):
        ids = inputs[0].clone()
        ids[:, -tokens:, 0] += editor.family.stride * torch.arange(rows)[:, None]
        return ids

    def attend_across_rows(attend, queries, keys, values, heads, *rest, **keywords):
        length = queries.shape[2]
        if length != tokens + prompt[0][0].shape[1]:
            return attend(queries, keys, values, heads, *rest, **keywords)
        frame, is_picture = (
            torch.arange(rows).repeat_interleave(length),
            torch.arange(length).repeat(rows) >= length - tokens,
        )
        earlier = frame <= frame[:, None] if sees_history else frame == frame[:, None]
        mask = earlier & (is_picture | (frame == rows - 1))
        joined = (each.transpose(0, 1).flatten(1, 2)[None] for each in (queries, keys, values))
        mixed = scaled_dot_product_attention(*joined, attn_mask=mask, enable_gqa=True)
        return mixed.transpose(1, 2).reshape(rows, length, -1)

    embedder = network.rope_embedder.rope_embedder if editor.family.name == "omnigen2" else network.pe_embedder
    text, times = prompt[0][0].expand(rows, -1, -1), torch.tensor([0.0] * len(history) + [time])
    with embedder.register_forward_pre_hook(place_frames):
        options = {"optimized_attention_override": attend_across_rows}
        return network(frames, times, text, transformer_options=options, num_tokens=text.shape[1])[-1:]


@torch.inference_mode()
def distance_from_dense(editor, trajectory, negative=""):
    """The largest error of any state, as a share of the largest value in it."""
    latents = [editor.model.model.process_latent_in(state.latent) for state in trajectory.states]
    shown, errors = [trajectory.source], []
    prompts = [
        editor.embed(editor.wording(text, GUIDED["states"]), pictures)
        for text, pictures in ((trajectory.instruction, shown), (negative, shown), (negative, []))
    ]
    keep_token_lengths = import_module("physedit.editor").keep_token_lengths
    for index, ours in enumerate(latents[1:], start=1):

        def velocity(noisy, time, history=latents[:index]):
            positive, negative = (dense_velocity(editor, history, noisy, time, prompt) for prompt in prompts[:2])
            imageless = dense_velocity(editor, history, noisy, time, prompts[2], sees_history=False)
            guided = negative.lerp(positive, GUIDED["cfg"]) + (GUIDED["image_cfg"] - 1) * (negative - imageless)
            return keep_token_lengths(guided, positive) if editor.family.name == "qwen-image-edit" else guided

        noise = seeded_noise(ours.shape, state_seed(0, trajectory.source, index))
        dense = euler(velocity, noise, editor.schedule(2, ours.shape))
        errors.append((ours - dense).abs().max() / dense.abs().max())
    return max(errors)


@pytest.mark.parametrize("batched", [True, False], ids=["batched", "one by one"])
def test_cached_equals_dense_however_the_branches_are_batched(load, roll, passes, monkeypatch, family, batched):
    editor = load(family, causal=True)
    calls = passes(editor)
    monkeypatch.setattr(editor.model, "get_free_memory", lambda _: 2**50 if batched else 0)
    # ComfyUI batches only prompts of one length.
    [trajectory] = roll(editor, negative_prompt="Make it dim.", instruction="Tip it over.", **GUIDED)[3]
    assert max(call["rows"] for call in calls) == 1 + batched
    assert distance_from_dense(editor, trajectory, "Make it dim.") < 1e-5


def test_prompts_of_different_lengths_share_one_cache(load, roll, passes):
    editor = load("omnigen2", causal=True)
    calls = passes(editor)
    [trajectory] = roll(editor, **GUIDED)[3]
    assert sum(call["context"].shape[1] == 1 for call in calls) == 3, "each frame is written once"
    assert distance_from_dense(editor, trajectory) < 1e-5


@pytest.mark.parametrize("fault", ["positions", "mask"])
def test_a_wrong_layout_would_show(comfyui, load, roll, monkeypatch, fault):
    history, cache = comfyui.module("physedit.history"), comfyui.module("physedit.cache")
    if fault == "positions":
        monkeypatch.setattr(history.History, "_stride", 2)
    else:
        monkeypatch.setattr(history, "Write", lambda _, *rest: cache.Write(cache.KVCache(), *rest))
    editor = load("qwen-image-edit", causal=True)
    assert distance_from_dense(editor, roll(editor, **GUIDED)[3][0]) > 1e-3


def test_masked_text_stays_masked_behind_the_cache(load, roll, monkeypatch):
    editor = load("qwen-image-edit", causal=True)
    plain, embed = roll(editor, states=2)[2]["samples"], editor.embed

    def padded(text, pictures):
        [[words, extras]] = embed(text, pictures)
        mask = torch.arange(words.shape[1] + 3) < words.shape[1]
        return [[torch.cat([words, words[:, :3]], dim=1), extras | {"attention_mask": mask[None].long()}]]

    monkeypatch.setattr(editor, "embed", padded)
    torch.testing.assert_close(roll(editor, states=2)[2]["samples"], plain, atol=1e-4, rtol=0)


def with_stock_lora(comfyui, model):
    path, generator = comfyui.base / "models/loras/style.safetensors", torch.Generator().manual_seed(2)
    path.parent.mkdir(parents=True, exist_ok=True)
    factors = {"A": torch.randn(2, 32, generator=generator) / 8, "B": torch.randn(32, 2, generator=generator) / 8}
    save_file({f"transformer_blocks.0.attn.to_k.lora_{name}.weight": each for name, each in factors.items()}, path)
    return comfyui.run("LoraLoaderModelOnly", model=model, lora_name=path.name)[0]


def test_a_stock_lora_works_with_the_cache(comfyui, load, roll):
    editor = load("flux2-klein", causal=True, model=with_stock_lora(comfyui, comfyui.tiny.tiny_model("flux2-klein")))
    [styled] = roll(editor, **GUIDED)[3]
    assert distance_from_dense(editor, styled) < 1e-5
    assert (roll(load("flux2-klein", causal=True), **GUIDED)[0][0].movedim(-1, 0) - styled.result).abs().max() > 1e-3


def test_an_fp8_model_works_with_the_cache(comfyui, load, roll):
    editor = load("qwen-image-edit", causal=True, model=comfyui.tiny.tiny_model("qwen-image-edit", torch.float8_e4m3fn))
    [trajectory] = roll(editor, **GUIDED)[3]
    assert editor.model.model.diffusion_model.transformer_blocks[0].attn.to_k.weight.dtype == torch.float8_e4m3fn
    assert distance_from_dense(editor, trajectory) < 1e-5


def test_low_vram_mode_and_an_offloaded_cache_change_nothing(comfyui, load, roll, monkeypatch, family):
    whole = roll(load(family, causal=True), states=2)[2]["samples"]
    editor, manager, cache = (
        load(family, causal=True),
        import_module("comfy.model_management"),
        comfyui.module("physedit.cache"),
    )
    offloads, store = set(), cache._stored
    monkeypatch.setattr(cache, "_stored", lambda tensor, offload: offloads.add(offload) or store(tensor, offload))
    # On a CPU the manager always loads whole models. This is what it asks for on a GPU with no room.
    load_model = manager.LoadedModel.model_load
    monkeypatch.setattr(manager.LoadedModel, "model_load", lambda loaded, _, **rest: load_model(loaded, 0.1, **rest))
    monkeypatch.setattr(manager, "get_total_memory", lambda _: editor.model.model_size())
    torch.testing.assert_close(roll(editor, states=2)[2]["samples"], whole, atol=1e-4, rtol=0)
    assert editor.model.model.model_lowvram
    assert editor.model.model.lowvram_patch_counter == 1
    assert offloads == {True}


def test_an_attention_node_keeps_working(comfyui, load, roll):
    model, key_counts = comfyui.tiny.tiny_model("qwen-image-edit"), []

    def override(attend, queries, keys, *rest, **keywords):
        key_counts.append(keys.shape[2])
        return attend(queries, keys, *rest, **keywords)

    model.model_options["transformer_options"]["optimized_attention_override"] = override
    roll(load("qwen-image-edit", causal=True, model=model), states=2, steps=1, cfg=1)
    write, read, second_write, second_read = key_counts[::2]
    assert (write, second_write, second_read - read) == (24, 48, 24)
    assert model.model_options["transformer_options"] == {"optimized_attention_override": override}


@pytest.mark.parametrize(
    ("node", "words"), [("EasyCache", "EasyCache"), ("LazyCache", "LazyCache"), ("FluxKVCache", "KV")]
)
def test_another_cache_is_refused_with_an_adapter_and_works_without(comfyui, load, roll, node, words):
    [model] = comfyui.run(node, model=comfyui.tiny.tiny_model("flux2-klein"))
    with pytest.raises(comfyui.error, match=f"{words}.* conflicts .* Take that node off"):
        load("flux2-klein", causal=True, model=model)
    editor = load("flux2-klein", model=model)
    assert torch.equal(roll(editor, states=2)[0], roll(editor, states=2)[0])


def test_a_skipped_layer_is_noticed(comfyui, load, roll):
    model = comfyui.tiny.tiny_model("qwen-image-edit")
    model.set_model_patch_replace(lambda inputs, _: inputs, "dit", "double_block", 0)
    with pytest.raises(comfyui.error, match="skips or replaces the model's layers"):
        roll(load("qwen-image-edit", causal=True, model=model))


@pytest.fixture
def stored(comfyui, monkeypatch):
    """Weak references to every tensor that enters a cache. The collector is off, so only a real release counts."""
    cache, references = comfyui.module("physedit.cache"), []
    store = cache._stored

    def watched(*arguments):
        references.append(weakref.ref(tensor := store(*arguments)))
        return tensor

    monkeypatch.setattr(cache, "_stored", watched)
    gc.disable()
    yield references
    gc.enable()


def test_the_manager_is_asked_for_what_each_write_takes(load, roll, monkeypatch, stored, family):
    editor, manager, asked, held = load(family, causal=True), import_module("comfy.model_management"), [], []
    load_models = manager.load_models_gpu

    def watched(models, **settings):
        if editor.model in models:
            asked.append(settings["minimum_memory_required"])
            held.append(sum(tensor().nbytes for tensor in stored))
        load_models(models, **settings)

    monkeypatch.setattr(manager, "load_models_gpu", watched)
    # An estimate of one byte a cell, so that the cache is not lost in rounding.
    monkeypatch.setattr(editor.model.model, "memory_required", lambda shape, **_: shape[0] * shape[-2] * shape[-1])
    roll(editor, states=2)
    frame = held[1]
    assert held == [0, frame, frame, 2 * frame]
    joined = 2 * frame / editor.layout.layers
    assert asked == pytest.approx([frame + joined, 2 * joined, frame + 2 * joined, 3 * joined], abs=110)


@pytest.mark.parametrize("during", ["write", "read"])
@pytest.mark.parametrize("ending", ["success", "out of memory", "cancel"])
def test_the_cache_is_freed_however_the_rollout_ends(comfyui, load, roll, stored, ending, during):
    editor, manager = load("qwen-image-edit", causal=True), import_module("comfy.model_management")
    failure = torch.OutOfMemoryError if ending == "out of memory" else manager.InterruptProcessingException
    calls = iter(range(99))

    def fail(*_):
        if next(calls) == {"write": 2, "read": 3}[during]:
            raise failure

    if ending == "success":
        roll(editor, states=2)
    else:
        editor.model.model.diffusion_model.proj_out.register_forward_hook(fail)
        with pytest.raises(comfyui.error if ending == "out of memory" else failure) as caught:
            roll(editor, states=2, steps=1, cfg=1)
        assert ending == "cancel" or "Use fewer megapixels" in str(caught.value)
    assert len(stored) == 8
    assert [tensor() for tensor in stored] == [None] * 8
