import pytest
import torch
from support.editors import CopyingEditor

from physedit.teacher import Teacher
from physedit.training.objective import Step
from physedit.training.settings import SftSettings
from physedit.training.sft import FlowMatching

LATE = Step(9, 10)


@pytest.fixture
def sft(assemble, tiny_demo):
    return lambda **settings: assemble(FlowMatching, SftSettings(**tiny_demo | {"dropout": 0} | settings))


def written_frames(objective, batch, step=LATE):
    """The frames that the objective writes into its cache, after the source."""
    frames, predict = [], objective.editor.predict
    objective.editor.predict = lambda z, t, context: frames.append((z, t)) or predict(z, t, context)
    objective.loss((batch, step))
    return [frame for frame, time in frames if isinstance(time, float) and time == 0][1:]


def test_a_forcing_time_of_zero_is_teacher_forcing(sft):
    objective, batch = sft(forcing_time=0)
    assert torch.equal(*written_frames(objective, batch), batch.states[0])
    warming, _ = sft(forcing_time=1, forcing_warmup=1)
    assert objective.loss((batch, LATE))[0] == warming.loss((batch, LATE))[0]


def test_history_strays_further_the_later_the_forcing_time(sft):
    distances = []
    for time in (1e-4, 0.5, 1):
        objective, batch = sft(forcing_time=time)
        (frame,) = written_frames(objective, batch)
        assert not frame.requires_grad
        distances.append((frame - batch.states[0]).square().mean())
    assert distances == sorted(distances)
    assert distances[0] < distances[-1] / 10


def test_the_loss_regresses_on_the_true_frames(sft):
    objective, batch = sft(forcing_time=1)
    truths = iter(batch.states)
    predict = objective.editor.predict

    def perfect(z, t, context):
        return (z - next(truths)) / t.view(-1, 1, 1, 1) if torch.is_tensor(t) else predict(z, t, context)

    objective.editor.predict = perfect
    assert objective.loss((batch, LATE))[0] < 1e-9


@pytest.mark.parametrize("time", [0.1, 0.3, 0.5, 0.9])
def test_a_perfect_teacher_gives_no_consistency_loss(sft, time):
    objective, batch = sft(consistency_times=(time, time))
    truth = batch.states[-1]
    objective.teacher = Teacher(CopyingEditor(lambda source: truth))
    batch.prompts["teacher"] = "unused"
    assert objective.consistency(truth, batch, torch.Generator()) < 1e-12
    assert objective.consistency(truth + 0.1, batch, torch.Generator()) == pytest.approx(0.01, rel=1e-3)


def test_prompt_and_pictures_are_each_dropped_at_their_rate(sft):
    objective, batch = sft(dropout=0.25, states=[1])
    blank, seen = batch.prompts["negative"]["words"], []

    def spy(z, t, context):
        seen.append((torch.equal(context.prompt["words"], blank), context.source is None))
        return z

    objective.editor.history, objective.editor.predict = "references", spy
    for number in range(400):
        objective.loss((batch, Step(number, 400)))
    assert torch.tensor(seen).float().mean(0).tolist() == pytest.approx([0.25, 0.25], abs=0.06)
    assert len(set(seen)) == 4
