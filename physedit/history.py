"""The states so far, and how each kind of model gets to see them."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from .cache import KVCache, Prefill, Read, Write
from .editor import Context, Editor, Guidance, Prompt
from .errors import PhysEditError
from .pictures import Size
from .positions import Placement


@dataclass(frozen=True, eq=False)
class Prompts:
    """One state's encoded prompts, one for each branch of `Guidance`."""

    positive: Prompt
    negative: Prompt | None = None
    imageless: Prompt | None = None
    cfg: float = 1.0
    image_cfg: float = 1.0


@dataclass(frozen=True, eq=False)
class _Written:
    """A cache, and how far it has come."""

    prompt: Prompt | None
    cache: KVCache
    frames: int
    source_offset: int = 0


class History:
    """The source and the finished states, as latents. A frame enters a cache when a later state first needs it."""

    def __init__(
        self, editor: Editor, source: Tensor, references: Sequence[Tensor] = (), offload: bool = False
    ) -> None:
        if references and editor.history == "blind":
            raise PhysEditError("A cDiT adapter is trained on the source alone. Remove the extra references.")
        self.editor = editor
        self.frames: tuple[Tensor, ...] = (source,)
        self.references = tuple(references)
        self.offload = offload
        self._written: tuple[_Written, ...] = ()

    @property
    def is_cached(self) -> bool:
        return self.editor.history in ("prefix", "blind")

    def append(self, latent: Tensor) -> None:
        self.frames += (latent,)

    def fork(self) -> Self:
        """A history that goes its own way from here, sharing all that is written so far."""
        return copy.copy(self)

    def release(self) -> None:
        for written in self._written:
            written.cache.release()
        self._written = ()

    def guidance(self, prompts: Prompts, shape: Sequence[int]) -> Guidance:
        """The passes that sample the next state, a latent of this shape."""
        # A prefix cache belongs to one prompt, so that of a finished stage is of no more use.
        in_use = (None, prompts.positive, prompts.negative)
        self._written = tuple(old for old in self._written if any(old.prompt is prompt for prompt in in_use))
        return Guidance(
            self.context(prompts.positive, shape),
            None if prompts.negative is None else self.context(prompts.negative, shape),
            None if prompts.imageless is None else self.imageless_context(prompts.imageless, shape),
            prompts.cfg,
            prompts.image_cfg,
        )

    def context(self, prompt: Prompt, shape: Sequence[int]) -> Context:
        source, *states = self.frames
        if not self.is_cached:
            shown = states if self.editor.history == "native" else states[-1:]
            return Context(prompt, (source, *self.references, *shown), source=source)
        in_cache = self.editor.history == "prefix"
        written = self._catch_up(prompt if in_cache else None)
        read = Read(written.cache, self._place(len(self.frames), shape, written.source_offset))
        return Context(None if in_cache else prompt, hook=read, source=source)

    def imageless_context(self, prompt: Prompt, shape: Sequence[int]) -> Context:
        """The next state with neither the source nor the earlier states, for image guidance."""
        if self.editor.history == "blind":
            return Context(prompt, hook=Read(KVCache(), self._place(len(self.frames), shape)))
        return Context(prompt)

    def _catch_up(self, prompt: Prompt | None) -> _Written:
        written = next((old for old in self._written if old.prompt is prompt), None)
        if written is None:
            written = _Written(None, KVCache(), frames=0) if prompt is None else self._prefill(prompt)
        for index in range(written.frames, len(self.frames)):
            frame = self.frames[index]
            write = Write(written.cache, self._place(index, frame.shape, written.source_offset), self.offload)
            self._run(frame, Context(None, hook=write, source=self.frames[0]), write)
            written = _Written(prompt, written.cache.appended(write.entry), index + 1, written.source_offset)
        self._written = (*(old for old in self._written if old.prompt is not prompt), written)
        return written

    def _prefill(self, prompt: Prompt) -> _Written:
        source = self.frames[0]
        pictures = (source, *self.references)
        # The model insists on a target. Nothing before it can see it, so the smallest will do.
        side = 2 * self.editor.family.patch
        prefill = Prefill(target_tokens=4, offload=self.offload)
        self._run(source[..., :side, :side], Context(prompt, pictures, prefill, source), prefill)
        grids = [self._grid(picture.shape) for picture in pictures]
        text_tokens = prefill.entry[0][0].shape[2] - sum(rows * columns for rows, columns in grids)
        first_state_offset = text_tokens + sum(max(grid) for grid in grids)
        return _Written(prompt, KVCache((prefill.entry,)), 1, first_state_offset - self._stride)

    def _run(self, frame: Tensor, context: Context, hook: Write | Prefill) -> None:
        try:
            unused = self.editor.predict(frame, 0.0, context)
        except BaseException:
            # No cache holds this entry yet, and the traceback would keep it on the device.
            hook.entry.clear()
            raise
        if torch.is_grad_enabled() and unused.requires_grad:
            # Sharded weights are gathered for the backward pass only when it enters a block through its output.
            keys, values = hook.entry[0]
            hook.entry[0] = keys, values + 0 * unused.flatten()[0].to(values)

    def _place(self, index: int, shape: Sequence[int], source_offset: int = 0) -> Placement:
        offset = source_offset + index * self._stride
        return Placement(
            self.editor.family, self.editor.rope, offset, self._grid(shape), self._grid(self.frames[0].shape)
        )

    @property
    def _stride(self) -> int:
        return self.editor.family.stride or max(self._grid(self.frames[0].shape))

    def _grid(self, shape: Sequence[int]) -> Size:
        return shape[-2] // self.editor.family.patch, shape[-1] // self.editor.family.patch
