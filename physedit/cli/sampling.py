"""The flags of every command that runs an editor."""

from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import PhysEditError
from ..options import Options, Preset, Sampling
from ..stamps import stamp, weights_stamp

if TYPE_CHECKING:
    from ..editor import Editor
    from ..teacher import Teacher


@dataclass
class SamplingFlags:
    _: KW_ONLY
    adapter: Path | None = None
    """A cDiT adapter for the model."""
    teacher: str | None = None
    """A single-step editor with the same VAE, which corrects the result's background. Named like --model."""
    teacher_strength: float | None = None
    """From 0 to 1, and 0.3 by default. Much above 0.5, the teacher's own physics takes over."""
    seed: int = 0
    """The same seed and photo give the same result."""
    steps: int | None = None
    """Denoising steps for each state. The default is the model's own; a distilled model needs its few."""
    cfg: float | None = None
    """The guidance scale. The default is the model's own; a distilled model needs 1."""
    megapixels: float | None = None
    """The size that the model works at. The default is the model's own."""
    preset: Preset | None = None
    """draft spends less on the states before the last."""

    @property
    def options(self) -> Options:
        return Options(steps=self.steps, cfg=self.cfg, megapixels=self.megapixels, preset=self.preset)

    def require_valid_sampling(self) -> None:
        """Refuse now whatever would otherwise be refused after the weights have loaded."""
        self.options.over(Sampling(steps=1))
        if self.teacher_strength is not None and not (self.teacher and 0 <= self.teacher_strength <= 1):
            raise PhysEditError("--teacher_strength takes a number from 0 to 1, and needs --teacher.")

    def sampling_stamp(self, model: str) -> str:
        weights = [name and weights_stamp(name) for name in (model, self.adapter, self.teacher)]
        return stamp(weights, self.teacher_strength, self.seed, self.steps, self.cfg, self.megapixels, self.preset)

    def load(self, model: str) -> tuple["Editor", "Teacher | None"]:
        from ..backbones import load_editor
        from ..teacher import DEFAULT_STRENGTH, Teacher

        editor = load_editor(model, self.adapter)
        if not self.teacher:
            return editor, None
        teacher = editor if self.teacher == model and not self.adapter else load_editor(self.teacher)
        return editor, Teacher(teacher, DEFAULT_STRENGTH if self.teacher_strength is None else self.teacher_strength)
