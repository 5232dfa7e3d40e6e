"""Answers read from the first token of a model that runs in this process."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from torch import Tensor

from ..errors import PhysEditError
from ..pictures import Picture
from .protocol import ANSWER_TOKENS, WRITING_TOKENS, Answer, question_prompt, yes_probability

_LIKELY_TOKENS = 20


class LogitJudge(ABC):
    def __init__(self, tokenizer: Any) -> None:
        self.tokenizer = tokenizer
        self._control_tokens = [token.content for token in tokenizer.added_tokens_decoder.values() if token.special]

    @abstractmethod
    def first_logits(self, pictures: Sequence[Picture], prompts: Sequence[str]) -> Tensor:
        """The logits of each reply's first token, as (prompts, vocabulary), from one pass over the pictures."""

    @abstractmethod
    def write(self, pictures: Sequence[Picture], prompt: str, *, max_tokens: int = WRITING_TOKENS) -> str: ...

    def ask(self, pictures: Sequence[Picture], questions: Sequence[str]) -> list[Answer]:
        if not questions:
            return []
        prompts = [question_prompt(question) for question in questions]
        logits = self.first_logits(pictures, prompts).float()
        if logits.isnan().any():
            raise PhysEditError("The verifier's output is NaN. The likely causes are fp16 and damaged weights.")
        likely = logits.log_softmax(-1).topk(_LIKELY_TOKENS)
        answers = []
        for prompt, ids, log_probabilities in zip(
            prompts, likely.indices.tolist(), likely.values.tolist(), strict=True
        ):
            tokens = [self.tokenizer.decode([token_id]) for token_id in ids]
            p_yes = yes_probability(zip(tokens, log_probabilities, strict=True))
            reply = self.write(pictures, prompt, max_tokens=ANSWER_TOKENS) if p_yes is None else tokens[0].strip()
            answers.append(Answer(p_yes, reply))
        return answers

    def as_text(self, prompt: str) -> str:
        """Break up anything in a user's words that the tokenizer would take for a picture or the end of a turn."""
        for token in self._control_tokens:
            prompt = prompt.replace(token, f"{token[0]} {token[1:]}")
        return prompt
