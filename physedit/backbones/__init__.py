"""The model families on diffusers, and the bundled demo model."""

from importlib import import_module
from pathlib import Path

import torch

from ..checkpoint import read_card
from ..errors import PhysEditError
from ..families import FAMILIES
from .backbone import Backbone
from .demo import BUNDLED_MODELS

# A pipeline's class, as model_index.json names it, and the backbone that wraps it.
BACKBONES = {
    "QwenImage21Pipeline": "qwen_image_21:QwenImage21",
}


def load_editor(model: str, adapter: Path | None = None, device: torch.device | None = None) -> Backbone:
    """Load `demo`, a self-contained weights file, or a diffusers pipeline (a folder or a Hub id) and its adapter."""
    device = device or torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
    if adapter is not None:
        read_card(adapter)  # A bad adapter should not cost the wait for a large model.
    path = BUNDLED_MODELS.get(model, Path(model).expanduser())
    if path.is_file() or path.suffix == ".safetensors":
        editor = _load_self_contained(path, device)
    else:
        editor = _load_pipeline(str(path) if path.is_dir() else model, device)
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


def _load_pipeline(location: str, device: torch.device) -> Backbone:
    from diffusers import DiffusionPipeline

    try:
        kind = DiffusionPipeline.load_config(location)["_class_name"]
        if kind not in BACKBONES:
            raise PhysEditError(f"{location}: {kind} is not an editor that we know. Use one of {', '.join(BACKBONES)}.")
        dtype = torch.float32 if device.type == "cpu" else torch.bfloat16
        pipeline = DiffusionPipeline.from_pretrained(location, dtype=dtype, use_safetensors=True)
    except (OSError, ValueError) as error:
        raise PhysEditError(
            f"{location}: not 'demo', a diffusers folder or a Hub model that loads ({error})"
        ) from error
    module, name = BACKBONES[kind].split(":")
    backbone: Backbone = getattr(import_module(f".{module}", __name__), name)(Path(location).name, pipeline.to(device))
    return backbone
