import os
import re
import struct
import zlib
from dataclasses import replace
from io import BytesIO

import av
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageCms, TiffImagePlugin
from PIL.ExifTags import Base as Tag
from PIL.PngImagePlugin import putchunk
from support.profiles import cmyk_profile, linear_grey_profile, swapped_profile

from physedit.errors import PhysEditError
from physedit.photo import PHOTO_SUFFIXES, Photo, read_photo, write_photo


def noise(channels=3, kind=np.uint8):
    return np.random.default_rng(0).integers(1, np.iinfo(kind).max, (20, 30, channels), kind)


def levels_of(photo):
    planes = photo.picture if photo.alpha is None else torch.cat([photo.picture, photo.alpha[None]])
    return planes.mul(2**photo.depth - 1).round().permute(1, 2, 0).numpy()


def turned(orientation):
    exif = Image.Exif()
    exif[Tag.Orientation] = orientation
    return exif


def encode_with_ffmpeg(path, levels, layout, **options):
    """An encoder that shares no code with ours."""
    codec = av.CodecContext.create("png" if path.suffix == ".png" else "tiff", "w")
    codec.height, codec.width, codec.pix_fmt, codec.options = *levels.shape[:2], layout, options
    frame = av.VideoFrame(codec.width, codec.height, layout)
    rows = np.zeros((codec.height, frame.planes[0].line_size), np.uint8)
    data = levels.astype(">u2" if layout.endswith("be") else "<u2").view(np.uint8).reshape(codec.height, -1)
    rows[:, : data.shape[1]] = data
    frame.planes[0].update(rows.tobytes())
    path.write_bytes(b"".join(map(bytes, codec.encode(frame) + codec.encode(None))))


def write_tiff(path, levels, **extra):
    tags = TiffImagePlugin.ImageFileDirectory_v2(prefix=b"MM")
    height, width, channels = levels.shape
    values = {"ImageWidth": width, "ImageLength": height, "BitsPerSample": (16,) * channels, "StripOffsets": 0}
    values |= {"SamplesPerPixel": channels, "PhotometricInterpretation": 2, "StripByteCounts": levels.nbytes}
    for name, value in (values | extra).items():
        tags[Tag[name]] = value
    with path.open("wb") as file:
        tags.save(file)
        file.write(levels.astype(">u2").tobytes())


@pytest.mark.parametrize("suffix", sorted(PHOTO_SUFFIXES))
def test_every_listed_suffix_is_read_in_capitals_and_any_script(tmp_path, suffix):
    path = tmp_path / f"фото 写真{suffix.upper()}"
    Image.new("RGB", (30, 20), (200, 100, 50)).save(path)
    assert np.abs(levels_of(read_photo(path)) - (200, 100, 50)).max() <= 3


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".webp", ".tif"])
@pytest.mark.parametrize(
    ("orientation", "upright"),
    [(2, np.fliplr), (3, lambda a: np.rot90(a, 2)), (6, lambda a: np.rot90(a, -1)), (8, np.rot90)],
)
def test_rotation_is_applied_once(tmp_path, suffix, orientation, upright):
    plain, tagged = tmp_path / f"plain{suffix}", tmp_path / f"tagged{suffix}"
    Image.fromarray(noise()).save(plain)
    Image.fromarray(noise()).save(tagged, exif=turned(orientation))
    write_photo(read_photo(tagged), tmp_path / "out.png")
    assert np.array_equal(levels_of(read_photo(tmp_path / "out.png")), upright(np.array(Image.open(plain))))


@pytest.mark.parametrize("mode", ["1", "L", "P", "CMYK"])
def test_other_modes_become_rgb(tmp_path, mode):
    image = Image.fromarray(noise()).convert(mode)
    image.save(tmp_path / "a.tif")
    photo = read_photo(tmp_path / "a.tif")
    assert np.array_equal(levels_of(photo), np.array(image.convert("RGB")))
    assert (photo.alpha, photo.depth) == (None, 8)


@pytest.mark.parametrize("suffix", [".jpg", ".tif"])
def test_cmyk_goes_through_its_profile(tmp_path, suffix):
    Image.new("CMYK", (8, 8), (255, 0, 0, 0)).save(tmp_path / f"a{suffix}", icc_profile=cmyk_profile())
    photo = read_photo(tmp_path / f"a{suffix}")
    assert np.abs(levels_of(photo) - 119).max() <= 2  # this press prints cyan as the grey of L* 50
    assert photo.profile is None


