import json

import numpy as np
import pytest

from physedit.cli.arguments import parse_command
from physedit.training.commands.train import Grpo, Sft
from physedit.training.evaluation.ablation.arms import Budget, arms
from physedit.training.evaluation.ablation.report import write_report
from physedit.training.evaluation.ablation.results import (
    SCORE_FIELDS,
    adaptively,
    compare,
    scores_path,
    tabulate,
)

BUDGET = Budget(steps=5, frames=120, grpo_steps=2)


def scores(passed, states=1):
    return np.array([(each, 2, 30, each / 4, states) for each in passed], SCORE_FIELDS)


def test_every_sft_arm_trains_on_as_many_jittered_frames(tmp_path):
    frames = []
    for arm in list(arms(tmp_path, "base", BUDGET).values())[1:]:
        _, trainer, *flags = arm.command
        settings = parse_command({"sft": Sft, "grpo": Grpo}[trainer], trainer, flags)
        if settings.init == "base":
            assert settings.jitter
            frames.append(settings.steps * settings.batch * np.mean(settings.states))
    assert frames == pytest.approx([5 * 120] * 7, rel=0.01)


def test_an_adaptive_edit_stops_at_a_pass_and_otherwise_keeps_the_best():
    best = adaptively([scores([2, 0, 1], 1), scores([0, 2, 0], 2), scores([0, 0, 0], 4)])
    assert (best["passed"].tolist(), best["states"].tolist()) == ([2, 2, 1], [1, 3, 7])


def test_intervals_match_the_binomial_and_a_gain_is_paired():
    coin = scores([0, 2] * 200)
    rows = compare({"first": (coin, None), "same": (coin, "first")})
    acc, gain = rows["same"].measures["acc"], rows["same"].gains["acc"]
    assert (acc.low, acc.value, acc.high) == pytest.approx((50 - 4.9, 50, 50 + 4.9), abs=0.4)
    assert (gain.low, gain.high) == (0, 0)


def test_the_report_has_a_row_for_what_each_arm_scored(tmp_path):
    for name, arm in arms(tmp_path, "base", BUDGET).items():
        (tmp_path / name).mkdir()
        for states in arm.lengths:
            np.save(scores_path(tmp_path, name, states), scores([1 + (name == "grpo")] * 8, states))
    table = write_report(tabulate(tmp_path), tmp_path)
    assert "+50.0 [+50.0, +50.0]" in next(line for line in table.splitlines() if "GRPO" in line)
    assert json.loads((tmp_path / "results.json").read_bytes())["Mixed, adaptive"]["states"] == 7
    assert (tmp_path / "ablation.png").stat().st_size > 10_000
