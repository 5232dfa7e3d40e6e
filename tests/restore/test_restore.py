import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from support.edits import SIZE, box, editor, grain, paint, pool, room, wall

from physedit.errors import PhysEditError
from physedit.pictures import resize
from physedit.restore import restore

CUP = box(0.2, 0.4, 0.3, 0.6)
NEAR_CUP = box(0.1, 0.28, 0.4, 0.72)
FAR = 0.72, 0.5
IN_PLACE = {"zoom": (1, 1), "shift": (0, 0)}  # for a blank wall, on which nothing could show a drift


def levels(difference, where):
    """The mean of each channel within a mask, at its worst, in 8-bit levels."""
    return float(difference[:, where > 0.99].mean(1).abs().max() * 255)


def exact_outside(result, original, region):
    return torch.equal(result.picture[:, region == 0], original[:, region == 0])


def blocks(difference):
    """The worst 8x8 mean, in 8-bit levels: an outline or a ghost shows in it, and noise does not."""
    return float(torch.nn.functional.avg_pool2d(difference, 8, 2).abs().max() * 255)


@pytest.mark.parametrize(
    ("zoom", "shift", "size"),
    [
        ((1.0, 1.0), (0.7, -1.3), SIZE),
        ((1.045, 1.045), (1.0, 0.5), (416, 560)),
        ((0.96, 1.02), (-9.0, 30.0), (352, 480)),
        ((1.22, 1.22), (-25.0, 12.0), SIZE),
        ((0.85, 0.85), (10.0, 0.0), SIZE),
        ((4 / 3, 1.0), (0.0, 0.0), (384, 384)),  # cropped to a square
    ],
)
def test_the_warp_is_recovered_to_half_a_pixel(zoom, shift, size):
    report = restore(room(), editor(paint(room(), CUP), zoom, shift, size)).report
    for axis, length in enumerate(SIZE[::-1]):
        assert abs(report.shift[axis] - shift[axis]) + abs(report.zoom[axis] - zoom[axis]) * length / 2 < 0.5
    assert report.registered
    assert report.confidence > 0.7


def test_a_few_soft_shapes_are_enough_to_register():
    floor = wall() * (1 - 0.5 * pool(0.2, 0.25, 0.05) - 0.5 * pool(0.8, 0.4, 0.06) - 0.4 * pool(0.5, 0.8, 0.05))
    result = restore(floor, editor(paint(floor, CUP)))
    assert result.report.shift == pytest.approx((5, -3), abs=0.5)
    assert exact_outside(result, floor, NEAR_CUP)


@pytest.mark.parametrize("noise", [0, 1.5, 5])
@pytest.mark.parametrize("scene", [room, wall])
def test_an_edit_that_changed_nothing_returns_the_original(scene, noise):
    result = restore(scene(), editor(scene(), noise=noise))
    assert torch.equal(result.picture, scene())
    assert not result.change.any()
    assert result.report.changed == 0


@pytest.mark.parametrize("scene", [room, wall])
def test_a_removed_cup_leaves_no_tint_outline_or_ghost(scene):
    original = paint(scene(), CUP, (0.3, 0.35, 0.7)) + 0.05 * CUP * grain(SIZE, 1, seed=5)
    result = restore(original, editor(scene()))
    assert exact_outside(result, original, NEAR_CUP)
    assert levels(result.picture - scene(), CUP) < 0.7
    assert blocks(result.picture - scene()) < 2.5


def test_uneven_drift_leaves_no_outline_on_a_plain_wall():
    result = restore(wall(), editor(paint(wall(), CUP), **IN_PLACE) + torch.linspace(-3, 3, 528) / 255)
    assert (
        levels(
            result.picture - wall(),
            (result.change > 0.5) * (1 - box(0.15, 0.35, 0.35, 0.65)) + box(0.19, 0.38, 0.31, 0.39),
        )
        < 0.5
    )


@pytest.mark.parametrize("scene", [room, wall])
@pytest.mark.parametrize(
    "shadow", [pool(*FAR, 0.06), pool(*FAR, 0.14), box(0.65, 0.42, 0.8, 0.58)], ids=["soft", "wide", "hard"]
)
@pytest.mark.parametrize("removed", [False, True])
def test_a_faint_far_shadow_survives(scene, shadow, removed):
    original, truth = scene(), paint(scene(), CUP) * (1 - 0.04 * shadow)
    if removed:
        original, truth = truth, original
    result = restore(original, editor(truth, **IN_PLACE if scene is wall else {}))
    assert levels(result.picture - truth, shadow) < 0.15 * levels(original - truth, shadow)


