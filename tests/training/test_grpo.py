import math

import pytest
import torch
from support.editors import picture

from physedit.errors import PhysEditError
from physedit.judges import Answer
from physedit.training import grpo, rewards
from physedit.training.data.survey import require_samples
from physedit.training.grpo import GroupPolicy, advantages_of, clipped_loss
from physedit.training.loop import train
from physedit.training.objective import Step
from physedit.training.settings import GrpoSettings, SftSettings
from physedit.training.sft import FlowMatching


@pytest.fixture
def settings(tiny_demo, tmp_path):
    init = train(SftSettings(**tiny_demo | {"out": tmp_path / "sft", "steps": 1}), FlowMatching)
    return tiny_demo | {"model": None, "init": str(init), "sampling_steps": 3, "judge": "brightness"}


@pytest.fixture
def brightness_reward(monkeypatch):
    monkeypatch.setattr(grpo, "make_reward", lambda _: lambda sample, results: [r.mean().item() for r in results])


def test_advantages_are_standardised_within_each_group():
    advantages = advantages_of(torch.tensor([[0.0, 1, 0, 1], [10, 10, 10, 14]]), 0.01)
    third = 3**-0.5
    torch.testing.assert_close(advantages, torch.tensor([[-1, 1, -1, 1], [-third, -third, -third, 3 * third]]))


@pytest.mark.parametrize("reward", [1.0, 0.35, 0.1 + 0.2, math.nan])
def test_a_tie_has_no_advantage(reward):
    assert not advantages_of(torch.full((1, 4), reward), 1e-12).any()


def test_a_near_tie_is_not_inflated():
    assert advantages_of(torch.tensor([[0.35, 0.35, 0.35, 0.3501]]), 0.01).abs().max() < 0.01


def test_an_unknown_reward_is_neither_good_nor_bad():
    assert advantages_of(torch.tensor([[0.2, math.nan, 0.8]]), 0.01).tolist() == [[-1, 0, 1]]


def test_the_clip_stops_only_moves_that_have_gone_far_enough():
    ratio = torch.tensor([1.5, 0.5, 1.5, 0.5], requires_grad=True)
    clipped_loss(ratio, torch.tensor([1.0, 1, -1, -1]), 0.2).backward()
    assert ratio.grad.tolist() == [0, -0.25, 0.25, 0]


@pytest.mark.parametrize("cfg", [1, 2])
def test_the_ratio_is_one_and_the_kl_zero_until_the_first_update(assemble, settings, brightness_reward, cfg):
    objective, batch = assemble(GroupPolicy, GrpoSettings(**settings, cfg=cfg))
    with torch.no_grad():
        experience = objective.gather(batch, Step(0, 1))
    loss, figures = objective.loss(experience)
    assert [figures[name].item() for name in ("ratio", "kl", "clipped")] == pytest.approx([1, 0, 0], abs=1e-6)
    assert [len(moves) for moves in experience.rollouts.moves] == [2, 2]

    loss.backward()
    objective.learner.update(1e-3)
    after, figures = objective.loss(experience)
    assert after < loss
    assert figures["kl"] > 0
    with torch.no_grad():
        assert objective.loss(objective.gather(batch, Step(0, 1)))[1]["kl"] > 0, "the reference must stay frozen"


def test_a_group_shares_its_sources_prefill(assemble, settings, brightness_reward):
    objective, batch = assemble(GroupPolicy, GrpoSettings(**settings, group=3))
    rows, predict = [], objective.editor.predict
    objective.editor.predict = lambda z, t, context: rows.append(len(z)) or predict(z, t, context)
    with torch.no_grad():
        objective.gather(batch, Step(0, 1))
    assert rows[:2] == [2, 6]


def test_data_without_truth_needs_a_judge(settings):
    with pytest.raises(PhysEditError, match=r"(?s)000: has no simulated truth.*005"):
        train(GrpoSettings(**settings | {"judge": None}), GroupPolicy)


@pytest.mark.parametrize(
    ("answer", "extra", "expected"),
    [
        (Answer(0.8, ""), {}, 0.8),
        (Answer(0.8, ""), {"reward": "hard"}, 1),
        (Answer(None, "hmm"), {}, math.nan),
    ],
)
def test_a_judges_answers_become_rewards(monkeypatch, tiny_demo, answer, extra, expected):
    judge = type("Judge", (), {"ask": lambda self, pictures, questions: [answer] * len(questions)})()
    monkeypatch.setattr(rewards, "load_judge", lambda name: judge)
    reward = rewards.make_reward(GrpoSettings(**tiny_demo, init="demo", judge="scripted", **extra))
    sample = require_samples(tiny_demo["data"])[0]
    assert reward(sample, [picture(32, 32, seed=9)]) == pytest.approx([expected], nan_ok=True)
