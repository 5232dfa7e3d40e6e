"""The one exception that is meant for users."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError


class PhysEditError(Exception):
    """A fault in the input or the set-up. The message is one line that names the cause and, if it can, the cure."""


def first_problem(error: "ValidationError") -> str:
    """Shorten pydantic's report to one line, such as `states.0.time: Field required`."""
    problem = error.errors()[0]
    place = ".".join(map(str, problem["loc"]))
    message = problem["msg"].removeprefix("Value error, ")
    return f"{place}: {message}" if place else message
