import json

import numpy as np
import pytest
import torch
from PIL import Image
from PIL.ExifTags import Base as Tag
from support.edits import box, editor, paint, room
from support.profiles import SRGB, swapped_profile

from physedit.photo import Photo, read_photo, write_photo
from physedit.pictures import to_pil

SIZE = 120, 160
CUP = box(0.2, 0.4, 0.3, 0.6, SIZE)
RED = pytest.approx((0.8, 0.1, 0.1), abs=0.05)
FILES = "оригинал 1.png", "edited.png"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    to_pil(room(SIZE)).save(FILES[0])
    to_pil(editor(paint(room(SIZE), CUP), shift=(2.0, -1.0), size=(128, 176))).save(FILES[1])
    return tmp_path


def cup_colour(path):
    return read_photo(path).picture[:, 60, 40].tolist()


@pytest.mark.parametrize("name", ["mask.png", "mask.tif", "mask.webp"])
def test_the_mask_is_black_exactly_where_the_original_came_back(physedit, folder, name):
    for _ in range(2):  # the second run replaces the files of the first
        status, output, _ = physedit("restore", *FILES, "--out", "new/out.png", "--mask", name, "--json")
        assert status == 0
    mask = np.array(Image.open(name).convert("L"))
    assert np.array_equal(np.array(Image.open("new/out.png"))[mask == 0], np.array(Image.open(FILES[0]))[mask == 0])
    assert (mask[CUP == 1] == 255).all()
    assert cup_colour(folder / "new/out.png") == RED
    assert json.loads(output)["shift"] == pytest.approx([2, -1], abs=0.5)
    assert json.loads(output)["changed"] == pytest.approx(mask.mean() / 255, abs=0.002)
    assert mask.mean() < 0.15 * 255


def test_a_drawn_mask_is_never_overwritten(physedit, folder):
    to_pil(CUP).save("drawn.png")
    drawn = (folder / "drawn.png").read_bytes()
    status, _, error = physedit("restore", *FILES, "--out", "out.png", "--mask", "drawn.png")
    assert (status, (folder / "drawn.png").read_bytes(), (folder / "out.png").exists()) == (1, drawn, False)
    assert "drawn.png" in error
    assert "--include" in error


def test_include_and_protect(physedit, folder):
    to_pil(box(0.6, 0.4, 0.8, 0.6)).save("include.jpg")
    to_pil(box(0, 0, 0.5, 1)).convert("1").save("protect.png")
    masks = "--include", "include.jpg", "--protect", "protect.png", "--mask", "mask.png"
    assert physedit("restore", *FILES, "--out", "out.png", *masks)[0] == 0
    assert torch.equal(
        read_photo(folder / "out.png").picture[..., :78], read_photo(folder / FILES[0]).picture[..., :78]
    )
    assert Image.open("mask.png").getpixel((112, 60)) == 255


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--out", FILES[0]], "overwrite"),
        (["--out", "new/../edited.png"], "overwrite"),
        (["--out", "a.png", "--mask", "a.png"], "overwrite"),
        (["--out", "a.psd"], "must end in"),
        (["--out", "a.png", "--include", "gone.png"], "No such file"),
    ],
)
def test_a_bad_name_is_refused_and_nothing_is_written(physedit, folder, words, cause):
    before = {path: path.read_bytes() for path in folder.iterdir()}
    status, _, error = physedit("restore", *FILES, *words)
    assert (status, error.count("\n")) == (1, 1)
    assert words[-1] in error
    assert cause in error
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_a_photo_taken_sideways_comes_back_upright(physedit, folder):
    exif = Image.Exif()
    exif[Tag.Orientation] = 6
    to_pil(room(SIZE)).rotate(90, expand=True).save("a.JPG", exif=exif, quality=95, subsampling=0)
    assert physedit("restore", "a.JPG", FILES[1], "--out", "out.png")[0] == 0
    assert np.array_equal(np.array(Image.open("out.png"))[:, 90:], np.rot90(np.array(Image.open("a.JPG")), -1)[:, 90:])
    assert cup_colour(folder / "out.png") == RED


def test_depth_profile_and_alpha_come_back(physedit, folder):
    write_photo(Photo(room(SIZE), 1 - box(0.8, 0.3, 1, 0.7, SIZE), swapped_profile(), 16), folder / "a.tif")
    assert physedit("restore", "a.tif", FILES[1], "--out", "out.png")[0] == 0
    before, after = read_photo(folder / "a.tif"), read_photo(folder / "out.png")
    assert (after.depth, after.profile) == (16, swapped_profile())
    assert torch.equal(after.alpha, before.alpha)
    assert torch.equal(after.picture[..., 80:], before.picture[..., 80:])
    assert cup_colour(folder / "out.png") == RED


def test_an_edit_in_another_profile_is_converted_to_the_originals(physedit, folder):
    to_pil(room(SIZE).flip(0)).save("a.png", icc_profile=swapped_profile())
    Image.open(FILES[1]).save("b.png", icc_profile=SRGB)
    assert physedit("restore", "a.png", "b.png", "--out", "out.png")[0] == 0
    assert cup_colour(folder / "out.png")[::-1] == RED
    assert np.array_equal(np.array(Image.open("out.png"))[:, 90:], np.array(Image.open("a.png"))[:, 90:])
