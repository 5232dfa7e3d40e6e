"""What a public benchmark must supply to be run: its items, and its rules for scoring them."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Annotated, Any

from PIL import Image
from pydantic import Field, TypeAdapter, ValidationError

from physedit.errors import PhysEditError, first_problem
from physedit.files import read_text
from physedit.judges import Judge
from physedit.photo.read import FORMATS

from .gallery import Tone

type FileName = Annotated[str, Field(pattern=r"^\w[\w.-]{0,99}$")]
"""Text from a benchmark's file that becomes part of an output's path."""

type Figures = dict[str, float | int | None]


@dataclass(frozen=True)
class Item[Row]:
    name: str
    category: str
    instruction: str
    source: Path
    stem: str
    """Where its output is within a folder of outputs, without the suffix."""
    row: Row
    """The benchmark's own record."""


@dataclass(frozen=True)
class Score:
    figures: Figures
    notes: Sequence[tuple[Tone, str]] = ()
    """What the judge said, for the page."""


class Benchmark[Row](ABC):
    title: str
    headline: str
    """The figure of an item that the page is sorted by, lowest first."""

    def __init__(self, path: Path, items: Sequence[Item[Row]]) -> None:
        if not items:
            raise PhysEditError(f"{path}: has no items.")
        if repeated := [name for name, count in Counter(item.name for item in items).items() if count > 1]:
            raise PhysEditError(f"{path}: lists the item {repeated[0]} twice.")
        self.items = items

    @abstractmethod
    def score(self, item: Item[Row], output: Image.Image | None, judge: Judge) -> Score:
        """Score one output. A missing one (None) gets the lowest score, so that failing to answer never pays."""

    @abstractmethod
    def summarise(self, scores: Sequence[tuple[Item[Row], Score]]) -> Figures:
        """The figures of a category, or of the whole."""


def read_json(path: Path, shape: Any) -> Any:
    try:
        return TypeAdapter(shape).validate_json(read_text(path))
    except ValidationError as error:
        raise PhysEditError(f"{path}: {first_problem(error)}.") from None


def open_rgb(path: Path) -> Image.Image:
    """The stored numbers, with no EXIF turn or colour profile, which is how all three benchmarks read a picture."""
    try:
        with Image.open(path, formats=FORMATS) as image:
            return image.convert("RGB")
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise PhysEditError(f"{path}: {getattr(error, 'strerror', None) or 'not a readable picture'}.") from None


def mean(values: Iterable[float | None]) -> float | None:
    """Of the values that there are."""
    known = [value for value in values if value is not None]
    return fmean(known) if known else None


def mean_of(name: str, scores: Iterable[tuple[Item[Any], Score]]) -> float | None:
    return mean(score.figures.get(name) for _, score in scores)
