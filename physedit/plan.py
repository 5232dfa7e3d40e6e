"""From an instruction to checks on its outcome, and to stage prompts that spell out its consequences."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from .checks import Check, list_items, parse_check
from .errors import PhysEditError
from .judges.protocol import Judge, without_thoughts
from .limits import MAX_STATES, require_state_count, require_text
from .pictures import Picture

MOST_PLANNED_CHECKS = 6

# Judges do not sample, so each retry needs a prompt of its own. They get simpler, for smaller models.
CHECK_PROMPTS = (
    """This photo is about to be edited. The instruction is: {instruction}

Write 3 to 5 yes/no questions that tell a physically right result from a wrong one. The first asks whether the edit \
itself was made. Each of the others asks about one visible consequence that applies to this photo: a shadow, a \
reflection, what supports what, light on nearby surfaces, refraction, deformation, or a change of state.
Whoever answers sees only the edited photo, so name what is visible and never compare with the original.
Write one question a line, followed by the answer that a right result gives, and nothing else. For example, for \
"remove the umbrella" on a beach:
Is there an umbrella? no
Is there an umbrella's shadow on the sand? no
Is the towel lit by direct sunlight? yes""",
    """Each edit is followed by a question about the edited photo, and its answer.

Edit: Remove the umbrella.
Is there an umbrella? no

Edit: Put a hat on the dog.
Is the dog wearing a hat? yes

Edit: Close the door.
Is the door open? no

Edit: {instruction}""",
    """This photo will be edited like so: {instruction}
Write one yes/no question that checks the edit, and then its answer.""",
)

STAGE_PROMPTS = (
    """This photo is about to be edited. The instruction is: {instruction}

Break the edit into exactly {states} step(s), in the order of cause and effect. Begin with the direct change, and go \
on to its visible physical consequences in this photo: shadows, reflections, things that fall or settle, light on \
nearby surfaces, refraction, deformation, changes of state. The last step leaves the scene at rest.
Write each step as a command to an image editor, on one numbered line, and nothing else.""",
    """This photo will be edited like so: {instruction}
List {states} short step(s) of this edit, numbered from 1, one a line.""",
)


class MalformedPlanError(PhysEditError):
    """The judge answered every time, but never in a form that could be read."""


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
    prompts = [prompt.format(instruction=instruction) for prompt in CHECK_PROMPTS]
    return _first_readable(judge, source, prompts, _read_checks, "checks")


def plan_stages(judge: Judge, source: Picture, instruction: str, states: int) -> tuple[str, ...]:
    instruction, states = require_text(instruction, "instruction"), require_state_count(states)
    prompts = [prompt.format(instruction=instruction, states=states) for prompt in STAGE_PROMPTS]
    return _first_readable(judge, source, prompts, lambda reply: _read_stages(reply, states), "stages")


def parse_stages(text: str) -> tuple[str, ...]:
    """Read one stage prompt a line. Blank text gives none."""
    stages = tuple(list_items(text.strip() and require_text(text, "list of stages")))
    if len(stages) > MAX_STATES:
        raise PhysEditError(f"There are {len(stages)} stages, one a line; the limit is {MAX_STATES}.")
    return stages


def format_stages(stages: Sequence[str]) -> str:
    return "\n".join(stages)


def merge_stages(stages: Sequence[str], count: int) -> tuple[str, ...]:
    """Join neighbours until `count` remain, so that a shorter rollout is still told every consequence."""
    sentences = [stage if re.search(r"\W$", stage) else f"{stage}." for stage in stages]
    ends = [len(stages) * index // count for index in range(count + 1)]
    return (
        tuple(" ".join(sentences[ends[i] : ends[i + 1]]) for i in range(count))
        if count < len(stages)
        else tuple(stages)
    )


def _first_readable[T](
    judge: Judge, source: Picture, prompts: Sequence[str], read: Callable[[str], tuple[T, ...]], name: str
) -> tuple[T, ...]:
    for prompt in prompts:
        reply = judge.write([source], prompt)
        if items := read(without_thoughts(reply)):
            return items
    raise MalformedPlanError(
        f"The verifier wrote no usable {name} in {len(prompts)} tries. Write the {name} yourself, or use a larger "
        f"model. Its last reply was: {reply[:200]!r}"
    )


def _read_checks(reply: str) -> tuple[Check, ...]:
    checks: dict[str, Check] = {}
    for line in list_items(reply):
        with suppress(PhysEditError):
            check = parse_check(line)
            if check.question != line and check.question.endswith("?"):
                checks.setdefault(check.question, check)
    return tuple(checks.values())[:MOST_PLANNED_CHECKS]


def _read_stages(reply: str, states: int) -> tuple[str, ...]:
    stages = tuple(dict.fromkeys(item for item in list_items(reply) if not item.endswith(":")))
    return merge_stages(stages, states) if len(stages) >= states else ()