@pytest.mark.parametrize("colour", [(0.1, 0.3, 0.9), (0.55, 0.48, 0.38)])
def test_a_straw_three_pixels_wide_survives(colour):
    straw = torch.zeros(SIZE)
    straw[120:260, 400:403] = 1
    truth = paint(room(), straw, colour)
    result = restore(room(), editor(truth))
    assert (result.change[straw == 1] == 1).all()
    assert levels(result.picture - truth, straw) < 0.25 * levels(room() - truth, straw)


@pytest.mark.parametrize(
    "dimming", [0.6 + 0 * CUP, 0.85 - 0.5 * pool(0.5, 0.4, 0.25), 0.95 - 0.6 * pool(0.5, 0.4, 0.35)]
)
@pytest.mark.parametrize("exposure", [1.0, 0.3])
def test_a_lamp_switched_off_stays_off(dimming, exposure):
    lit = room() * exposure
    result = restore(lit, editor(lit * dimming, tint=(1, 1, 1)))
    assert float(result.picture.mean() / (lit * dimming).mean()) == pytest.approx(1, abs=0.06)


def test_a_lamp_that_lit_one_corner_stays_off():
    truth = room() * (1 - 0.5 * pool(0.2, 0.4, 0.15))
    result = restore(room(), editor(truth))
    assert blocks((result.picture - truth)[..., 8:]) < 3
    assert blocks(result.picture - truth) < 12  # the editor cropped the first columns, so their light is a guess
    assert exact_outside(result, room(), box(0, 0, 0.6, 1))


def test_a_global_edit_stays_global():
    winter = 0.5 + 0.5 * room().flip(0)
    result = restore(room(), editor(winter, tint=(1, 1, 1)))
    assert result.report.is_global
    assert (result.change == 1).all()
    assert levels(result.picture - winter, result.change) < 4
    assert "global" in str(result.report)


@pytest.mark.parametrize(
    "shadow", [pool(*FAR, 0.1, (1152, 1536)), box(0.55, 0.3, 0.9, 0.7, (1152, 1536))], ids=["soft", "hard"]
)
def test_a_shadow_keeps_detail_that_the_editor_never_saw(shadow):
    size = shadow.shape
    original = resize(room(), size) + 0.02 * grain(size, 0)
    truth = original * (1 - 0.4 * shadow)
    result = restore(original, editor(resize(truth, SIZE)))
    inside = box(0.67, 0.45, 0.77, 0.55, size) == 1
    assert (result.picture - truth)[:, inside].std() < 0.15 * 0.02


@pytest.mark.parametrize("zoom", [1.0, 1.06])
@pytest.mark.parametrize("edges", [(0, 0.4, 0.15, 0.6), (0.9, 0.3, 1, 0.7)])
def test_an_object_cut_by_the_frame_does_not_fade_back_in(zoom, edges):
    result = restore(paint(room(), box(*edges)), editor(room(), (zoom, zoom), (0, 0)))
    assert blocks(result.picture - room()) < 20  # the strip that the editor cropped is mirrored, so not exact
    assert (result.change[box(*edges) == 1] == 1).all()


def test_a_mask_on_the_object_alone_lets_its_shadow_and_reflection_change():
    shadow, reflection = pool(*FAR, 0.06), box(0.2, 0.68, 0.3, 0.78)
    truth = paint(paint(room(), CUP), 0.4 * reflection) * (1 - 0.2 * shadow)
    result = restore(room(), editor(truth), include=resize(CUP, (64, 64)))
    assert max(levels(result.picture - truth, part) for part in (CUP, shadow, reflection)) < 4


def test_an_include_mask_keeps_a_change_too_faint_to_find():
    edited = editor(room() + CUP * 1.5 / 255)
    assert not restore(room(), edited).change.any()
    assert (restore(room(), edited, include=CUP).change[CUP == 1] == 1).all()


@pytest.mark.parametrize(
    "edit", [paint(room(), CUP), room() * 0.5, room(seed=1).flip(0)], ids=["local", "global", "unrelated"]
)
def test_protected_pixels_are_the_originals(edit):
    left = box(0, 0, 0.25, 1)
    result = restore(room(), editor(edit), include=CUP, protect=resize(left, (768, 1024)).round())
    assert exact_outside(result, room(), 1 - box(0, 0, 0.248, 1))
    assert levels(result.picture - edit, CUP * box(0.26, 0, 0.29, 1)) < 12


