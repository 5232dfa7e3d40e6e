"""From an instruction to checks on its outcome, and to stage prompts that spell out its consequences.

Judges do not sample, so each retry sets a simpler task than the one before. No prompt holds an example,
because small models copy it, and a copied check passes on any picture.
"""

import logging
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise

from .checks import Check, list_items, parse_check
from .errors import PhysEditError
from .judges.protocol import WRITING_TOKENS, Judge, without_thoughts
from .limits import MAX_STATES, require_state_count, require_text
from .pictures import Picture

MOST_PLANNED_CHECKS = 6

log = logging.getLogger(__name__)

_CHECKS = """This photo is about to be edited. The instruction is: {instruction}

Write 3 to 5 yes/no questions that tell a physically right result from a wrong one. The first is about the edit \
itself. Each of the others is about one visible consequence that applies to this photo: a shadow, a reflection, what \
supports what, light on nearby surfaces, refraction, deformation, or a change of state.
Whoever answers sees only the edited photo. So ask what is there, never what was changed, moved or removed.
Write in English, one question a line. After each question mark put the answer that a right result gives: yes or no. \
Write nothing else."""

_CHECKS_BRIEFLY = """This photo will be edited like so: {instruction}
Write up to 3 yes/no questions that check the edited photo, one a line, each followed by its right answer."""

_ONE_CHECK = 'Turn this command into a question that starts with "Is": {instruction}'

_CONSEQUENCES = """This photo is about to be edited. The instruction is: {instruction}

List exactly {count} visible physical consequence(s) of that edit in this photo, in the order of cause and effect. \
Consider shadows, reflections, things that fall or settle, light on nearby surfaces, refraction, deformation and \
changes of state. The last one leaves the scene at rest.
Write each as a command to an image editor that makes sense by itself, on one numbered line. Write nothing else."""

# Each with the question that tells whether it can apply to a photo. In the order of cause and effect.
_USUAL_CONSEQUENCES = {
    "Is one object resting on top of another?": "Let anything that has lost its support fall and come to rest.",
    "Is there a cushion or anything else soft?": "Let soft things sink under a weight, and recover without one.",
    "Is anything frozen, burning or wet?": "Finish any melting, burning or wetting that the edit has begun.",
    "Is there a lamp?": "Make the light on nearby surfaces match the light sources as they are now.",
    "Is there a shadow?": "Make the shadows match the objects and the light as they are now.",
    "Is there a reflection?": "Make the reflections match the objects as they are now.",
    "Is there clear glass or clear liquid?": "Make what is seen through glass or liquid bend as it now should.",
}

_YES_NO_QUESTION = re.compile(r"(?!(?:what|why|how|where|when|which|who)\b).*[?？]", re.IGNORECASE)


class MalformedPlanError(PhysEditError):
    """The judge answered every time, but never in a form that could be read."""

    def __init__(self, name: str, reply: str) -> None:
        super().__init__(
            f"The verifier wrote no usable {name}. Write them yourself, or use a larger model. "
            f"Its last reply was {reply[:200]!r}."
        )


@dataclass(frozen=True)
class Plan:
    stages: tuple[str, ...]
    checks: tuple[Check, ...]


def plan(judge: Judge, source: Picture, instruction: str, states: int) -> Plan:
    require_state_count(states)
    checks = plan_checks(judge, source, instruction)
    return Plan(plan_stages(judge, source, instruction, states), checks)


def plan_checks(judge: Judge, source: Picture, instruction: str) -> tuple[Check, ...]:
    instruction = require_text(instruction, "instruction")
    for prompt in _CHECKS, _CHECKS_BRIEFLY:
        if checks := _read_checks(judge.write([source], prompt.format(instruction=instruction)), needs_answers=True):
            return checks
    # Shown the photo, a small model asks about the photo, so the last try has none. Its answer is taken to be yes,
    # which is safe only if the source fails it.
    reply = judge.write([], _ONE_CHECK.format(instruction=instruction))
    for check in _read_checks(reply, needs_answers=False)[:1]:
        if judge.ask([source], [check.question])[0].yes != check.expected:
            return (check,)
    raise MalformedPlanError("checks", reply)


