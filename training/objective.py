"""What the training loop asks of a way of training."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from .data.batches import Batch, Wording
from .data.encoded import Encodings
from .data.survey import Sample
from .learner import Learner
from .rewards import Reward

type Figures = dict[str, Tensor | float]


@dataclass(frozen=True)
class Step:
    number: int
    """Counted from 0."""
    total: int


class Objective[S, Experience](ABC):
    updates: int = 1
    """Optimiser steps on each batch."""
    reward: Reward | None = None

    def __init__(self, learner: Learner, settings: S, encodings: Encodings) -> None:
        self.learner, self.editor, self.settings = learner, learner.editor, settings
        self.wordings = {"positive": Wording(encodings)}
        """The prompts that each batch must bring."""

    @classmethod  # noqa: B027
    def check_data(cls, settings: Any, samples: Sequence[Sample]) -> None:
        """Refuse data that this objective cannot use, before any weights load."""

    @abstractmethod
    def gather(self, batch: Batch, step: Step) -> Experience:
        """Whatever must be worked out before the weights change. It runs without gradients."""

    @abstractmethod
    def loss(self, experience: Experience) -> tuple[Tensor, Figures]:
        """The loss, and figures to log. It runs inside `Learner.run`."""
