"""An edit as a sequence of states, and the folder that stores one."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BaseModel, Field, JsonValue, ValidationError, model_validator
from torch import Tensor

from .checks import Check, Verdict
from .errors import PhysEditError, first_problem
from .files import read_text, replacing
from .limits import MAX_CHECKS, MAX_RECORD_BYTES, MAX_STATES, MAX_TEXT_LENGTH
from .photo import read_photo
from .pictures import Mask, Picture, to_pil

FORMAT_VERSION = 1
RECORD_NAME = "trajectory.json"


@dataclass(frozen=True)
class State:
    picture: Picture
    time: float
    """How far the edit has come: 0 is the source and 1 the result."""
    stage: str = ""
    verdicts: tuple[Verdict, ...] = ()
    latent: Tensor | None = None
    """What the editor sampled, so that a branch need not encode the picture again. Never stored."""


@dataclass(frozen=True)
class Trajectory:
    """The source (state 0) and the states that an instruction led to. All pictures have one size."""

    instruction: str
    states: tuple[State, ...]
    checks: tuple[Check, ...] = ()
    settings: dict[str, Any] = field(default_factory=dict)
    change: Mask | None = None
    """Where the result really differs from the source."""
    rivals: tuple["Trajectory", ...] = ()
    """Other candidates for the same edit, which lost to this one."""

    @property
    def source(self) -> Picture:
        return self.states[0].picture

    @property
    def result(self) -> Picture:
        return self.states[-1].picture


class StateRecord(BaseModel):
    time: Annotated[float, Field(ge=0, le=1)]
    stage: str = ""
    verdicts: tuple[Verdict, ...] = ()


class Record(BaseModel):
    """The content of `trajectory.json`."""

    version: int = FORMAT_VERSION
    instruction: Annotated[str, Field(max_length=MAX_TEXT_LENGTH)]
    states: Annotated[list[StateRecord], Field(min_length=2, max_length=MAX_STATES + 1)]
    checks: Annotated[tuple[Check, ...], Field(max_length=MAX_CHECKS)] = ()
    settings: dict[str, JsonValue] = {}

    @model_validator(mode="before")
    @classmethod
    def _refuse_newer_versions(cls, content: Any) -> Any:
        if isinstance(content, dict) and str(content.get("version", FORMAT_VERSION)) != str(FORMAT_VERSION):
            raise ValueError(f"format version {content['version']} needs a newer PhysEdit")
        return content

    @model_validator(mode="after")
    def _require_words_and_ordered_times(self) -> Self:
        if not self.instruction.strip():
            raise ValueError("the instruction is empty")
        times = [state.time for state in self.states]
        if times != sorted(set(times)):
            raise ValueError("the states' times must increase")
        return self


def state_path(folder: Path, index: int) -> Path:
    return folder / f"state_{index}.png"


def read_record(folder: Path) -> Record:
    """Read a trajectory's description without opening its pictures."""
    path = folder / RECORD_NAME
    try:
        return Record.model_validate_json(read_text(path, MAX_RECORD_BYTES))
    except ValidationError as error:
        raise PhysEditError(f"{path}: {first_problem(error)}.") from None


def load_trajectory(folder: Path) -> Trajectory:
    record = read_record(folder)
    states = tuple(
        State(read_photo(state_path(folder, index)).picture, state.time, state.stage, state.verdicts)
        for index, state in enumerate(record.states)
    )
    for index, state in enumerate(states):
        if state.picture.shape != states[0].picture.shape:
            raise PhysEditError(f"{state_path(folder, index)}: its size differs from that of state_0.png.")
    change = read_photo(path).picture[0] if (path := folder / "change.png").exists() else None
    rivals = tuple(load_trajectory(rival) for rival in sorted(folder.glob("rivals/[0-9][0-9]")))
    return Trajectory(record.instruction, states, record.checks, record.settings, change, rivals)


def write_trajectory(trajectory: Trajectory, folder: Path) -> None:
    """Write into a new folder. To add files of your own in the same step, call this inside `replacing`."""
    folder.mkdir(parents=True)
    for index, state in enumerate(trajectory.states):
        to_pil(state.picture).save(state_path(folder, index), compress_level=3)
    if trajectory.change is not None:
        to_pil(trajectory.change).save(folder / "change.png", compress_level=3)
    for number, rival in enumerate(trajectory.rivals, start=1):
        write_trajectory(rival, folder / "rivals" / f"{number:02}")
    record = Record(
        instruction=trajectory.instruction,
        states=[
            StateRecord(time=state.time, stage=state.stage, verdicts=state.verdicts) for state in trajectory.states
        ],
        checks=trajectory.checks,
        settings=trajectory.settings,
    )
    (folder / RECORD_NAME).write_text(record.model_dump_json(indent=2), encoding="utf-8")


def require_replaceable(folder: Path) -> None:
    """Refuse a destination that holds anything but a trajectory, since saving would delete it."""
    if folder.exists() and not (folder / RECORD_NAME).exists() and (folder.is_file() or any(folder.iterdir())):
        raise PhysEditError(f"{folder}: already exists and is not a trajectory. Choose another place.")


def save_trajectory(trajectory: Trajectory, folder: Path) -> None:
    require_replaceable(folder)
    with replacing(folder) as draft:
        write_trajectory(trajectory, draft)
