"""A frozen single-step editor, which pulls a result's background back towards the source."""

from dataclasses import dataclass

import torch
from torch import Tensor

from .editor import Editor, Prompt
from .errors import PhysEditError
from .history import History, Prompts
from .pictures import Picture

DEFAULT_STRENGTH = 0.3


@dataclass(frozen=True)
class Teacher:
    editor: Editor
    strength: float = DEFAULT_STRENGTH
    """The time that a result is noised to. Much above 0.5, the teacher's own physics takes over."""

    def __post_init__(self) -> None:
        if not 0 <= self.strength <= 1:
            raise PhysEditError(f"The teacher's strength must be from 0 to 1, not {self.strength}.")

    def require_latent_space(self, source: Picture, student_latent: Tensor) -> None:
        latent = self.editor.encode(source[None]).to(student_latent)
        if latent.shape != student_latent.shape or (latent - student_latent).norm() > 0.1 * student_latent.norm():
            raise PhysEditError(
                f"The teacher ({self.editor.name}) has another latent space. Use one with the same VAE."
            )

    def embed(self, instruction: str, source: Picture) -> Prompt:
        return self.editor.embed(self.editor.wording(instruction, 1), [source])

    @torch.no_grad()
    def correct(self, result: Tensor, source: Tensor, prompt: Prompt, noise: Tensor, time: float) -> Tensor:
        """The teacher's clean estimate z − t·v, where z is `result` noised to `time`."""
        history = History(self.editor, source)
        try:
            guidance = history.guidance(Prompts(prompt), result.shape)
            return self.editor.denoise(result, noise, torch.tensor([time, 0.0]), guidance)
        finally:
            history.release()
