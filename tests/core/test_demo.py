import io
import json

import pytest
from PIL import Image
from support.editors import picture

from physedit.backbones import load_editor
from physedit.backbones.demo import bundled_scenes
from physedit.errors import PhysEditError
from physedit.photo import read_photo
from physedit.pictures import from_pil, to_pil
from physedit.rollout import rollout
from physedit.teacher import Teacher

SCENE, INSTRUCTION = next(iter(bundled_scenes().items()))


@pytest.fixture(scope="module")
def demo():
    return load_editor("demo")


@pytest.fixture(scope="module")
def scene():
    return read_photo(SCENE).picture


def test_it_edits_unseen_scenes_in_four_states(physedit, demo):
    status, output, _ = physedit("eval", "simulated", "--model", "demo", "--count", 24, "--seed", 77, "--json")
    summary = json.loads(output)
    assert (status, demo.defaults.states) == (0, 4)
    assert summary["close"] >= 75
    assert summary["acc"] >= 80
    assert summary["con"] >= 35


@pytest.mark.parametrize("states", range(1, 9))
def test_every_length_ends_where_its_teacher_does(demo, scene, states):
    right = rollout(load_editor("demo-teacher"), scene, INSTRUCTION).result
    result = rollout(demo, scene, INSTRUCTION, states=states).result
    assert (result - right).square().sum() < 0.35 * (scene - right).square().sum()


def test_its_teacher_keeps_the_edit(demo, scene):
    teacher = Teacher(load_editor("demo-teacher"))
    plain, corrected = (rollout(demo, scene, INSTRUCTION, teacher=each).result for each in (None, teacher))
    assert 0 < (corrected - plain).square().sum() < 0.1 * (scene - plain).square().sum()


def test_an_enlarged_jpeg_of_a_scene_is_still_in_its_world(demo, scene):
    to_pil(scene).resize((128, 128)).save(file := io.BytesIO(), "JPEG", quality=85)
    assert len(rollout(demo, from_pil(Image.open(file)), INSTRUCTION.upper() + "!", states=1).states) == 2


@pytest.mark.parametrize("other", [picture(seed=1), picture(seed=2), picture(48, 64), 0 * picture()])
def test_another_picture_is_refused_with_what_to_use_instead(demo, other):
    with pytest.raises(PhysEditError, match=r"tabletop scenes.*Qwen-Image"):
        rollout(demo, other, INSTRUCTION)


def test_real_photos_are_refused_even_when_square(demo, shared):
    for path in sorted(shared.glob("real-edits/*/original.*")):
        with Image.open(path) as photo, pytest.raises(PhysEditError, match="tabletop scenes"):
            rollout(demo, from_pil(photo.resize((512, 512))), INSTRUCTION)


@pytest.mark.parametrize(("words", "cause"), [("Remove the giraffe", "'giraffe'"), ("?!", "short instruction")])
def test_other_words_are_refused_with_examples(demo, scene, words, cause):
    with pytest.raises(PhysEditError, match=rf"{cause}.*such as.*Qwen-Image"):
        rollout(demo, scene, words)