@pytest.mark.parametrize("level", [np.uint8(128), np.uint16(128 * 257)])
def test_grey_goes_through_its_profile(tmp_path, level):
    Image.fromarray(np.full((8, 8), level)).save(tmp_path / "a.png", icc_profile=linear_grey_profile())
    photo = read_photo(tmp_path / "a.png")
    assert torch.allclose(photo.picture, torch.tensor(188 / 255), atol=1 / 255)
    assert photo.profile is None


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".webp", ".tif"])
@pytest.mark.parametrize("depth", [8, 16])
def test_an_rgb_profile_and_its_numbers_are_kept(tmp_path, suffix, depth):
    Image.new("RGB", (8, 8), (200, 100, 50)).save(tmp_path / "a.png", icc_profile=swapped_profile())
    write_photo(replace(read_photo(tmp_path / "a.png"), depth=depth), tmp_path / f"b{suffix}")
    with Image.open(tmp_path / f"b{suffix}") as image:
        shown = ImageCms.profileToProfile(image, BytesIO(image.info["icc_profile"]), ImageCms.createProfile("sRGB"))
        assert image.getpixel((0, 0)) == pytest.approx((200, 100, 50), abs=1)
        assert shown.getpixel((0, 0)) == pytest.approx((50, 100, 200), abs=2)


@pytest.mark.parametrize(
    ("name", "layout", "bands", "options"),
    [
        ("a.png", "rgb48be", [0, 1, 2], {"pred": "paeth"}),
        ("a.png", "rgb48be", [0, 1, 2], {"flags": "+ildct"}),
        ("a.png", "rgba64be", [0, 1, 2, 3], {}),
        ("a.png", "gray16be", [0, 0, 0], {}),
        ("a.png", "ya16be", [0, 0, 0, 1], {}),
        ("a.tif", "rgb48le", [0, 1, 2], {"compression_algo": "raw"}),
        ("a.tif", "rgb48le", [0, 1, 2], {"compression_algo": "lzw"}),
        ("a.tif", "rgba64le", [0, 1, 2, 3], {"compression_algo": "deflate"}),
        ("a.tif", "gray16le", [0, 0, 0], {"compression_algo": "lzw"}),
    ],
)
def test_all_16_bits_are_read(tmp_path, name, layout, bands, options):
    levels = noise(max(bands) + 1, np.uint16)
    encode_with_ffmpeg(tmp_path / name, levels, layout, **options)
    assert np.array_equal(levels_of(read_photo(tmp_path / name)), levels[..., bands])


def test_a_turned_big_endian_tiff(tmp_path):
    write_tiff(tmp_path / "a.tif", levels := noise(3, np.uint16), Orientation=8)
    assert np.array_equal(levels_of(read_photo(tmp_path / "a.tif")), np.rot90(levels))


def test_premultiplied_alpha_is_undone(tmp_path):
    write_tiff(tmp_path / "a.tif", np.full((2, 2, 4), (13107, 1000, 0, 13107), np.uint16), ExtraSamples=1)
    assert levels_of(read_photo(tmp_path / "a.tif"))[0, 0].tolist() == [65535, 5000, 0, 13107]


@pytest.mark.parametrize("suffix", [".png", ".tiff"])
@pytest.mark.parametrize("channels", [3, 4])
def test_all_16_bits_are_written(tmp_path, suffix, channels):
    levels = np.tile(noise(channels, np.uint16), (7, 1, 1))
    planes = torch.from_numpy(levels).permute(2, 0, 1).float() / 65535
    write_photo(Photo(planes[:3], planes[3] if channels == 4 else None, depth=16), tmp_path / f"a{suffix}")
    with av.open(tmp_path / f"a{suffix}") as file:
        assert np.array_equal(next(file.decode()).to_ndarray(), levels)


@pytest.mark.parametrize("suffix", [".png", ".webp", ".tif"])
def test_junk_under_alpha_0_is_dropped_and_the_rest_is_exact(tmp_path, suffix):
    levels = noise(4)
    levels[:10, :, 3] = 0
    Image.fromarray(levels).save(tmp_path / "a.png")
    photo = read_photo(tmp_path / "a.png")
    assert photo.picture.shape == (3, 20, 30)
    assert (photo.picture[:, :10] == 1).all()
    write_photo(photo, tmp_path / f"b{suffix}")
    written = np.array(Image.open(tmp_path / f"b{suffix}"))
    assert np.array_equal(written[10:], levels[10:])
    assert not written[:10, :, 3].any()


def test_a_transparent_palette_entry_becomes_alpha(tmp_path):
    image = Image.fromarray(noise()).convert("P")
    image.save(tmp_path / "a.png", transparency=(index := image.getpixel((0, 0))))
    assert np.array_equal(read_photo(tmp_path / "a.png").alpha, np.array(image) != index)


def test_jpeg_shows_transparency_as_white(tmp_path):
    write_photo(Photo(torch.zeros(3, 8, 8), torch.full((8, 8), 0.2)), tmp_path / "a.JPG")
    assert np.abs(levels_of(read_photo(tmp_path / "a.JPG")) - 204).max() <= 1


