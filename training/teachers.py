"""The frozen editor behind the consistency loss."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from peft.tuners.lora import LoraLayer
from torch import nn

from physedit.backbones import load_editor
from physedit.backbones.backbone import Backbone
from physedit.errors import PhysEditError
from physedit.noise import seeded_noise
from physedit.pictures import resize
from physedit.teacher import Teacher

from .data.encoded import Encodings
from .learner import Learner
from .settings import STOCK


def make_teacher(name: str, learner: Learner, encodings: Encodings) -> tuple[Teacher, Encodings]:
    if name == STOCK:
        if learner.card.kind != "lora":
            raise PhysEditError("The stock teacher is the model with its LoRA off. To train all weights, name a model.")
        teacher = Teacher(editor := _without_adapter(learner.editor))
    else:
        teacher = Teacher(editor := load_editor(name, device=learner.accelerator.device))
        probe = resize(seeded_noise((3, 8, 8), 0).sigmoid(), (128, 128))
        with torch.no_grad():
            teacher.require_latent_space(probe, learner.editor.encode(probe[None]))
    return teacher, Encodings(editor, encodings.folder)


def _without_adapter(student: Backbone) -> Backbone:
    """The student's own weights as the stock editor that they were, at no cost in memory."""
    stock = copy.copy(student)
    stock.history, stock.trained = type(student).history, False
    stock.predict = _lora_off(student.network)(stock.predict)  # type: ignore[method-assign]
    return stock


@contextmanager
def _lora_off(network: nn.Module) -> Iterator[None]:
    layers = [module for module in network.modules() if isinstance(module, LoraLayer)]
    for layer in layers:
        layer.set_scale("default", 0)
    try:
        yield
    finally:
        for layer in layers:
            layer.set_scale("default", 1)
