"""What every judge does, and how its answers are read."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from ..checks import NO_WORDS, YES_WORDS

if TYPE_CHECKING:
    from ..pictures import Picture

type Poll = Callable[[], None]
"""Called often while a judge works or waits. Raise in it to cancel."""

ANSWER_TOKENS = 24
"""Enough for a one-sentence answer from a model that will not say just yes or no."""

WRITING_TOKENS = 256

_LEAST_ANSWER_MASS = 0.25
_THOUGHTS = re.compile(r"\A.*</think(?:ing)?>|<think(?:ing)?>.*", re.DOTALL)
_HEDGE = re.compile(r"\byes\W+(?:(?:and|or)\W+)?no\W*(?:$|[.,;])|\bno\W+(?:(?:and|or)\W+)?yes\b")
_WORD = rf"(?P<negated>not )?(?P<word>{'|'.join(YES_WORDS + NO_WORDS)})"
# Another word may follow the answer only if it starts a clause: "No it is not" is an answer, and "No idea" is not.
_END = r"(?= ?(?:$|\n|[.,!;:)}，。！、–—]|- )| (?:it|there|they|the|this|that)\b)"
_STATED = re.compile(rf"(?:\A\W*(?:(?:that|this|it)(?: is|'s) )?|\banswer(?: is)?\W{{1,8}}|\n){_WORD}{_END}")


@dataclass(frozen=True)
class Answer:
    p_yes: float | None
    """None when the judge gave no probabilities, or did not begin with yes or no."""
    reply: str

    @property
    def yes(self) -> bool | None:
        """What the judge said, or None if that cannot be told."""
        if self.p_yes is None:
            return read_yes_or_no(self.reply)
        return None if self.p_yes == 0.5 else self.p_yes > 0.5


class Judge(Protocol):
    def ask(self, pictures: Sequence["Picture"], questions: Sequence[str]) -> list[Answer]:
        """Show the pictures together, once, and answer each yes/no question independently of the others."""

    def write(
        self,
        pictures: Sequence["Picture"],
        prompt: str,
        *,
        max_tokens: int = WRITING_TOKENS,
        prompt_first: bool = False,
    ) -> str:
        """Reply to the prompt in free text, without sampling. The pictures come first, unless a rubric says not."""


def chat_content(images: Sequence[object], prompt: str, prompt_first: bool) -> list[object]:
    text = {"type": "text", "text": prompt}
    return [text, *images] if prompt_first else [*images, text]


def question_prompt(question: str) -> str:
    return f"{question}\nAnswer yes or no."


def without_thoughts(reply: str) -> str:
    """What follows a reasoning model's thoughts, which is nothing if it was cut off among them."""
    return _THOUGHTS.sub("", reply).strip()


def read_yes_or_no(reply: str) -> bool | None:
    """Read a reply in words. One that hedges, contradicts itself or never gets to the answer gives None."""
    text = re.sub(r"[*_`\"]", "", without_thoughts(reply).lower())
    said = {(match["word"] in YES_WORDS) != bool(match["negated"]) for match in _STATED.finditer(text)}
    return said.pop() if len(said) == 1 and not _HEDGE.search(text) else None


def yes_probability(first_tokens: Iterable[tuple[str, float]]) -> float | None:
    """p(yes | yes or no), from the text and log-probability of each likely first token.

    None if the model was about to say something else, since the ratio of two unlikely tokens means nothing.
    """
    mass = {"yes": 0.0, "no": 0.0}
    for token, log_probability in first_tokens:
        if (word := token.strip().lower()) in mass:
            mass[word] += math.exp(log_probability)
    total = mass["yes"] + mass["no"]
    return mass["yes"] / total if total >= _LEAST_ANSWER_MASS else None
