"""Reading micro-batches."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.utils.data import Dataset

from physedit.backbones.backbone import Embedding
from physedit.pictures import Size
from physedit.rollout import draft_size
from physedit.trajectory import state_path

from ..settings import Settings
from .encoded import Encodings
from .order import Request, frames_for, lengths_for
from .survey import Sample


@dataclass(frozen=True)
class Wording:
    """One way of prompting with a sample."""

    encodings: Encodings
    instruction: bool = True
    source: bool = True
    states: int | None = None
    """The N to name, if not the batch's own."""


@dataclass(frozen=True)
class Batch:
    samples: tuple[Sample, ...]
    source: Tensor
    states: list[Tensor]
    prompts: dict[str, Embedding]
    seed: int

    def to(self, device: torch.device) -> "Batch":
        source, *states = (latent.to(device, torch.float32) for latent in (self.source, *self.states))
        return Batch(self.samples, source, states, self.prompts, self.seed)


class Reader:
    def __init__(self, encodings: Encodings, wordings: Mapping[str, Wording], settings: Settings) -> None:
        self.encodings, self.wordings, self.settings = encodings, wordings, settings

    def read(self, request: Request) -> Batch:
        latents = [self._latents(sample, request.states, request.draft) for sample in request.samples]
        source, *states = (torch.cat(frames) for frames in zip(*latents, strict=True))
        prompts = {}
        for name, wording in self.wordings.items():
            each = [self._prompt(sample, request.states, wording) for sample in request.samples]
            prompts[name] = {part: torch.cat([prompt[part] for prompt in each]) for part in each[0]}
        return Batch(request.samples, source, states, prompts, request.seed)

    def encode_ahead(self, samples: Iterable[Sample]) -> None:
        """Fill the cache with all that `read` can ask for."""
        for sample in samples:
            for states in set(lengths_for(sample, self.settings.states)):
                for draft in {False, self.settings.draft_share > 0}:
                    self.read(Request((sample,), states, draft))

    def shape_of(self, sample: Sample) -> Hashable:
        """Samples that agree in this stack without padding."""
        if self.settings.micro_batch == 1:
            return None
        states = lengths_for(sample, self.settings.states)[0]
        prompts = (self._prompt(sample, states, wording) for wording in self.wordings.values())
        return self.size_of(sample), *(part.shape for prompt in prompts for part in prompt.values())

    def size_of(self, sample: Sample) -> Size:
        return self.encodings.editor.working_size(sample.size, self.settings.megapixels)

    def _latents(self, sample: Sample, states: int, draft: bool) -> list[Tensor]:
        size = self.size_of(sample)
        sizes = [size, *[draft_size(self.encodings.editor, size) if draft else size] * (states - 1), size]
        frames = [0, *(frames_for(sample, states) or ())]
        return [
            self.encodings.latent(state_path(sample.folder, frame), size, shaken=self.settings.jitter and frame > 0)
            for frame, size in zip(frames, sizes, strict=True)
        ]

    def _prompt(self, sample: Sample, states: int, wording: Wording) -> Embedding:
        instruction = sample.record.instruction.strip() if wording.instruction else ""
        text = wording.encodings.editor.wording(instruction, wording.states or states)
        source = state_path(sample.folder, 0) if wording.source else None
        return wording.encodings.prompt(text, source, self.size_of(sample))


class Batches(Dataset[Batch]):
    def __init__(self, reader: Reader, requests: Sequence[Request]) -> None:
        self.reader, self.requests = reader, requests

    def __len__(self) -> int:
        return len(self.requests)

    def __getitem__(self, index: int) -> Batch:
        return self.reader.read(self.requests[index])
