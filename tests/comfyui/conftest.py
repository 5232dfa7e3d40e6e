import itertools
import sys

import pytest
import torch
from support.editors import picture

from physedit.checkpoint import Card, save_weights
from physedit.families import FAMILIES

FAMILY_MODULES = {
    "qwen-image-edit": "transformer_blocks.0.attn.to_k",
    "flux2-klein": "transformer_blocks.0.attn.to_k",
    "omnigen2": "layers.0.attn.to_q",
}
_numbers = itertools.count()


@pytest.fixture(params=FAMILY_MODULES)
def family(request):
    """Each family that needs an adapter, and so our cache, to be causal."""
    return request.param


@pytest.fixture
def image():
    return picture(64, 96).movedim(0, -1)[None]


@pytest.fixture
def install_weights(comfyui):
    """Save tensors in models/physedit. Returns the name that Load Editor knows them by."""

    def install(family, tensors, **changes):
        own = FAMILIES[family]
        card = {"family": family, "kind": "lora", "history": "blind", "stride": own.stride, "sampling": own.sampling}
        name = f"adapter {next(_numbers)}.safetensors"
        save_weights(tensors, Card(**card | changes), comfyui.base / "models/physedit" / name)
        sys.modules["folder_paths"].filename_list_cache.clear()
        return name

    return install


@pytest.fixture
def load(comfyui, install_weights):
    """Load Editor on a tiny model. `causal` adds a small adapter, and other keywords replace the node's inputs."""

    def run(family, *, causal=False, node="PhysEditLoadCDiT", **inputs):
        if causal:
            width, generator = 48 if family == "omnigen2" else 32, torch.Generator().manual_seed(1)
            factors = {"A": torch.randn(2, width, generator=generator), "B": torch.randn(width, 2, generator=generator)}
            tensors = {f"{FAMILY_MODULES[family]}.lora_{name}.weight": each / 8 for name, each in factors.items()}
            inputs["weights"] = install_weights(family, tensors)
        parts = dict(zip(("model", "clip", "vae"), comfyui.run("TinyLoader", family=family), strict=True))
        return comfyui.run(node, **parts | inputs)[0]

    return run


@pytest.fixture
def roll(comfyui, image):
    """Rollout at the test picture's size. Keywords go to Rollout if it has them, and else to Sampling Options."""

    def run(editor, **settings):
        own = {"image": image, "instruction": "Drop it."}
        for name in {"image", "instruction", "states", "seed", "stages", "teacher", "branch"} & settings.keys():
            own[name] = settings.pop(name)
        [options] = comfyui.run("PhysEditOptions", **{"steps": 2, "megapixels": 64 * 96 / 1024**2} | settings)
        return comfyui.run("PhysEditRollout", editor=editor, options=options, **own)

    return run


@pytest.fixture
def passes():
    """Record the keywords of each call of an editor's network, with the batch size as `rows`."""

    def watch(editor):
        calls = []
        editor.model.model.diffusion_model.register_forward_pre_hook(
            lambda _, inputs, keywords: calls.append(keywords | {"rows": len(inputs[0]), "latents": inputs[0]}),
            with_kwargs=True,
        )
        return calls

    return watch
