from dataclasses import replace

import pytest
import torch
from support.editors import picture

from physedit.backbones import load_editor, pipeline
from physedit.options import Options
from physedit.rollout import rollout

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")

CPU, GPU = torch.device("cpu"), torch.device("cuda")
OPTIONS = Options(steps=2, cfg=2, megapixels=64 * 128 / 1024**2, preset="draft")


@pytest.fixture(autouse=True)
def exact_convolutions(monkeypatch):
    """cuDNN rounds fp32 to TF32."""
    monkeypatch.setattr(torch.backends.cudnn, "enabled", False)


def outcome(editor, options=OPTIONS):
    if editor.history != "prefix":
        editor.history = "blind"
    run = rollout(editor, picture(64, 128), "Drop it.", states=3, options=options)
    return [run.result, *(state.latent.cpu() for state in run.states)]


def on_gpu(folder):
    """In fp32, since the noise of bf16 would hide a mistake."""
    editor = load_editor(str(folder), device=CPU)
    editor.move_to(GPU, may_offload_network=True)
    return editor


@pytest.fixture(scope="module")
def on_cpu(folder):
    return outcome(load_editor(str(folder), device=CPU))


def test_a_rollout_equals_the_cpus(folder, on_cpu):
    editor = on_gpu(folder)
    assert editor.device.type == editor.encoder_device.type == "cuda"
    torch.testing.assert_close(outcome(editor), on_cpu, atol=1e-3, rtol=0)


def test_an_offloaded_cache_equals_a_resident_one(folder, monkeypatch):
    editor = load_editor(str(folder))
    assert editor.dtype == torch.bfloat16
    assert editor.must_offload(10**12)
    on_device, predict = [], editor.predict

    def watched(latents, time, context):
        if hasattr(context.hook, "cache"):
            on_device.append(context.hook.cache.bytes_on(GPU))
        return predict(latents, time, context)

    monkeypatch.setattr(editor, "predict", watched)
    resident = outcome(editor, replace(OPTIONS, preset="exact"))
    assert any(on_device)
    on_device.clear()
    monkeypatch.setattr(editor, "must_offload", lambda tokens: True)
    torch.testing.assert_close(outcome(editor, replace(OPTIONS, preset="exact")), resident)
    assert not any(on_device)


@pytest.mark.parametrize("part", ["transformer", "text_encoder"])
def test_offloaded_weights_work_with_the_cache(folder, on_cpu, part, monkeypatch):
    editor = load_editor(str(folder), device=CPU)
    too_large = getattr(editor.pipeline, part)
    monkeypatch.setattr(pipeline, "_fits", lambda model, device: model is not too_large)
    editor.move_to(GPU, may_offload_network=True)
    torch.testing.assert_close(outcome(editor), on_cpu, atol=1e-3, rtol=0)
    assert {parameter.device for parameter in too_large.parameters()} == {CPU}
