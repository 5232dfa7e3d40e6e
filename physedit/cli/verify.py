"""`physedit verify`."""

import json
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path

from ..checks import parse_checks
from ..errors import PhysEditError
from ..judges import DEFAULT_MODEL, load_judge


@dataclass
class Verify:
    """Ask a vision-language model whether a picture passes checks. A failed check still exits with 0."""

    image: Path
    """The picture to judge, from any editor."""
    _: KW_ONLY
    verifier: str = DEFAULT_MODEL
    """A Hub id, a model folder, or the name of a server in your settings."""
    check: list[str] = field(default_factory=list)
    """A question and then the right answer, which defaults to yes: 'Is there a bicycle? no'. Repeat for more."""
    source: Path | None = None
    """The picture before the edit. The judge then sees a close-up of the change, and an unchanged picture fails."""
    json: bool = False
    """Print JSON instead of a report."""

    def run(self) -> None:
        checks = parse_checks("\n".join(self.check))
        if not checks:
            raise PhysEditError("Give at least one check, such as --check 'Is there a bicycle? no'.")

        from ..photo import read_photo
        from ..verify import verify

        picture = read_photo(self.image).picture
        source = read_photo(self.source).picture if self.source else None
        [assessment] = verify(load_judge(self.verifier), [picture], checks, source)
        if not self.json:
            print(assessment.report())
            return
        rows = [
            {
                "question": verdict.check.question,
                "expected": "yes" if verdict.check.expected else "no",
                "p_yes": verdict.p_yes,
                "verdict": verdict.outcome,
                "reply": verdict.reply,
                "source_passes": verdict.source_passes,
            }
            for verdict in assessment.verdicts
        ]
        print(
            json.dumps(
                {"score": assessment.score, "passed": assessment.passed, "flaw": assessment.flaw, "checks": rows}
            )
        )
