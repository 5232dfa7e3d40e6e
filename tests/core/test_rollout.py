from dataclasses import replace
from itertools import combinations

import pytest
import torch
from support.editors import CopyingEditor, picture

from physedit.errors import PhysEditError
from physedit.options import Options
from physedit.pictures import resize
from physedit.rollout import rollout
from physedit.teacher import Teacher

SOURCE = picture()


def brighten(latest):
    return latest + 0.01


def test_each_state_builds_on_the_one_before():
    run = rollout(CopyingEditor(brighten), SOURCE, " Brighten it. ", states=4)
    assert run.instruction == "Brighten it."
    assert [state.time for state in run.states] == [0, 0.25, 0.5, 0.75, 1]
    torch.testing.assert_close(run.result, SOURCE + 0.04)


def test_no_two_states_candidates_seeds_or_chained_runs_share_noise():
    editor = CopyingEditor(brighten)
    first = rollout(editor, SOURCE, "Go.", states=3)
    rollout(editor, SOURCE, "Go.", states=3, candidate=1)
    rollout(editor, SOURCE, "Go.", states=3, seed=1)
    rollout(editor, first.result, "Go.", states=3)
    assert len(editor.noises) == 12
    assert max((a * b).mean().abs() for a, b in combinations(editor.noises, 2)) < 0.05


def test_noise_ignores_the_global_generator():
    editor = CopyingEditor()
    for seed in (1, 2):
        torch.manual_seed(seed)
        rollout(editor, SOURCE, "Go.")
    assert torch.equal(*editor.noises)


@pytest.mark.parametrize("size", [(667, 1001), (1080, 1920)])
def test_odd_sizes_are_neither_cropped_nor_shifted(size):
    source = torch.zeros(3, *size)
    for rows in (slice(40), slice(-40, None)):
        for columns in (slice(40), slice(-40, None)):
            source[:, rows, columns] = 1
    run = rollout(CopyingEditor(megapixels=0.25), source, "Go.", states=2)
    assert len({state.picture.shape for state in run.states}) == 1
    back = resize(run.result, size)[0]
    mark_sides = [back[0, :99].sum(), back[-1, -99:].sum(), back[:99, -1].sum(), back[-99:, 0].sum()]
    assert mark_sides == pytest.approx([40] * 4, abs=0.25)


def test_history_stays_latent():
    editor = CopyingEditor()
    run = rollout(editor, SOURCE, "Go.", stages=list("abcdef"))
    assert editor.calls == ["embed"] * 6 + ["encode"] + ["predict"] * 12 + ["decode"] * 6
    assert [context.prompt for context in editor.contexts[::2]] == list("abcdef")
    torch.testing.assert_close(run.result, SOURCE)


def test_references_are_the_source_the_extras_and_the_previous_state():
    editor, extra = CopyingEditor(brighten), picture(seed=1)
    run = rollout(editor, SOURCE, "Go.", states=3, options=Options(references=(extra,)))
    torch.testing.assert_close(editor.contexts[-1].references, (SOURCE[None], extra[None], run.states[2].latent))


def test_guidance_mixes_text_and_image_branches():
    editor = CopyingEditor()
    values = {("Go.", True): 7.0, ("no", True): 3.0, ("no", False): 2.0}
    editor.predict = lambda z, t, context: z - values[context.prompt, bool(context.references)]
    run = rollout(editor, SOURCE, "Go.", options=Options(steps=1, cfg=5, image_cfg=2, negative_prompt="no"))
    torch.testing.assert_close(run.result, torch.full_like(SOURCE, 2 + 2 * (3 - 2) + 5 * (7 - 3)))


def test_progress_counts_every_step():
    reports = []
    rollout(CopyingEditor(), SOURCE, "Go.", states=3, progress=lambda *report: reports.append(report))
    assert reports == [(done, 6) for done in range(1, 7)]


def test_sigmas_replace_the_schedule():
    editor, times = CopyingEditor(), []
    editor.predict = lambda z, t, context: times.append(t) or z
    rollout(editor, SOURCE, "Go.", options=Options(sigmas=torch.tensor([1, 0.75, 0.25, 0])))
    assert times == [1, 0.75, 0.25]


def test_a_branch_samples_only_the_new_states():
    editor = CopyingEditor(brighten)
    whole = rollout(editor, SOURCE, "Go.", states=4)
    editor.calls.clear()
    branch = rollout(editor, SOURCE, "Stop.", seed=5, branch=replace(whole, states=whole.states[:3]))
    assert editor.calls == ["embed"] + ["predict"] * 4 + ["decode"] * 2
    assert len(branch.states) == 5
    assert torch.equal(branch.states[2].picture, whole.states[2].picture)


def test_a_branch_of_another_picture_is_refused():
    whole = rollout(CopyingEditor(), SOURCE, "Go.")
    with pytest.raises(PhysEditError, match="another picture"):
        rollout(CopyingEditor(), picture(seed=1), "Go.", branch=whole)


def test_the_teacher_has_the_last_word_at_its_strength():
    teacher = CopyingEditor()
    times, predict = [], teacher.predict
    teacher.predict = lambda z, t, context: times.append(t) or predict(z, t, context)
    run = rollout(CopyingEditor(brighten), SOURCE, "Go.", states=2, teacher=Teacher(teacher, 0.25))
    assert times == [0.25]
    torch.testing.assert_close(run.result, SOURCE)
    torch.testing.assert_close(run.states[1].picture, SOURCE + 0.01)


def test_a_teacher_with_another_latent_space_is_refused_before_sampling():
    student, teacher = CopyingEditor(), CopyingEditor()
    teacher.encode = lambda pictures: 1 - pictures
    with pytest.raises(PhysEditError, match="latent space"):
        rollout(student, SOURCE, "Go.", teacher=Teacher(teacher))
    assert not student.contexts


def test_nan_stops_the_rollout_and_names_the_causes():
    editor = CopyingEditor(lambda latest: latest * (torch.nan if len(editor.noises) == 2 else 1))
    with pytest.raises(PhysEditError, match=r"State 2 .*fp16 and sage"):
        rollout(editor, SOURCE, "Go.", states=4)
    assert len(editor.noises) == 2


def test_running_out_of_memory_says_what_to_do():
    def exhaust(latest):
        raise torch.OutOfMemoryError

    with pytest.raises(PhysEditError, match="fewer megapixels"):
        rollout(CopyingEditor(exhaust), SOURCE, "Go.")


@pytest.mark.parametrize(
    ("instruction", "settings", "message"),
    [
        (" \n", {}, "instruction is empty"),
        ("x" * 30_000, {}, "limit"),
        ("Go.", {"states": 0}, "from 1 to 8"),
        ("Go.", {"states": 9}, "from 1 to 8"),
        ("Go.", {"states": 3, "stages": ["a", "b"]}, "2 stage prompts for 3"),
        ("Go.", {"options": Options(steps=0)}, "Steps"),
        ("Go.", {"options": Options(megapixels=500)}, "Megapixels"),
        ("Go.", {"options": Options(cfg=float("nan"))}, "Guidance"),
    ],
    ids=range(8),
)
def test_bad_input_is_refused_before_any_work(instruction, settings, message):
    editor = CopyingEditor()
    with pytest.raises(PhysEditError, match=message):
        rollout(editor, SOURCE, instruction, **settings)
    assert not editor.calls
