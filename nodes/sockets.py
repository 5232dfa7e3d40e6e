"""What travels between nodes, and how ComfyUI's types become the library's."""

from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar
from typing import Any

import comfy.model_management
import comfy.utils
import torch
from comfy_api.latest import io
from torch import Tensor

from ..physedit.errors import PhysEditError
from ..physedit.pictures import Mask, Picture

CATEGORY = "PhysEdit"

Editor = io.Custom("PHYSEDIT_EDITOR")
Teacher = io.Custom("PHYSEDIT_TEACHER")
Verifier = io.Custom("PHYSEDIT_VERIFIER")
Options = io.Custom("PHYSEDIT_OPTIONS")
Trajectory = io.Custom("PHYSEDIT_TRAJECTORY")
"""A batch, as IMAGE is: a tuple that holds one `physedit.trajectory.Trajectory` for each image."""

# ComfyUI sends a preview only together with a bar's position, so a sampler leaves it here for the next report.
latest_preview: ContextVar[Any] = ContextVar("latest preview", default=None)


def to_pictures(image: Tensor) -> list[Picture]:
    """The pictures of an IMAGE batch. Grey becomes RGB, and a fourth channel is dropped."""
    if not len(image) or not image.sum(dtype=torch.float32).isfinite():
        raise PhysEditError("The image is empty or holds NaN. Look at the node that made it.")
    colours = image[..., :3] if image.shape[-1] >= 3 else image[..., :1].expand(-1, -1, -1, 3)
    # One copy does it all, which counts at 24 megapixels.
    planes = colours.movedim(-1, 1).to("cpu", torch.float32, copy=True, memory_format=torch.contiguous_format)
    return list(planes.clamp_(0, 1))


def to_image(pictures: Iterable[Picture]) -> Tensor:
    """An IMAGE batch of pictures that have one size."""
    return torch.stack([picture.movedim(0, -1) for picture in pictures])


def to_masks(mask: Tensor | None, count: int, name: str = "mask") -> Sequence[Mask | None]:
    """One mask, or None, for each of `count` images."""
    if mask is None:
        return [None] * count
    return one_each(list(mask.reshape(-1, *mask.shape[-2:]).to("cpu", torch.float32).clamp(0, 1)), count, name)


def one_each[Item](items: Sequence[Item], count: int, name: str) -> Sequence[Item]:
    """Pair a batch with `count` images. A single item serves them all."""
    if len(items) not in (1, count):
        raise PhysEditError(f"The {name} is a batch of {len(items)}, for {count} images. Give one, or one for each.")
    return list(items) * (count // len(items))


def progress_bar(item: int = 0, items: int = 1) -> Callable[[int, int], None]:
    """A `Progress` for one item of a batch. It moves the running node's bar, and raises once the user has cancelled."""
    bar = comfy.utils.ProgressBar(items)

    def report(done: int, total: int) -> None:
        preview = latest_preview.get()
        latest_preview.set(None)
        comfy.model_management.throw_exception_if_processing_interrupted()
        bar.update_absolute(item * total + done, items * total, preview)

    return report
