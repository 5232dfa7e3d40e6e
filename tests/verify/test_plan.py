import pytest
from support.judges import ScriptedJudge

from physedit.checks import Check, format_checks, parse_checks
from physedit.errors import PhysEditError
from physedit.plan import MalformedPlanError, format_stages, merge_stages, parse_stages, plan, plan_checks, plan_stages

CHECKS = (
    "Sure! Here they are:\n1. **Is there a cup?** No\n2. Is the table evenly lit?\n   Answer: yes\nHope that helps?"
)
STEPS = "Consequences:\n1. Remove its shadow.\n2. Remove its reflection.\n3. Let the spoon fall.\nDone!"


def test_a_plan_is_read_from_a_chatty_reply_and_is_plain_text(scene):
    made = plan(ScriptedJudge(replies=[CHECKS, STEPS]), scene, "Remove the {cup}", 4)
    assert made.checks == (Check("Is there a cup?", False), Check("Is the table evenly lit?"))
    assert made.stages == ("Remove the {cup}", "Remove its shadow.", "Remove its reflection.", "Let the spoon fall.")
    assert parse_checks(format_checks(made.checks)) == made.checks
    assert parse_stages(format_stages(made.stages)) == made.stages


@pytest.mark.parametrize("states", [1, 2, 3, 4])
def test_any_number_of_stages_keeps_the_instruction_and_every_consequence(scene, states):
    stages = plan_stages(ScriptedJudge(replies=[STEPS]), scene, "Remove\nthe cup.", states)
    assert len(stages) == states
    assert " ".join(stages) == "Remove the cup. Remove its shadow. Remove its reflection. Let the spoon fall."


@pytest.mark.parametrize("bad", ["", "<think>Is there a cup? no", "Why is there a cup? no", "Is there a cup?"])
def test_a_malformed_reply_is_retried_with_another_prompt(scene, bad):
    judge = ScriptedJudge(replies=[bad, "Is there a mug? no"])
    assert plan_checks(judge, scene, "Remove the cup") == (Check("Is there a mug?", False),)
    assert len(set(judge.written)) == 2


def test_the_last_try_takes_a_bare_question_only_if_the_source_fails_it(scene):
    replies = ["", "", "Is the door open?"]
    assert plan_checks(ScriptedJudge(False, replies), scene, "Open the door") == (Check("Is the door open?"),)
    with pytest.raises(MalformedPlanError):
        plan_checks(ScriptedJudge(True, replies), scene, "Close the door")


def test_retries_are_bounded_and_the_reply_is_reported(scene):
    judge = ScriptedJudge(replies=["A cup on a table."])
    with pytest.raises(MalformedPlanError, match=r"no usable checks.*A cup on a table"):
        plan(judge, scene, "Remove the cup", 4)
    assert len(judge.written) == 3


def test_repeats_and_echoes_of_the_instruction_are_not_stages(scene):
    judge = ScriptedJudge("Hmm", ["1. Remove the cup.\n2. It goes.\n3. It goes."])
    with pytest.raises(MalformedPlanError, match=r"no usable stages.*It goes"):
        plan_stages(judge, scene, "Remove the cup", 3)
    assert len(judge.written) == len(judge.asked) == 1


def test_a_judge_that_cannot_write_stages_chooses_the_likeliest_usual_ones_in_causal_order(scene, caplog):
    seen = {"Is there a lamp?": 0.6, "Is there a shadow?": 0.7, "Is there a reflection?": 0.9}
    judge = ScriptedJudge(lambda _, question: seen.get(question, 0.1), ["Yes."])
    first, *rest = plan_stages(judge, scene, "Remove the cup", 3)
    assert (first, [stage.split()[2] for stage in rest]) == ("Remove the cup", ["shadows", "reflections"])
    assert "no usable stages" in caplog.text
    assert len(set(plan_stages(judge, scene, "Remove the cup", 8))) == 8


@pytest.mark.parametrize(("instruction", "states"), [(" ", 4), ("Remove the cup", 0), ("Remove the cup", 9)])
def test_bad_input_is_refused_before_the_judge_runs(scene, instruction, states):
    judge = ScriptedJudge()
    with pytest.raises(PhysEditError):
        plan(judge, scene, instruction, states)
    assert not judge.written


def test_typed_stages():
    assert parse_stages("\ufeffStep 1: Lift it\r\n\r\n - 2 books fall \r\n") == ("Lift it", "2 books fall")
    assert parse_stages("\n") == ()
    with pytest.raises(PhysEditError, match="limit is 8"):
        parse_stages("Lift it\n" * 9)


def test_merged_stages_are_sentences():
    assert merge_stages(["Lift it", "Drop it!", "Rest", "Stop"], 2) == ("Lift it. Drop it!", "Rest. Stop.")
