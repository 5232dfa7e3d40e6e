"""Editors and pictures for tests that are about the rollout rather than about a model."""

import torch

from physedit.editor import Editor
from physedit.flow import per_row, shifted_schedule
from physedit.options import Sampling
from physedit.pictures import resize


def picture(height=64, width=64, seed=0):
    """Smooth random colours, on 8-bit levels as if read from a file."""
    coarse = torch.rand(3, 4, 4, generator=torch.Generator().manual_seed(seed))
    return resize(coarse, (height, width)).mul(255).round() / 255


class CopyingEditor(Editor):
    """Works on pixels and flows straight to `change(latest reference)`. It records what it is asked."""

    name = "copier"
    side_multiple = 16

    def __init__(self, change=lambda latest: latest, megapixels=64 * 64 / 1024**2):
        self.change, self.defaults = change, Sampling(2, megapixels=megapixels)
        self.calls, self.noises, self.contexts = [], [], []

    def encode(self, pictures):
        self.calls.append("encode")
        return pictures

    def decode(self, latents):
        self.calls.append("decode")
        return latents

    def embed(self, text, pictures):
        self.calls.append("embed")
        return text

    def schedule(self, steps, shape):
        return shifted_schedule(steps, 1)

    def predict(self, latents, time, context):
        self.calls.append("predict")
        self.contexts.append(context)
        if time == 1:
            self.noises.append(latents)
        latest = context.references[-1] if context.references else torch.zeros_like(latents)
        return (latents - self.change(latest)) / per_row(time, latents)