def test_unreadable_files_are_named_with_the_cause(tmp_path):
    (tmp_path / "empty.png").touch()
    (tmp_path / "text.jpg").write_text("hello")
    (tmp_path / "folder.png").mkdir()
    Image.new("F", (4, 4)).save(tmp_path / "float.tif")
    Image.new("CMYK", (4, 4)).save(tmp_path / "profile.tif", icc_profile=cmyk_profile()[:100])
    write_tiff(tmp_path / "planar.tif", noise(3, np.uint16), PlanarConfiguration=2)
    causes = {"empty.png": "empty", "text.jpg": "known format", "folder.png": "directory", "gone.png": "No such"}
    causes |= {"float.tif": "32-bit", "profile.tif": "profile", "planar.tif": "interleaved"}
    for name, cause in causes.items():
        with pytest.raises(PhysEditError, match=f"{name}: .*{cause}"):
            read_photo(tmp_path / name)


@pytest.mark.parametrize("suffix", sorted(PHOTO_SUFFIXES))
def test_a_file_cut_short_is_refused(tmp_path, suffix):
    Image.fromarray(noise()).save(path := tmp_path / f"a{suffix}")
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 4 // 5])
    with pytest.raises(PhysEditError, match=path.name):
        read_photo(path)


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "WEBP", "TIFF", "AVIF"])
@given(place=st.integers(0, 250), value=st.integers(0, 255))
def test_a_damaged_byte_gives_a_picture_or_our_error(tmp_path_factory, kind, place, value):
    Image.fromarray(noise()).save(file := BytesIO(), kind, exif=turned(6))
    file.getbuffer()[place] = value
    (path := tmp_path_factory.getbasetemp() / "damaged").write_bytes(file.getvalue())
    try:
        outcome = read_photo(path).picture.shape[0]
    except PhysEditError as error:
        outcome = str(error).partition(": ")[0]
    assert outcome in (3, str(path))


@pytest.mark.parametrize("side", [13_000, 100_000])
def test_too_many_pixels_are_refused_from_the_header(tmp_path, side):
    with (tmp_path / "a.png").open("wb") as file:
        file.write(b"\x89PNG\r\n\x1a\n")
        putchunk(file, b"IHDR", struct.pack(">IIBB3x", side, side, 8, 2))
        putchunk(file, b"IDAT", zlib.compress(b""))
    with pytest.raises(PhysEditError, match="limit of 160 megapixels"):
        read_photo(tmp_path / "a.png")


@pytest.mark.parametrize(
    ("name", "cause"), [("a.xyz", "must end in"), ("a", "must end in"), ("a.webp", "16,383"), ("dir.png", "directory")]
)
def test_a_refused_write_leaves_nothing(tmp_path, name, cause):
    (tmp_path / "dir.png").mkdir()
    with pytest.raises(PhysEditError, match=f"{name}: .*{cause}"):
        write_photo(Photo(torch.zeros(3, 1, 17_000)), tmp_path / name)
    assert [path.name for path in tmp_path.iterdir()] == ["dir.png"]


def test_a_mistyped_camera_tag_does_not_stop_the_rotation(tmp_path):
    orientation, resolution_as_text = (274, 3, 1, b"\0\6"), (282, 2, 3, b"72")
    tags = b"".join(struct.pack(">HHI4s", *tag) for tag in (orientation, resolution_as_text))
    Image.fromarray(noise()).save(tmp_path / "a.jpg", exif=b"Exif\0\0MM\0*\0\0\0\x08\0\2" + tags + bytes(4))
    assert read_photo(tmp_path / "a.jpg").picture.shape == (3, 30, 20)


def test_a_huge_file_is_refused_unread(tmp_path):
    Image.fromarray(noise()).save(tmp_path / "a.webp")
    os.truncate(tmp_path / "a.webp", 5 * 2**30)  # sparse, so it takes no room
    with pytest.raises(PhysEditError, match=r"a\.webp: .*limit of 4 GiB"):
        read_photo(tmp_path / "a.webp")


def test_a_png_of_many_pieces_is_one_valid_stream(tmp_path):
    levels = np.tile(noise(), (40, 40, 1))
    write_photo(Photo(torch.from_numpy(levels).permute(2, 0, 1) / 255), tmp_path / "a.png")
    pieces = re.findall(rb"(?s)(?=(....)IDAT(.*))", (tmp_path / "a.png").read_bytes())
    stream = b"".join(rest[: int.from_bytes(length)] for length, rest in pieces)
    assert len(pieces) > 3
    assert len(zlib.decompress(stream)) == levels.size + len(levels)  # zlib checks the sum, which Pillow may skip
    assert np.array_equal(np.array(Image.open(tmp_path / "a.png")), levels)
