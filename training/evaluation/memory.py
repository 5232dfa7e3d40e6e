"""A judge that remembers its replies on disk, which is all that resuming a scoring run takes."""

import json
from collections.abc import Callable, Sequence
from dataclasses import astuple
from functools import cache
from pathlib import Path
from typing import Any

from physedit.files import read_text, write_text
from physedit.judges import Answer, Judge
from physedit.judges.protocol import WRITING_TOKENS
from physedit.noise import fingerprint
from physedit.pictures import Picture, size_of
from physedit.stamps import stamp


class RememberingJudge:
    """Replies are filed by the judge's `identity`, the pictures and the words, so none can go stale.

    The real judge is loaded for the first request that is new.
    """

    def __init__(self, load: Callable[[], Judge], identity: str, folder: Path) -> None:
        self._judge, self._identity, self._folder = cache(load), identity, folder

    def ask(self, pictures: Sequence[Picture], questions: Sequence[str]) -> list[Answer]:
        answers = self._recall(pictures, questions, lambda: list(map(astuple, self._judge().ask(pictures, questions))))
        return [Answer(*answer) for answer in answers]

    def write(
        self, pictures: Sequence[Picture], prompt: str, *, max_tokens: int = WRITING_TOKENS, prompt_first: bool = False
    ) -> str:
        request: dict[str, Any] = {"prompt": prompt, "max_tokens": max_tokens, "prompt_first": prompt_first}
        return str(self._recall(pictures, request, lambda: self._judge().write(pictures, **request)))

    def _recall(self, pictures: Sequence[Picture], request: object, reply: Callable[[], Any]) -> Any:
        seen = [(size_of(picture), fingerprint(picture)) for picture in pictures]
        path = self._folder / f"{stamp(self._identity, seen, request)}.json"
        if not path.exists():
            write_text(path, json.dumps(reply()))
        return json.loads(read_text(path))
