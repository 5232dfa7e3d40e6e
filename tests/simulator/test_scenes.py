import re
from collections import Counter

import numpy as np
import pytest
from scipy.ndimage import binary_dilation

from physedit.training.simulator.mechanics import fall
from physedit.training.simulator.render import render, visible_bodies
from physedit.training.simulator.scenes import CATEGORIES, category_of, make_scene
from physedit.training.simulator.world import Body


def test_categories_take_turns():
    assert Counter(map(category_of, range(16))) == dict.fromkeys(CATEGORIES, 2)
    assert len(CATEGORIES) == 8


def test_no_two_seeds_or_indices_share_a_scene():
    sources = [make_scene(seed, index).at(0) for seed in (-1, 0, 1, 11) for index in range(120)]
    assert len(set(sources)) == len(sources)
    assert make_scene(1, 5).at(0.5) == make_scene(1, 5).at(0.5)


def test_wording_varies_within_a_small_vocabulary():
    instructions = [make_scene(0, index).instruction for index in range(4000)]
    words = {word for text in instructions for word in text.lower().split()}
    assert all(re.fullmatch(r"[A-Z][a-z]*( [a-z]+){1,15}", text) for text in instructions)
    assert len(set(instructions)) > 1000
    assert 90 <= len(words) <= 200
    assert {word for index in range(4000) for word in make_scene(1, index).instruction.lower().split()} == words


def test_a_body_falls_as_gravity_says_and_comes_to_rest():
    block = Body("block", "cube", (0, 0, 0.5), (1, 1, 0.4), (1, 1, 1))
    assert fall([block], [], 0.2)[0].base == pytest.approx((0, 0, 0.5 - 9.81 * 0.2**2 / 2), abs=0.005)
    assert fall([block], [], 1)[0].base == pytest.approx((0, 0, 0), abs=0.002)


@pytest.mark.parametrize("index", range(5, 100, 8))
def test_a_stack_lands_upright_where_it_stood(index):
    scene = make_scene(0, index)
    before, after = ({body.name: body for body in scene.at(time).bodies} for time in (0, 1))
    (pulled,) = (body for name, body in before.items() if name not in after)
    for name, body in after.items():
        drop = pulled.size[2] if before[name].base[2] > pulled.base[2] else 0
        assert body.base == pytest.approx(before[name].moved(z=-drop).base, abs=0.01)


@pytest.mark.parametrize("index", range(8))
def test_rendering_only_what_changes_equals_rendering_everything(index):
    frames = [make_scene(1, index).at(time) for time in (0, 1 / 6, 1)]
    # The rim of a glass ball is the one place where a ray's fate depends on the order of the samples.
    for frame, quick in zip(frames[1:], render(frames, 96)[1:], strict=True):
        glass = binary_dilation(visible_bodies(frame, 96) == "glass", iterations=2)
        wrong = np.abs(quick.astype(int) - render([frame], 96)[0]).max(axis=2) > 1
        assert not (wrong & ~glass).any()


@pytest.mark.parametrize("index", [0, 2, 3, 4, 5, 7])
def test_unaffected_pixels_are_identical_in_every_state(index):
    frames = [make_scene(2, index).at(time) for time in (0, 1 / 4, 1 / 2, 1)]
    source, *states = (picture.astype(int) for picture in render(frames, 96))
    for frame, state in zip(frames[1:], states, strict=True):
        change = np.abs(state - source).max(axis=2)
        bodies = visible_bodies(frame, 96)
        on_room = np.isin(bodies, ("table", "wall")) & (bodies == visible_bodies(frames[0], 96))
        near_an_effect = binary_dilation((change > 3) | ~on_room, iterations=3)
        assert change.max() > 30
        assert (~near_an_effect).mean() > 0.1
        assert not change[~near_an_effect].any()


def test_a_lit_surface_has_no_noise():
    frame = make_scene(0, 0).at(0)
    top_of_wall = render([frame], 96)[0][:12].astype(int)
    assert np.abs(np.diff(top_of_wall, axis=1)).max() <= 1
