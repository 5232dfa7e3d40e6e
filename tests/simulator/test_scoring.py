import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.ndimage import binary_dilation, gaussian_filter, shift

from physedit.errors import PhysEditError
from physedit.pictures import resize
from physedit.training.simulator.dataset import Recipe
from physedit.training.simulator.jitter import jitter
from physedit.training.simulator.render import render, visible_bodies
from physedit.training.simulator.scenes import make_scene
from physedit.training.simulator.scoring import consistency, load_truth, score
from physedit.trajectory import load_trajectory


@pytest.fixture(scope="module")
def cases(scenes):
    return [(load_truth(folder), load_trajectory(folder)) for folder in scenes]


def outcomes(truth, picture):
    return [verdict.outcome for verdict in score(truth, torch.as_tensor(picture))]


def outcome_of(truth, picture, word):
    return [v.outcome for v in score(truth, torch.as_tensor(picture)) if word in v.check.question]


def of_category(cases, category):
    """Each case with the scene that it was rendered from."""
    chosen = [(truth, trajectory) for truth, trajectory in cases if truth.category == category]
    return [(truth, edit, make_scene(edit.settings["seed"], edit.settings["index"])) for truth, edit in chosen]


def photograph(frame):
    return torch.from_numpy(render([frame], Recipe.size)[0]).permute(2, 0, 1) / 255


def silhouette(scene, *names):
    """Where the named bodies show, before or after."""
    shown = np.isin([visible_bodies(scene.at(time), Recipe.size) for time in (0, 1)], names).any(axis=0)
    return torch.from_numpy(binary_dilation(shown))


def blurred(picture, sigma):
    return torch.from_numpy(gaussian_filter(picture.numpy(), (0, sigma, sigma)))


def noisy(picture, deviation):
    return picture + deviation * torch.randn(picture.shape, generator=torch.Generator().manual_seed(0))


ACCEPTABLE = {
    "the truth": lambda edit: edit.result,
    "a pixel off": lambda edit: shift(edit.result, (0, 1, -1), order=0, mode="nearest"),
    "slightly soft": lambda edit: blurred(edit.result, 0.7),
    "faintly grainy": lambda edit: noisy(edit.result, 0.01),
    "jittered": lambda edit: jitter(edit.result, 1),
    "enlarged": lambda edit: resize(edit.result, (256, 256)),
}
WRONG = {
    "the source": lambda edit: edit.source,
    "a ghost": lambda edit: 0.4 * edit.result + 0.6 * edit.source,
    "blurred": lambda edit: blurred(edit.result, 1.5),
    "noisy": lambda edit: noisy(edit.result, 0.03),
    "noisy where edited": lambda edit: torch.where(edit.result != edit.source, noisy(edit.result, 0.15), edit.result),
    "blank": lambda edit: torch.full_like(edit.result, 0.5),
    "not a number": lambda edit: edit.result * torch.nan,
}


@pytest.mark.parametrize("name", ACCEPTABLE)
def test_what_a_person_would_accept_passes_every_check(cases, name):
    assert {each for truth, edit in cases for each in outcomes(truth, ACCEPTABLE[name](edit))} == {"pass"}


@pytest.mark.parametrize("name", WRONG)
def test_a_plainly_wrong_result_passes_no_check(cases, name):
    assert {each for truth, edit in cases for each in outcomes(truth, WRONG[name](edit))} == {"fail"}


@pytest.mark.parametrize("category", ["light propagation", "reflection"])
def test_a_shadow_left_behind_fails_the_shadow_check(cases, category):
    found = []
    for truth, edit, scene in of_category(cases, category):
        half_edit = torch.where(silhouette(scene, *scene.effects[0].on, "mirror"), edit.result, edit.source)
        found += outcome_of(truth, half_edit, "shadow")
        assert outcomes(truth, half_edit)[0] == "pass"
    assert set(found) == {"fail"}


def test_a_reflection_left_behind_fails_the_mirror_check_alone(cases):
    for truth, edit, scene in of_category(cases, "reflection"):
        mirror = torch.from_numpy(visible_bodies(scene.at(0), Recipe.size) == "mirror")
        itself, image, *shadow = outcomes(truth, torch.where(mirror, edit.source, edit.result))
        assert (itself, image) == ("pass", "fail")
        assert "fail" not in shadow


def test_a_floating_stack_fails(cases):
    for truth, _, scene in of_category(cases, "causality"):
        before, kept = scene.at(0), {body.name for body in scene.at(1).bodies}
        floating = replace(before, bodies=tuple(body for body in before.bodies if body.name in kept))
        assert outcome_of(truth, photograph(floating), "mid-air") == ["fail"]


def test_a_cushion_that_keeps_its_shape_fails(cases):
    for truth, _, scene in of_category(cases, "deformation"):
        (cushion,) = (body for body in scene.at(0).bodies if body.name == "cushion")
        rigid = tuple(cushion if body.name == "cushion" else body for body in scene.at(1).bodies)
        assert outcome_of(truth, photograph(replace(scene.at(1), bodies=rigid)), "pressed") == ["fail"]


def test_a_lamp_whose_light_does_not_follow_fails(cases):
    for truth, _, scene in of_category(cases, "light source"):
        assert outcome_of(truth, photograph(replace(scene.at(1), lamp=scene.at(0).lamp)), "pool") == ["fail"]


def test_clearing_the_whole_table_passes_nothing(cases):
    for truth, _, scene in of_category(cases, "light propagation"):
        after = scene.at(1)
        kept = tuple(body for body in after.bodies if body.name in ("table", "wall", *scene.effects[0].on))
        assert set(outcomes(truth, photograph(replace(after, bodies=kept)))) == {"fail"}


def test_the_soft_reward_grows_as_the_edit_nears_the_truth(cases):
    for truth, edit in cases:
        steps = [score(truth, torch.lerp(edit.source, edit.result, share)) for share in (0, 0.4, 0.7, 1)]
        rightness = np.array([[v.p_yes if v.check.expected else 1 - v.p_yes for v in step] for step in steps])
        assert (np.diff(rightness.mean(axis=1)) > 0).all()
        assert (rightness[-1] == 1).all()
        assert ((rightness > 0.5) == [[v.outcome == "pass" for v in step] for step in steps]).all()


def test_consistency_is_psnr_on_what_the_edit_leaves_alone(cases):
    truth, edit = cases[0]
    assert consistency(truth, edit.result) == consistency(truth, edit.source) == 100
    assert consistency(truth, edit.result - 0.01) == pytest.approx(40, abs=0.05)
    for truth, edit, _ in of_category(cases, "global state"):
        assert consistency(truth, edit.result) is None


def test_a_folder_without_truth_is_refused(scenes, tmp_path):
    shutil.copytree(scenes[0], tmp_path / "scene", ignore=shutil.ignore_patterns("truth"))
    with pytest.raises(PhysEditError, match="has no truth"):
        load_truth(tmp_path / "scene")


def test_training_can_score_and_jitter_without_the_engines():
    code = (
        "import sys; sys.modules.update(mitsuba=None, mujoco=None);"
        "from physedit.training.simulator import jitter, scoring"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
