"""Evenly spaced frames from a video file or a folder of pictures."""

import math
import re
from bisect import bisect_left
from collections.abc import Sequence
from pathlib import Path

from physedit.errors import PhysEditError
from physedit.photo import PHOTO_SUFFIXES, read_photo
from physedit.pictures import Size, resize, size_of
from physedit.trajectory import State

from .video import Video

_SHAPE_TOLERANCE = 0.04
"""Editors round each side to a multiple of 16 or 32, which changes the shape by up to this much."""


def evenly_spaced(moments: Sequence[float], states: int) -> dict[int, float]:
    """The indices of the first moment and `states` more, ending with the last, each with its time in 0..1.

    The moments are sorted and may be unevenly spaced. If there are too few, all are used.
    """
    first, last, count = moments[0], moments[-1], min(states, len(moments) - 1)
    indices = [0]
    for state in range(1, count + 1):
        ideal = first + (last - first) * state / count
        after = bisect_left(moments, ideal, 1, len(moments) - 1)
        nearest = min(after - 1, after, key=lambda index: abs(moments[index] - ideal))
        indices.append(min(max(nearest, indices[-1] + 1), len(moments) - 1 - count + state))
    return {index: (moments[index] - first) / (last - first) for index in indices}


def frame_files(folder: Path) -> list[Path]:
    """The pictures in `folder`, with `2.png` before `10.png`."""
    if not folder.is_dir():
        raise PhysEditError(f"{folder}: no such folder.")
    files = [file for file in folder.glob("[!.]*") if file.suffix.lower() in PHOTO_SUFFIXES]
    if len(files) < 2:
        raise PhysEditError(f"{folder}: holds {len(files)} picture(s), and a trajectory needs at least 2.")
    return sorted(files, key=lambda file: re.sub(r"\d+", lambda digits: digits[0].zfill(20), file.name.casefold()))


def states_from_pictures(files: Sequence[Path], states: int, megapixels: float) -> tuple[State, ...]:
    """Read evenly spaced ones among `files`, all at the size of the first."""
    chosen: list[State] = []
    for index, time in evenly_spaced(range(len(files)), states).items():
        picture = read_photo(files[index]).picture
        height, width = size_of(picture)
        size = size_of(chosen[0].picture) if chosen else _at_most((height, width), megapixels)
        if not math.isclose(width / height, size[1] / size[0], rel_tol=_SHAPE_TOLERANCE):
            raise PhysEditError(f"{files[index]}: {width}x{height} is another shape than {files[0].name}.")
        chosen.append(State(resize(picture, size), time))
    return tuple(chosen)


def states_from_video(
    path: Path, states: int, megapixels: float, start: float | None = None, end: float | None = None
) -> tuple[State, ...]:
    """Read frames that are evenly spaced in time, between `start` and `end` seconds."""
    video = Video(path)
    # Containers round times to a millisecond, so a frame that close to either end counts as inside.
    first = bisect_left(video.times, (start or 0) - 1e-3)
    times = video.times[first : None if end is None else bisect_left(video.times, end + 1e-3)]
    if len(times) < 2:
        raise PhysEditError(f"{path}: {len(times)} frame(s) to choose from, and a trajectory needs at least 2.")
    chosen = evenly_spaced(times, states)
    kept: list[State] = []
    for picture, time in zip(video.pictures([first + index for index in chosen]), chosen.values(), strict=True):
        size = size_of(kept[0].picture) if kept else _at_most(size_of(picture), megapixels)
        kept.append(State(resize(picture, size), time))
    return tuple(kept)


def _at_most(size: Size, megapixels: float) -> Size:
    scale = min(1, 1024 * math.sqrt(megapixels / math.prod(size)))
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))
