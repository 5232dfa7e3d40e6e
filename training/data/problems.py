"""Telling the user of many faults at once."""

import sys
from collections.abc import Sequence

from physedit.errors import PhysEditError


def fail_with(problems: Sequence[str], summary: str) -> None:
    """If there are any problems, list them, one a line, and raise the summary."""
    if problems:
        print(*problems, sep="\n", file=sys.stderr)
        raise PhysEditError(summary)