def test_an_unrelated_picture_is_only_resized_and_the_report_says_so():
    other = (0.5 + 0.15 * grain((3, 300, 300), (0, 3, 3), seed=7)).clamp(0, 1)
    result = restore(room(), other)
    assert torch.equal(result.picture, resize(other, SIZE))
    assert not result.report.registered
    assert "only resized" in str(result.report)


@pytest.mark.parametrize("size", [(96, 96), SIZE])
@pytest.mark.parametrize("distance", [0.03, 0.15])
def test_an_object_moved_across_a_plain_ground_is_not_taken_for_drift(size, distance):
    original = paint(wall(size), box(0.3, 0.4, 0.5, 0.6, size))
    edited = paint(wall(size), box(0.3 + distance, 0.4, 0.5 + distance, 0.6, size))
    result = restore(original, edited)
    assert result.report.shift == (0, 0)
    assert (result.picture - edited).abs().max() < 2 / 255


def test_a_small_aligned_render_keeps_its_edit_and_its_background():
    size = 96, 96
    truth = paint(room(size), box(0.2, 0.4, 0.26, 0.46, size)) * (1 - 0.1 * pool(*FAR, 0.05, size))
    result = restore(room(size), truth + grain((3, *size), 0) / 255)
    assert result.report.zoom == (1, 1)
    assert (result.picture - truth).abs().max() < 5 / 255
    assert exact_outside(result, room(size), box(0, 0.25, 1, 0.75, size))


@pytest.mark.parametrize("size", [(667, 1001), (1080, 1920)])
def test_marks_in_the_corners_stay_where_they_were(size):
    marks = sum(box(x, y, x + 0.02, y + 0.03, size) for x in (0, 0.98) for y in (0, 0.97))
    original = paint(resize(room(), size), marks, (0, 0, 0))
    result = restore(original, editor(resize(paint(original, resize(CUP, size)), SIZE)))
    assert exact_outside(result, original, resize(NEAR_CUP, size))
    assert levels(result.picture - paint(original, resize(CUP, size)), box(0.22, 0.42, 0.28, 0.58, size)) < 4


@pytest.mark.parametrize(
    "drift",
    [lambda picture: (picture - 0.5) * 1.1 + 0.47, lambda picture: picture * torch.linspace(0.975, 1.025, SIZE[1])],
    ids=["clipping", "falloff"],
)
def test_contrast_that_clips_and_a_slight_falloff_are_drift(drift):
    original = paint(paint(room(), box(0.5, 0.3, 0.7, 0.7), (0.03, 0.03, 0.03)), box(0.8, 0.3, 1, 0.7), (1, 1, 1))
    result = restore(original, editor(drift(paint(original, CUP)).clamp(0, 1), tint=(1, 1, 1)))
    assert exact_outside(result, original, NEAR_CUP)
    assert (result.change[CUP == 1] == 1).all()


SIDES = st.sampled_from([1, 2, 3, 8, 9, 40, 700])


@settings(max_examples=20)
@given(st.tuples(SIDES, SIDES), st.tuples(SIDES, SIDES), st.sampled_from([0.0, 0.5, 1.0]), st.booleans())
def test_any_shape_gives_a_valid_picture(size, edit_size, shade, busy):
    original = (
        torch.rand(3, *size, generator=torch.Generator().manual_seed(0)) if busy else torch.full((3, *size), shade)
    )
    result = restore(original, resize(original, edit_size) * 0.9, include=torch.eye(5), protect=torch.zeros(2, 7))
    assert (result.picture.shape, result.change.shape) == (original.shape, size)
    assert 0 <= result.picture.min() <= result.picture.max() <= 1
    assert torch.equal(restore(original, original).picture, original)


def test_it_is_repeatable_and_touches_neither_its_inputs_nor_the_random_state():
    original, edited = room(), paint(room(), CUP)
    state = torch.get_rng_state()
    assert torch.equal(restore(original, edited).picture, restore(original, edited).picture)
    assert torch.equal(state, torch.get_rng_state())
    assert torch.equal(original, room())
    assert torch.equal(edited, paint(room(), CUP))


def test_nan_is_refused():
    with pytest.raises(PhysEditError, match="edit holds NaN"):
        restore(wall(), wall() * torch.nan)


def test_24_megapixels_come_back_exact_outside_the_edit():
    size = 4000, 6000
    original = resize(room(), size)
    original[:, ::2, ::2] *= 0.98
    result = restore(original, editor(paint(room(), CUP), size=(832, 1248)))
    assert result.change.shape == size
    assert torch.equal(result.picture[..., 2400:], original[..., 2400:])
    assert result.picture[:, 2000, 1500].tolist() == pytest.approx((0.8, 0.1, 0.1), abs=0.04)
