"""Chosen frames of a video file, as a player would show them."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from fractions import Fraction
from functools import lru_cache
from itertools import dropwhile
from pathlib import Path
from threading import Lock
from typing import NamedTuple

import av
from av.container import InputContainer
from av.filter import Graph
from av.video.reformatter import ColorTrc, Interpolation

from physedit.errors import PhysEditError
from physedit.limits import MAX_PIXELS
from physedit.pictures import Picture, from_pil, resize

_HDR = (ColorTrc.SMPTE2084, ColorTrc.ARIB_STD_B67)
_EXACT = Interpolation.BICUBIC | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT
_TONE_MAPPING = Lock()
"""Threads share each graph, which takes one frame at a time."""


class _Keyframe(NamedTuple):
    shown: int
    decoded: int


class Video:
    """A video file, indexed from its packets without decoding any."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._ticks: list[int] = []
        self._keyframes: list[_Keyframe] = []
        with self._open() as container:
            for packet in container.demux(video=0):
                if packet.pts is not None and packet.is_keyframe:
                    self._keyframes.append(_Keyframe(packet.pts, packet.pts if packet.dts is None else packet.dts))
                if packet.pts is not None and not packet.is_discard:
                    self._ticks.append(packet.pts)
            time_base = container.streams.video[0].time_base or 0
        # A recording that was cut begins with frames that cannot be decoded.
        self._ticks = sorted(tick for tick in self._ticks if self._keyframes and tick >= self._keyframes[0].shown)
        self.times = [float((tick - self._ticks[0]) * time_base) for tick in self._ticks]
        """When each frame is shown, in seconds from the first."""

    def pictures(self, numbers: Sequence[int]) -> Iterator[Picture]:
        """The frames with these rising numbers: upright, with square pixels, and in ordinary colours."""
        with self._open() as container:
            stretch = container.streams.video[0].sample_aspect_ratio or 1
            for frame in self._frames(container, numbers):
                turns = round(frame.rotation / 90)
                if frame.color_trc in _HDR:
                    with _TONE_MAPPING:
                        tone_map = _tone_map(frame.width, frame.height, frame.format.name)
                        tone_map.vpush(frame)
                        frame = tone_map.vpull()
                picture = from_pil(frame.to_image(src_color_range=frame.color_range, interpolation=_EXACT))
                yield resize(picture, (frame.height, round(frame.width * stretch))).rot90(turns, (1, 2))

    def _frames(self, container: InputContainer, numbers: Sequence[int]) -> Iterator[av.VideoFrame]:
        """Decode only from the keyframe before each. Frames are counted from there, as AVI's times are guesses."""
        frames: Iterator[tuple[int, av.VideoFrame]] = enumerate(container.decode(video=0))
        position = 0
        for number in numbers:
            key = self._keyframes[bisect_right(self._keyframes, self._ticks[number], key=lambda key: key.shown) - 1]
            if (first := bisect_left(self._ticks, key.shown)) > position:
                frames = enumerate(_from_keyframe(container, key), start=first)
            frame = next((frame for index, frame in frames if index == number), None)
            if frame is None or frame.is_corrupt:
                raise PhysEditError(f"{self.path}: the video is cut short or damaged.")
            position = number + 1
            yield frame

    @contextmanager
    def _open(self) -> Iterator[InputContainer]:
        try:
            # A playlist under a video's name must not lead FFmpeg to the network.
            with av.open(str(self.path.absolute()), options={"protocol_whitelist": "file"}) as container:
                codec = container.streams.video[0].cctx if container.streams.video else None
                if codec is None or codec.width * codec.height > MAX_PIXELS:
                    raise PhysEditError(f"{self.path}: holds no video of at most {MAX_PIXELS:,} pixels a frame.")
                codec.thread_type = "AUTO"
                yield container
        except av.FFmpegError as error:
            raise PhysEditError(f"{self.path}: not a readable video ({error.strerror}).") from None


def _from_keyframe(container: InputContainer, key: _Keyframe) -> Iterator[av.VideoFrame]:
    # Containers seek by one time or the other, and the earlier one never overshoots.
    container.seek(key.decoded, stream=container.streams.video[0])
    return dropwhile(lambda frame: not frame.key_frame or (frame.pts or 0) < key.shown, container.decode(video=0))


@lru_cache(4)
def _tone_map(width: int, height: int, layout: str) -> Graph:
    """Phones record HDR by default, which looks washed out when read as it is. A graph takes seconds to set up."""
    graph = Graph()
    graph.link_nodes(
        graph.add_buffer(width=width, height=height, format=av.VideoFormat(layout), time_base=Fraction(1)),
        graph.add("scale", "out_transfer=bt709:out_primaries=bt709:intent=perceptual"),
        graph.add("format", "rgb24"),
        graph.add("buffersink"),
    ).configure()
    return graph
