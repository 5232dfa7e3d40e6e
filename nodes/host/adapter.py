"""A weights file from our trainers, as patches on a ComfyUI model."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import comfy.lora
import comfy.utils
from torch import Tensor

from ...physedit.checkpoint import Card
from ...physedit.errors import PhysEditError

PREFIX = "diffusion_model."

# ComfyUI knows diffusers' names for the layers that LoRAs usually touch. These are the rest of FLUX.2's.
FLUX2_MODULES = {
    "time_guidance_embed.timestep_embedder.linear_1": "time_in.in_layer",
    "time_guidance_embed.timestep_embedder.linear_2": "time_in.out_layer",
    "double_stream_modulation_img.linear": "double_stream_modulation_img.lin",
    "double_stream_modulation_txt.linear": "double_stream_modulation_txt.lin",
    "single_stream_modulation.linear": "single_stream_modulation.lin",
}


class Place(NamedTuple):
    """Where a tensor goes, in the form that `ModelPatcher.add_patches` takes."""

    key: str
    part: tuple[int, int, int] | None = None
    """(axis, start, length), where ComfyUI has fused several layers into one."""
    reorder: Any = None


def with_adapter(model: Any, tensors: Mapping[str, Tensor], card: Card, path: Path) -> Any:
    """A patched clone of `model`. Every tensor must have its place, and a full file must fill every place."""
    places = _Places(model.model)
    patches, unmatched = (_full_patches if card.kind == "full" else _lora_patches)(tensors, places)
    if unmatched:
        raise PhysEditError(
            f"{path.name}: {len(unmatched)} tensors do not fit the connected model, such as {min(unmatched)}. "
            f"It was trained on {card.base or 'another model'}."
        )
    patched = model.clone()
    # Ours go first, or a full file would overwrite the user's LoRAs.
    theirs, patched.patches = patched.patches, {}
    patched.add_patches(patches)
    for key, later in theirs.items():
        patched.patches.setdefault(key, []).extend(later)
    return patched


class _Places:
    def __init__(self, network: Any) -> None:
        self.network, self.keys = network, {key for key in network.state_dict() if key.startswith(PREFIX)}
        renamed = {theirs: f"{PREFIX}{ours}.weight" for theirs, ours in FLUX2_MODULES.items()}
        self.modules = renamed | comfy.lora.model_lora_keys_unet(network, {})

    def find(self, name: str, shape: tuple[int, ...]) -> Place | None:
        """The place of the tensor that diffusers calls `name`, if there is one of this shape."""
        found = self.modules.get(name.removesuffix(".weight"), PREFIX + name)
        place = Place(found) if isinstance(found, str) else Place(*found)
        if place.key not in self.keys:
            return None
        own = list(self.weight(place.key).shape)
        if place.part is not None:
            own[place.part[0]] = place.part[2]
        return place if tuple(own) == shape else None

    def weight(self, key: str) -> Tensor:
        # A quantised layer's state dict holds packed bytes, but its attribute keeps the true shape.
        weight: Tensor = comfy.utils.get_attr(self.network, key)
        return weight


def _lora_patches(tensors: Mapping[str, Tensor], places: _Places) -> tuple[dict[Place, Any], set[str]]:
    targets, unmatched = {}, set(tensors)
    for module in {name.rsplit(".", 2)[0] for name in tensors}:
        up, down = (tensors.get(f"{module}.lora_{factor}.weight") for factor in "BA")
        if up is None or down is None or not up.ndim == down.ndim == 2 or up.shape[1] != len(down):
            continue
        if place := places.find(f"{module}.weight", (len(up), down.shape[1])):
            targets[module] = place
            unmatched -= {f"{module}.lora_A.weight", f"{module}.lora_B.weight"}
    return comfy.lora.load_lora(tensors, targets, log_missing=False), unmatched


def _full_patches(tensors: Mapping[str, Tensor], places: _Places) -> tuple[dict[Place, Any], set[str]]:
    patches, unmatched, filled = {}, set(), Counter[str]()
    for name, tensor in tensors.items():
        if place := places.find(name, tuple(tensor.shape)):
            patches[place] = "set", (place.reorder(tensor) if place.reorder else tensor,)
            filled[place.key] += tensor.numel()
        else:
            unmatched.add(name)
    needed = (key for key in places.keys if key.endswith((".weight", ".bias")))
    return patches, unmatched | {key for key in needed if filled[key] != places.weight(key).shape.numel()}
