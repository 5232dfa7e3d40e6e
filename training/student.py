"""The model that a run starts from, and which of its weights learn."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import mode

import torch
from peft import LoraConfig, inject_adapter_in_model
from pydantic import JsonValue, TypeAdapter
from torch import Tensor, nn

from physedit.backbones import load_editor
from physedit.backbones.backbone import Backbone
from physedit.backbones.demo import BUNDLED_MODELS
from physedit.backbones.demo.model import Architecture, Demo
from physedit.backbones.demo.world import vocabulary_of
from physedit.checkpoint import Card, read_card, read_tensors
from physedit.editor import naming_states
from physedit.errors import PhysEditError
from physedit.limits import MAX_STATES
from physedit.photo import read_photo
from physedit.pictures import resize
from physedit.trajectory import state_path

from .data.survey import Sample
from .settings import SCRATCH, Settings

_SCENERY_SAMPLES = 2000
_EXAMPLES = 2


def make_student(settings: Settings, samples: Sequence[Sample], device: torch.device) -> tuple[Backbone, Card]:
    """The editor to train, set to its causal layout, and the card that its weights will be saved with."""
    torch.manual_seed(settings.seed)
    init = BUNDLED_MODELS.get(settings.init, Path(settings.init)) if settings.init else None
    first = read_card(init) if init else None
    base, rank = "", 0
    editor: Backbone
    if first and first.architecture:
        editor = load_editor(str(init), device=device)
    elif settings.model == SCRATCH and not first:
        editor = _new_demo(settings, samples)
    else:
        base = settings.model or (first.base if first else "")
        editor = load_editor(base, init if first and first.kind == "full" else None, device)
        rank = 0 if first or isinstance(editor, Demo) else settings.lora_rank
    if init and first and first.kind == "lora":
        rank = _resume_lora(editor, init, first)
    elif rank:
        _add_lora(editor, rank, _lora_targets(editor.network))
    else:
        editor.network.requires_grad_()
    sampling = replace(editor.defaults, states=settings.states[0])
    card = Card(
        family=editor.family.name,
        kind="lora" if rank else "full",
        history="prefix" if editor.history == "prefix" else "blind",
        stride=first.stride if first else editor.family.stride,
        sampling=sampling if isinstance(editor, Demo) else replace(sampling, megapixels=settings.megapixels),
        base=base,
        architecture=_describe(editor.architecture) if isinstance(editor, Demo) else None,
    )
    card.configure(editor)
    return editor, card


def blocks_of(network: nn.Module) -> dict[str, nn.Module]:
    kinds: list[str] = getattr(network, "_no_split_modules")  # noqa: B009
    return {name: module for name, module in network.named_modules() if type(module).__name__ in kinds}


def saved_tensors(network: nn.Module, card: Card) -> dict[str, Tensor]:
    """What goes in the weights file, under the names that it has there. They are the network's own tensors."""
    tensors = network.state_dict()
    if card.kind == "full":
        return tensors
    return {name.replace(".default.", "."): tensor for name, tensor in tensors.items() if ".lora_" in name}


def _lora_targets(network: nn.Module) -> list[str]:
    """The attention and feed-forward projections. Modulation layers are large and see only the time."""
    return [
        f"{block_name}.{name}"
        for block_name, block in blocks_of(network).items()
        for name, module in block.named_modules()
        if isinstance(module, nn.Linear) and "mod" not in name and "norm" not in name
    ]


def _add_lora(editor: Backbone, rank: int, targets: list[str]) -> None:
    inject_adapter_in_model(LoraConfig(r=rank, lora_alpha=rank, target_modules=targets), editor.network)


def _resume_lora(editor: Backbone, path: Path, card: Card) -> int:
    tensors = read_tensors(path)
    editor.require_fit(tensors, card, path)
    downs = {name.removesuffix(".lora_A.weight"): len(tensor) for name, tensor in tensors.items() if ".lora_A." in name}
    if len(ranks := set(downs.values())) != 1:
        raise PhysEditError(f"{path}: its modules have different ranks, so it cannot be trained further.")
    _add_lora(editor, rank := ranks.pop(), list(downs))
    for name, tensor in saved_tensors(editor.network, card).items():
        tensor.copy_(tensors[name])
    return rank


def _new_demo(settings: Settings, samples: Sequence[Sample]) -> Demo:
    instructions = [sample.record.instruction for sample in samples]
    wordings = [naming_states("", states) for states in range(1, MAX_STATES + 1)]
    size = mode(sample.size for sample in samples)
    if any(side % Demo.side_multiple for side in size):
        raise PhysEditError(f"A new demo model needs sides that are multiples of {Demo.side_multiple}, not {size}.")
    vocabulary, examples = vocabulary_of([*instructions, *wordings]), instructions[:_EXAMPLES]
    editor = Demo(Architecture(size, tuple(vocabulary), tuple(examples), settings.demo_layers, settings.demo_heads))
    # Results count too, so that one can be edited again.
    ends = [(sample.folder, end) for sample in samples[:_SCENERY_SAMPLES] for end in (0, len(sample.record.states) - 1)]
    editor.network.scenery.fit(torch.stack([resize(read_photo(state_path(*end)).picture, size) for end in ends]))
    return editor


def _describe(architecture: Architecture) -> dict[str, JsonValue]:
    described: dict[str, JsonValue] = TypeAdapter(Architecture).dump_python(architecture, mode="json")
    return described
