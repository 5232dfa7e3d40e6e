"""The weights file: safetensors, with a card in its metadata so that a loader needs no settings."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, JsonValue, ValidationError, field_validator
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from .editor import Editor
from .errors import PhysEditError, first_problem
from .families import FAMILIES, Family
from .files import replacing
from .options import Sampling

FORMAT_VERSION = 1
KEY_PREFIX = "transformer."


class Card(BaseModel, frozen=True):
    """Describes the tensors, which carry diffusers' names after `transformer.`."""

    version: int = FORMAT_VERSION
    family: str
    kind: Literal["lora", "full"]
    """`lora` holds `<module>.lora_A.weight` and `<module>.lora_B.weight`, at scale 1. `full` holds every weight."""
    history: Literal["prefix", "blind"]
    stride: int | None
    sampling: Sampling
    base: str = ""
    """The stock model that it was trained from."""
    architecture: dict[str, JsonValue] | None = None
    """Present in a self-contained file, which needs no stock model."""

    @field_validator("version")
    @classmethod
    def _refuse_newer_versions(cls, version: int) -> int:
        if version != FORMAT_VERSION:
            raise ValueError(f"format version {version} needs a newer PhysEdit")
        return version

    @field_validator("family")
    @classmethod
    def _refuse_unknown_families(cls, family: str) -> str:
        if family not in FAMILIES:
            raise ValueError(f"'{family}' needs a newer PhysEdit")
        return family

    def require_family(self, family: Family | None, path: Path) -> None:
        if family is None or family.name != self.family:
            model = family.title if family else "of another family"
            raise PhysEditError(f"{path.name} is for {FAMILIES[self.family].title}, but the model is {model}.")

    def configure(self, editor: Editor) -> None:
        """Make an editor that holds these weights sample as they were trained to."""
        editor.family = replace(FAMILIES[self.family], stride=self.stride)
        editor.history, editor.defaults, editor.trained = self.history, self.sampling, True


def save_weights(tensors: Mapping[str, Tensor], card: Card, path: Path) -> None:
    named = {KEY_PREFIX + name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    with replacing(path) as draft:
        draft.touch()
        usual_mode = draft.stat().st_mode
        save_file(named, draft, metadata={"physedit": card.model_dump_json()})
        # safetensors makes files that only their owner can read, and ComfyUI often runs as someone else.
        draft.chmod(usual_mode)


def read_card(path: Path) -> Card:
    with _opened(path) as file:
        text = (file.metadata() or {}).get("physedit")
    if text is None:
        raise PhysEditError(f"{path}: not a PhysEdit weights file. Load an ordinary LoRA or model with its own loader.")
    try:
        return Card.model_validate_json(text)
    except ValidationError as error:
        raise PhysEditError(f"{path}: {first_problem(error)}.") from None


def read_tensors(path: Path) -> dict[str, Tensor]:
    with _opened(path) as file:
        return {name.removeprefix(KEY_PREFIX): file.get_tensor(name) for name in file.keys()}  # noqa: SIM118


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    if not path.is_file():
        raise PhysEditError(f"{path}: no such weights file.")
    try:
        with safe_open(path, framework="pt") as file:
            yield file
    except SafetensorError as error:
        raise PhysEditError(f"{path}: not a whole safetensors file ({error}). Download it again.") from None