def plan_stages(judge: Judge, source: Picture, instruction: str, states: int) -> tuple[str, ...]:
    """One prompt for each state. The first begins with the instruction itself, so a poor plan cannot lose it."""
    instruction = " ".join(require_text(instruction, "instruction").split())
    count = max(1, require_state_count(states) - 1)
    prompt = _CONSEQUENCES.format(instruction=instruction, count=count)
    reply = judge.write([source], prompt, max_tokens=max(WRITING_TOKENS, 64 * count))
    consequences = _read_consequences(reply, instruction)
    if len(consequences) < count:
        log.warning("The verifier wrote no usable stages, so it is asked to choose some. It wrote %r.", reply[:200])
        consequences = _choose_consequences(judge, source, count)
    if len(consequences) < count:
        raise MalformedPlanError("stages", reply)
    return merge_stages([instruction, *merge_stages(consequences[:MAX_STATES], count)], states)


def parse_stages(text: str) -> tuple[str, ...]:
    """Read one stage prompt a line. Blank text gives none."""
    stages = tuple(list_items(text.strip() and require_text(text, "list of stages")))
    if len(stages) > MAX_STATES:
        raise PhysEditError(f"There are {len(stages)} stages, one a line; the limit is {MAX_STATES}.")
    return stages


def format_stages(stages: Sequence[str]) -> str:
    return "\n".join(stages)


def merge_stages(stages: Sequence[str], count: int) -> tuple[str, ...]:
    """Join neighbours until at most `count` remain, so that a shorter rollout is still told every consequence."""
    if len(stages) <= count:
        return tuple(stages)
    sentences = [f"{stage}." if stage[-1:].isalnum() else stage for stage in stages]
    bounds = [len(stages) * index // count for index in range(count + 1)]
    return tuple(" ".join(sentences[start:end]) for start, end in pairwise(bounds))


def _choose_consequences(judge: Judge, source: Picture, most: int) -> list[str]:
    """The likeliest of the usual ones. A model too small to write consequences can still say what a photo holds."""
    answers = zip(_USUAL_CONSEQUENCES.values(), judge.ask([source], list(_USUAL_CONSEQUENCES)), strict=True)
    chances = {stage: answer.p_yes or float(answer.yes) for stage, answer in answers if answer.yes is not None}
    likeliest = sorted(chances, key=chances.__getitem__, reverse=True)[:most]
    return [stage for stage in chances if stage in likeliest]


def _read_checks(reply: str, needs_answers: bool) -> tuple[Check, ...]:
    # Models often put an answer on the line below its question.
    text = re.sub(r"\?[*\s]*\n\W*(?=(?:answer|yes|no)\b)", "? ", without_thoughts(reply), flags=re.IGNORECASE)
    checks: dict[str, Check] = {}
    for line in list_items(text):
        with suppress(PhysEditError):
            check = parse_check(line)
            answered = check.question != line
            if _YES_NO_QUESTION.fullmatch(check.question) and (answered or not needs_answers):
                checks.setdefault(check.question, check)
    return tuple(checks.values())[:MOST_PLANNED_CHECKS]


def _read_consequences(reply: str, instruction: str) -> list[str]:
    """The listed lines, without the chatter round them, repeats, or echoes of the instruction."""
    listed = re.findall(r"^[ *]*(?:(?:step )?\d+[.):]|[-•*] ).*", without_thoughts(reply), re.MULTILINE | re.IGNORECASE)
    items = {item.rstrip(".").casefold(): item for item in list_items("\n".join(listed)) if not item.endswith(":")}
    items.pop(instruction.rstrip(".").casefold(), None)
    return list(items.values())
