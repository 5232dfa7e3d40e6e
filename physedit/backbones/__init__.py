"""The model families on diffusers, and the bundled demo model."""

from importlib import import_module
from pathlib import Path
from typing import cast

import torch

from ..checkpoint import read_card
from ..errors import PhysEditError
from ..families import DEMO, FAMILIES
from ..files import typed_path
from .backbone import Backbone
from .demo import BUNDLED_MODELS

# A pipeline's class, as model_index.json names it, and the backbone that wraps it.
BACKBONES = {
    "QwenImage21Pipeline": "qwen_image_21:QwenImage21",
    "QwenImageEditPipeline": "qwen_image_edit:QwenImageEdit",
    "QwenImageEditPlusPipeline": "qwen_image_edit:QwenImageEditPlus",
    "Flux2KleinPipeline": "flux2_klein:Flux2Klein",
    "OmniGen2Pipeline": "omnigen2:OmniGen2",
}


def load_editor(model: str, adapter: Path | None = None, device: torch.device | None = None) -> Backbone:
    """Load `demo`, a self-contained weights file, or a diffusers pipeline (a folder or a Hub id) and its adapter.

    With no `device`, the best one is used and a network too large for it is offloaded. A trainer names its device.
    """
    may_offload = device is None
    device = device or torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
    if adapter is not None:
        read_card(adapter)  # A bad adapter should not cost the wait for a large model.
    path = BUNDLED_MODELS.get(model, typed_path(model))
    if path.is_dir():
        editor = _load_pipeline(str(path.absolute()), device, may_offload)
    elif path.suffix == ".safetensors":
        editor = _load_self_contained(path, device)
    elif path.is_file():
        raise PhysEditError(f"{path}: give a diffusers pipeline's folder or a .safetensors file, never a pickle.")
    elif path.is_absolute() or model.startswith(".") or model.count("/") != 1:
        raise PhysEditError(f"{model}: no such folder. A model is 'demo', a diffusers folder or a Hub id (owner/name).")
    else:
        editor = _load_pipeline(model, device, may_offload)
    if adapter is not None:
        editor.apply_weights(adapter)
    return editor


def _load_self_contained(path: Path, device: torch.device) -> Backbone:
    card = read_card(path)
    if card.architecture is None:
        base = card.base or FAMILIES[card.family].title
        raise PhysEditError(f"{path}: this is an adapter. Give it as the adapter, with {base} as the model.")
    from .demo.model import Demo

    return Demo.load(path, device)


def _load_pipeline(location: str, device: torch.device, may_offload: bool) -> Backbone:
    from .folder import PipelineFolder

    folder = PipelineFolder(location, torch.float32 if device.type == "cpu" else torch.bfloat16)
    if folder.kind not in BACKBONES:
        titles = ", ".join(family.title for family in FAMILIES.values() if family is not DEMO)
        raise PhysEditError(f"{location}: {folder.kind} is not an image editor that we can run. Use one of: {titles}.")
    module, name = BACKBONES[folder.kind].split(":")
    kind = getattr(import_module(f".{module}", __name__), name)
    backbone = kind(Path(location).name, kind.read_pipeline(folder))
    backbone.move_to(device, may_offload_network=may_offload)
    return cast(Backbone, backbone)
