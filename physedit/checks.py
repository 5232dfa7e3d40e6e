"""Physical checks, and what a judge made of them."""

from dataclasses import dataclass
from typing import Literal

type Outcome = Literal["pass", "fail", "unknown"]


@dataclass(frozen=True)
class Check:
    """A yes/no question about a picture, and the answer that a right edit gives."""

    question: str
    expected: bool = True


@dataclass(frozen=True)
class Verdict:
    """The result of one check on one picture."""

    check: Check
    outcome: Outcome
    p_yes: float | None = None
    reply: str = ""
    source_passes: bool = False
    """The untouched source passes too, so this check cannot show that the edit happened."""
