import json
from fractions import Fraction

import av
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from physedit.checks import Check
from physedit.errors import PhysEditError
from physedit.training.data.footage import evenly_spaced, states_from_video
from physedit.training.data.survey import require_samples
from physedit.trajectory import load_trajectory

BITS = 6


def numbered(number):
    """A picture that spells its number in black and white bars, which no codec's loss can change."""
    bars = np.array([255 * (number >> bit & 1) for bit in range(BITS)], np.uint8)
    return Image.fromarray(np.tile(bars.repeat(16), (64, 1))).convert("RGB")


def numbers(states):
    bars = [state.picture.reshape(-1, BITS, state.picture.shape[2] // BITS).mean((0, 2)) for state in states]
    return [sum(int(level > 0.5) << bit for bit, level in enumerate(levels)) for levels in bars]


def write_video(path, images, codec="libx264", ticks=None, prepare=lambda stream: None, **reformat):
    """Ten frames a second, with a keyframe at least every seventh."""
    with av.open(path, "w") as video:
        stream = video.add_stream(codec, rate=10)
        stream.cctx.width, stream.cctx.height = images[0].size
        stream.cctx.pix_fmt, stream.cctx.gop_size = "rgb8" if codec == "gif" else "yuv420p", 7
        prepare(stream)
        for tick, image in zip(ticks or range(len(images)), images, strict=True):
            frame = av.VideoFrame.from_image(image).reformat(format=stream.cctx.pix_fmt, **reformat)
            frame.pts, frame.time_base = tick, Fraction(1, 10)
            video.mux(stream.encode(frame))
        video.mux(stream.encode())
    return path


COUNTING = [numbered(number) for number in range(41)]


@pytest.mark.parametrize(
    ("suffix", "codec"),
    [
        ("mp4", "libx264"),
        ("mov", "libx265"),
        ("mkv", "libx264"),
        ("ts", "libx264"),
        ("webm", "libvpx-vp9"),
        ("avi", "mpeg4"),
        ("avi", "libx264"),
        ("gif", "gif"),
    ],
)
def test_frames_are_evenly_spaced_and_end_with_the_last(tmp_path, suffix, codec):
    video = write_video(tmp_path / f"clip.{suffix}", COUNTING, codec)
    whole = states_from_video(video, 4, 1)
    assert numbers(whole) == [0, 10, 20, 30, 40]
    assert [state.time for state in whole] == [0, 0.25, 0.5, 0.75, 1]
    assert numbers(states_from_video(video, 2, 1, start=1.3, end=2.7)) == [13, 20, 27]


def test_a_variable_frame_rate_is_spaced_by_time(tmp_path):
    video = write_video(tmp_path / "phone.mp4", COUNTING[:8], ticks=[0, 1, 2, 3, 4, 5, 20, 40])
    assert numbers(states_from_video(video, 2, 1)) == [0, 6, 7]


def test_a_phones_turned_video_comes_out_upright(tmp_path):
    on_its_side = [image.transpose(Image.Transpose.ROTATE_90) for image in COUNTING[1:4]]
    video = write_video(tmp_path / "phone.mp4", on_its_side, prepare=lambda stream: stream.set_display_rotation(-90))
    assert numbers(states_from_video(video, 2, 1)) == [1, 2, 3]


def test_wide_pixels_come_out_square(tmp_path):
    def widen(stream):
        stream.cctx.sample_aspect_ratio = Fraction(2)

    assert states_from_video(write_video(tmp_path / "a.mp4", COUNTING[:2], prepare=widen), 1, 1)[0].picture.shape[
        1:
    ] == (64, 192)


@pytest.mark.parametrize("levels", [1, 2], ids=["limited", "full"])
def test_colours_follow_the_videos_tags(tmp_path, levels):
    def tag(stream):
        stream.cctx.colorspace, stream.cctx.color_range = 1, levels

    red = [Image.new("RGB", (64, 64), (200, 30, 60))] * 2
    video = write_video(tmp_path / "a.mp4", red, prepare=tag, dst_colorspace="ITU709", dst_color_range=levels)
    colour = 255 * states_from_video(video, 1, 1)[0].picture.mean((1, 2))
    assert colour.tolist() == pytest.approx([200, 30, 60], abs=3)


def test_hdr_is_not_washed_out(tmp_path):
    def tag_as_hlg(stream):
        stream.cctx.color_trc, stream.cctx.color_primaries = 18, 9

    frames = [Image.new("RGB", (64, 64), (150, 100, 90))] * 2
    plain, hdr = (
        states_from_video(write_video(tmp_path / "a.mp4", frames, prepare=tag), 1, 1)[0].picture.mean((1, 2))
        for tag in (lambda stream: None, tag_as_hlg)
    )
    assert hdr[0] / hdr[2] > 1.05 * plain[0] / plain[2]


def test_a_video_cut_short_in_copying_is_refused(tmp_path):
    video = write_video(tmp_path / "clip.mp4", COUNTING)
    video.write_bytes(video.read_bytes()[:1500])
    with pytest.raises(PhysEditError, match=r"clip\.mp4"):
        states_from_video(video, 4, 1)


@given(st.sets(st.integers(0, 500), min_size=2), st.integers(1, 8))
def test_spacing_keeps_both_ends_and_repeats_no_frame(moments, states):
    chosen = evenly_spaced(sorted(moments), states)
    assert len(chosen) == min(states + 1, len(moments))
    assert list(chosen) == sorted(chosen)
    assert (chosen[0], chosen[len(moments) - 1]) == (0, 1)


@pytest.fixture
def footage(tmp_path):
    (tmp_path / "raw" / "frames").mkdir(parents=True)
    write_video(tmp_path / "raw" / "倒れる cup.mp4", COUNTING)
    for number in range(21):
        COUNTING[number].save(tmp_path / "raw" / "frames" / f"f{number}.JPG")
    (tmp_path / "raw" / "frames" / "Thumbs.db").touch()
    COUNTING[1].save(tmp_path / "raw" / "before.png")
    COUNTING[2].resize((146, 96)).save(tmp_path / "raw" / "after.webp")
    (manifest := tmp_path / "manifest.csv").write_text(
        "instruction,video,frames,before,after,category,checks\n"
        "Tip the cup,raw/倒れる cup.mp4,,,,causality,Is the cup upright? no\n"
        "Melt the ice,,raw/frames,,,,\n"
        "Switch it off,,,raw/before.png,raw/after.webp,light,\n",
        encoding="utf-8",
    )
    return manifest


def imported(folder):
    return {sample.record.instruction: load_trajectory(sample.folder) for sample in require_samples(folder)}


def test_videos_frame_folders_and_pairs_import_together(footage, tmp_path, physedit):
    status, output, _ = physedit("data", "import", footage, "--out", tmp_path / "data")

    samples = imported(tmp_path / "data")
    assert (status, output) == (0, f"{tmp_path / 'data'}: 3 imported, 0 up to date.\n")
    assert {instruction: numbers(sample.states) for instruction, sample in samples.items()} == {
        "Tip the cup": [0, 10, 20, 30, 40],
        "Melt the ice": [0, 5, 10, 15, 20],
        "Switch it off": [1, 2],
    }
    assert samples["Tip the cup"].checks == (Check("Is the cup upright?", False),)
    assert samples["Tip the cup"].settings["category"] == "causality"


def test_a_manifest_saved_on_windows_gives_the_same_dataset(footage, tmp_path, physedit, monkeypatch):
    monkeypatch.setattr("torch.get_num_threads", lambda: 3)
    windows = "\ufeff" + footage.read_text("utf-8").replace("/", "\\").replace(",", ";").replace("\n", "\r\n\r\n")
    (tmp_path / "windows.csv").write_bytes(windows.encode())
    for name in ("manifest", "windows"):
        physedit("data", "import", tmp_path / f"{name}.csv", "--out", tmp_path / name)
    clean, other = (
        {file.relative_to(tmp_path / name): file.read_bytes() for file in (tmp_path / name).glob("*/*")}
        for name in ("manifest", "windows")
    )
    assert len(clean) == 15
    assert other == clean


def test_a_misspelt_column_is_named(footage, tmp_path, physedit):
    footage.write_text("video,instruction,strat\nraw/倒れる cup.mp4,Tip it,1.5\n", "utf-8")
    assert "not using the column(s) strat." in physedit("data", "import", footage, "--out", tmp_path / "data")[2]


def test_a_rerun_replaces_only_what_changed(footage, tmp_path, physedit):
    physedit("data", "import", footage, "--out", tmp_path / "data")
    header, *rows = footage.read_text("utf-8").replace("Melt", "Thaw").splitlines()
    footage.write_text("\n".join([header, *reversed(rows)]), "utf-8")
    COUNTING[7].save(tmp_path / "raw" / "after.webp")

    assert "2 imported, 1 up to date" in physedit("data", "import", footage, "--out", tmp_path / "data")[1]
    samples = imported(tmp_path / "data")
    assert set(samples) == {"Tip the cup", "Thaw the ice", "Switch it off"}
    assert numbers(samples["Switch it off"].states) == [1, 7]


def test_another_manifest_with_the_same_file_names_replaces_nothing(tmp_path, physedit):
    for day, first in (("monday", 0), ("tuesday", 5)):
        (tmp_path / day).mkdir()
        write_video(tmp_path / day / "1.mp4", COUNTING[first : first + 2])
        (tmp_path / day / "list.csv").write_text("video,instruction\n1.mp4,Tip it\n")
        status, _, errors = physedit("data", "import", tmp_path / day / "list.csv", "--out", tmp_path / "data")
    assert status == 1
    assert "came from another manifest" in errors
    assert numbers(imported(tmp_path / "data")["Tip it"].states) == [0, 1]


def test_bad_rows_are_all_reported_and_the_rest_are_imported(footage, tmp_path, physedit):
    (tmp_path / "broken.mp4").write_bytes(b"not a video")
    Image.new("RGB", (50, 50)).save(tmp_path / "square.png")
    clip = "raw/倒れる cup.mp4"
    rows = {
        "No such file": {"video": "absent.mp4"},
        "not a readable video": {"video": "broken.mp4"},
        "instruction is empty": {"video": clip, "instruction": " "},
        "after is empty": {"before": "square.png"},
        "another shape": {"before": "raw/before.png", "after": "square.png"},
        "just one of": {"video": clip, "frames": "raw/frames"},
        "0 frame(s)": {"video": clip, "start": 60},
        "not a time": {"video": clip, "end": "soon"},
    }
    lines = [json.dumps({"instruction": "Tip it"} | row) for row in [*rows.values(), {"video": clip}]]
    (tmp_path / "bad.jsonl").write_text("\n".join(lines))

    status, _, errors = physedit("data", "import", tmp_path / "bad.jsonl", "--out", tmp_path / "data")

    assert status == 1
    for number, (cause, line) in enumerate(zip(rows, errors.splitlines(), strict=False), start=1):
        assert f"line {number}: " in line
        assert cause in line
    assert errors.endswith("8 of 9 rows could not be imported.\n")
    assert len(list((tmp_path / "data").iterdir())) == 1


def test_check_lists_damage_behind_a_sound_header_and_draws_the_rest(footage, tmp_path, physedit):
    physedit("data", "import", footage, "--out", data := tmp_path / "data")
    status, output, _ = physedit("data", "check", data, "--json")
    assert (status, json.loads(output)["states"]) == (0, {"4": 2, "1": 1})

    [frame] = data.glob("frames-*/state_2.png")
    Image.fromarray((255 * torch.rand(64, 96, 3)).byte().numpy()).save(frame)
    frame.write_bytes(frame.read_bytes()[:2000])
    status, output, errors = physedit("data", "check", data)

    assert status == 1
    assert output.startswith("2 good samples.")
    assert str(frame) in errors
    assert Image.open(data / "contact-sheet.png").width > 5 * 128
