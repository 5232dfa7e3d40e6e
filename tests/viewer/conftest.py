import pytest
import torch
from support.browser import browser  # noqa: F401

from physedit.checks import Check, Verdict
from physedit.trajectory import State, Trajectory

CHECKS = (Check("Is there a cup?", expected=False), Check("Is there a table?"))


@pytest.fixture
def painted():
    """Makes a trajectory whose states are flat colours, and whose change is the left half."""

    def make(*colours, size=(600, 900), instruction="remove the cup", outcomes=("pass", "pass"), **fields):
        last = len(colours) - 1
        verdicts = {
            0: (Verdict(CHECKS[0], "fail", 0.9), Verdict(CHECKS[1], "pass", 0.8, source_passes=True)),
            last: tuple(Verdict(check, each, reply=instruction) for check, each in zip(CHECKS, outcomes, strict=True)),
        }
        pictures = [torch.tensor(colour).div(255)[:, None, None].expand(3, *size) for colour in colours]
        states = tuple(
            State(picture, index / last, f"{instruction}, stage {index}" if index else "", verdicts.get(index, ()))
            for index, picture in enumerate(pictures)
        )
        change = (torch.arange(size[1]) < size[1] / 2).float().expand(size)
        return Trajectory(instruction, states, CHECKS, {"model": "paint", "seed": 2**64 - 1}, change, **fields)

    return make
