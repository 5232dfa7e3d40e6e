import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from physedit.checks import Check, format_checks, parse_checks
from physedit.errors import PhysEditError
from physedit.judges.protocol import Answer, yes_probability

CLEAN = (Check("Is there a bicycle?", False), Check("Is the lamp on?", True))


@pytest.mark.parametrize(
    "text",
    [
        "Is there a bicycle? no\nIs the lamp on?",
        "\ufeff1. Is there a bicycle? No.\r\n\r\n2) Is the lamp on? YES\r\n",
        "  - Is there a bicycle?  no \r* Is the\u00a0lamp on?\t",
        "• Is there a bicycle? (no)\n---\n• Is the lamp on? [yes]",
        "No. 1 Is there a bicycle? - No\nNo. 2: Is the lamp on? Answer: yes",
        "- [ ] **Is there a bicycle?** false\n- [x] Is the lamp on? true",
        "１．Is there a bicycle? 否\n②Is the lamp on? 是。",
        "(a) Is there a bicycle?;нет\nQ2: Is the lamp on?;Да",
        '"Is there a bicycle?",no\n,\n"Is the lamp on?",yes',
        "Is there a bicycle? no\nIs the lamp on?\nIs there a bicycle? n",
    ],
)
def test_a_list_as_people_type_it_equals_the_clean_one(text):
    assert parse_checks(text) == CLEAN


@pytest.mark.parametrize(
    ("line", "check"),
    [
        ("有自行车吗？否", Check("有自行车吗？", False)),
        ("هل توجد دراجة؟ لا", Check("هل توجد دراجة؟", False)),
        ("¿Hay una bicicleta? No", Check("¿Hay una bicicleta?", False)),
        ("Is there no bicycle?", Check("Is there no bicycle?")),
        ("No bicycle is left", Check("No bicycle is left")),
        ("There is a piano", Check("There is a piano")),
        ("The lamp is on: no", Check("The lamp is on", False)),
        ("1.5 litres in the jug? no", Check("1.5 litres in the jug?", False)),
        ("3 apples on the table?", Check("3 apples on the table?")),
        ('Does the sign say "why?"? no', Check('Does the sign say "why?"?', False)),
        ("Is <script> or =SUM(1) shown?", Check("Is <script> or =SUM(1) shown?")),
    ],
)
def test_one_line_and_its_way_back(line, check):
    assert parse_checks(line) == (check,)
    assert parse_checks(format_checks([check])) == (check,)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("Is there a bicycle? maybe", "Cannot read"),
        ("Is there a bicycle? no; Is the lamp on? yes", "one question a line"),
        ("Is there a bicycle no", "Cannot read"),
        ("Is there a bicycle?\nno", "Cannot read"),
        ("Is it on? yes\nIs it on? no", "both yes and no"),
        ("\n".join(f"Is {n} shown?" for n in range(65)), "limit is 64"),
        ("?" * 20_001, "limit is 20,000"),
    ],
    ids=range(7),
)
def test_an_unclear_list_is_refused_rather_than_guessed(text, cause):
    with pytest.raises(PhysEditError, match=cause):
        parse_checks(text)


def test_blank_text_has_no_checks():
    assert parse_checks(" \r\n\ufeff") == ()


words = st.lists(st.sampled_from(["no", "yes", "2", "1.5", "cup", "-", "杯子", "(a)", "<b>"]), max_size=4).map(" ".join)
checks = st.builds(Check, st.builds("Is it {}{}".format, words, st.sampled_from(["x?", "x？", "x"])), st.booleans())


@given(st.lists(checks, unique_by=lambda check: check.question))
def test_checks_survive_the_round_trip(some):
    assert parse_checks(format_checks(some)) == tuple(some)


@pytest.mark.parametrize(
    ("reply", "said"),
    [
        ("Yes", True),
        (" **Yes.** The lamp is not off.", True),
        ("Yes, no bicycle is left.", True),
        ("No, there is none.", False),
        ("no it isn't", False),
        ("not true", False),
        ("That is not true.", False),
        ("True", True),
        ('{"answer": "No"}', False),
        ("I see a lamp, so the answer is yes.", True),
        ("<think>Yes? Let me look.</think>\nNo.", False),
        ("The template opened this thought, yes.</think> No", False),
        ("是的。", True),
        ("", None),
        ("Ye", None),
        ("The picture shows a", None),
        ("<think>Yes, it seems", None),
        ("No idea.", None),
        ("Not sure", None),
        ("Yes and no.", None),
        ("yes/no", None),
        ("Yes.\nNo.", None),
        ("Yesterday's paper", None),
    ],
)
def test_a_reply_in_words_is_yes_no_or_unknown(reply, said):
    assert Answer(None, reply).yes is said


def test_p_yes_pools_spellings_and_ignores_other_tokens():
    likely = {"Yes": 0.3, " yes": 0.3, "No": 0.2, "Not": 0.1, "The": 0.1}
    assert yes_probability((token, math.log(p)) for token, p in likely.items()) == pytest.approx(0.75)


def test_there_is_no_p_yes_when_the_model_was_about_to_say_something_else():
    assert yes_probability([("<think>", -0.001), ("Yes", -9), ("No", -20)]) is None
