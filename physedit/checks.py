"""Physical checks, their text form, and what a judge made of them."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from .errors import PhysEditError
from .limits import MAX_CHECKS, require_text

type Outcome = Literal["pass", "fail", "unknown"]

YES_WORDS = ("yes", "true", "ja", "oui", "sí", "si", "sì", "sim", "да", "是", "是的", "はい", "네", "예", "نعم")
NO_WORDS = ("no", "false", "nein", "non", "não", "nee", "нет", "否", "不是", "没有", "いいえ", "아니요", "لا")
ANSWER_WORDS = dict.fromkeys((*YES_WORDS, "y"), True) | dict.fromkeys((*NO_WORDS, "n"), False)

_MARKS = "?？؟"
_WORD = "|".join(ANSWER_WORDS)
_ANSWER = rf"(?:(?:expected|answer|expected answer)\W+)?(?P<answer>{_WORD})"
_QUESTION = re.compile(rf"(?P<question>.*[{_MARKS}])(?P<rest>[^{_MARKS}]*)")
_ONLY_ANSWER = re.compile(rf"\W*(?:{_ANSWER}\W*)?", re.IGNORECASE)
_STATEMENT_AND_ANSWER = re.compile(rf"(?P<question>.*?)(?P<gap>\W{{1,8}}){_ANSWER}\W{{0,8}}", re.IGNORECASE)
_INNER_ANSWER = re.compile(rf"[{_MARKS}]\W{{0,8}}(?:{_WORD})\b", re.IGNORECASE)
_LETTER = re.compile(r"[^\W\d]")
_INVISIBLE = re.compile(r"[\ufeff\u200b\u200e\u200f\u2060]|\*\*")
_LIST_MARKERS = re.compile(
    r"""(?:(?:
        [•·▪◦‣●・①-⑳] | [-–—*+>](?!\d) | \[[ x]?\]          # bullets and tick boxes
      | (?:no\.|\#|step|stage|check|q)[ ]?\d+[ ]?[-.):]?       # No. 1, Step 2:
      | [(（]?\d+[ ]?[.)）．、:：](?!\d) | \d+[ ][-–][ ]       # 1.  (2)  3 -
      | \(?[a-z]\) | [一二三四五六七八九十]+、
    )[ ]?)*""",
    re.IGNORECASE | re.VERBOSE,
)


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


def list_items(text: str) -> list[str]:
    """The lines of a typed or pasted list, without blank lines, bullets or numbers."""
    lines = (" ".join(_INVISIBLE.sub("", line).split()) for line in text.splitlines())
    items = (_LIST_MARKERS.sub("", line, count=1) for line in lines)
    return [item for item in items if re.search(r"\w", item)]


def parse_check(line: str) -> Check:
    """Read a question followed by the expected answer, which defaults to yes: `Is there a bicycle? no`."""
    if asked := _QUESTION.fullmatch(line):
        question, rest = asked["question"], _ONLY_ANSWER.fullmatch(asked["rest"])
        if not rest or _INNER_ANSWER.search(question):
            raise _unreadable(line)
        answer = rest["answer"]
    elif stated := _STATEMENT_AND_ANSWER.fullmatch(line):
        # In "The sign says no", the last word may be the answer or part of the statement.
        if stated["gap"].isspace():
            raise _unreadable(line)
        question, answer = stated["question"], stated["answer"]
    else:
        question, answer = line, None
    if question.count('"') % 2:
        question = question.removeprefix('"').lstrip()
    if _ONLY_ANSWER.fullmatch(question) or not _LETTER.search(question):
        raise _unreadable(line)
    return Check(question, ANSWER_WORDS[answer.lower()] if answer else True)


def parse_checks(text: str) -> tuple[Check, ...]:
    """Read one check a line. Blank text gives none, and a repeated check counts once."""
    lines = list_items(text.strip() and require_text(text, "list of checks"))
    checks = tuple(dict.fromkeys(map(parse_check, lines)))
    if len(checks) > MAX_CHECKS:
        raise PhysEditError(f"There are {len(checks)} checks; the limit is {MAX_CHECKS}.")
    for check in checks:
        if Check(check.question, not check.expected) in checks:
            raise PhysEditError(f"The check '{check.question}' expects both yes and no, so nothing can pass.")
    return checks


def format_check(check: Check) -> str:
    gap = " " if check.question[-1:] in _MARKS else ": "
    return f"{check.question}{gap}{'yes' if check.expected else 'no'}"


def format_checks(checks: Iterable[Check]) -> str:
    """The text that `parse_checks` reads back."""
    return "\n".join(map(format_check, checks))


def _unreadable(line: str) -> PhysEditError:
    return PhysEditError(
        f"Cannot read the check '{line[:200]}'. Write one question a line, then yes or no: Is there a bicycle? no"
    )
