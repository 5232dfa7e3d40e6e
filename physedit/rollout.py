"""An edit as a causal rollout: sample a state, add it to the history, N times."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from functools import cache
from itertools import count

import torch
from torch import Tensor

from .editor import Editor, Guidance, Prompt
from .errors import PhysEditError
from .history import History, Prompts
from .limits import require_state_count, require_text
from .noise import derive_seed, seeded_noise, state_seed
from .options import Options, Sampling
from .pictures import Picture, Size, resize, size_of
from .teacher import Teacher
from .trajectory import State, Trajectory

DRAFT_STEPS = 8

type Progress = Callable[[int, int], None]
"""Called with (steps done, steps in all). Raise in it to cancel."""

type Shape = tuple[int, ...]


def unroll(
    history: History, prompts: Sequence[Prompts], shapes: Sequence[Shape], sample: Callable[[int, Guidance], Tensor]
) -> list[Tensor]:
    """The causal loop, which the trainers share. `sample` makes the i-th new state under the guidance it is given."""
    latents = []
    for index, (prompt, shape) in enumerate(zip(prompts, shapes, strict=True)):
        latents.append(sample(index, history.guidance(prompt, shape)))
        history.append(latents[-1])
    return latents


@torch.no_grad()
def rollout(
    editor: Editor,
    source: Picture,
    instruction: str,
    *,
    states: int | None = None,
    seed: int = 0,
    candidate: int = 0,
    stages: Sequence[str] = (),
    options: Options = Options(),  # noqa: B008
    teacher: Teacher | None = None,
    branch: Trajectory | None = None,
    progress: Progress | None = None,
) -> Trajectory:
    """Edit `source` in `states` states, at the editor's working size.

    `stages` has one prompt for each new state. The states of `branch` are kept and count towards `states`.
    """
    instruction = require_text(instruction, "instruction")
    stages = [require_text(stage, "stage prompt") for stage in stages]
    total = _state_count(editor, states, stages, branch)
    sampling = replace(options.over(editor.defaults), states=total)
    editor.admit(source, instruction)
    kept = _opening(editor, source, branch, sampling)
    source, new = kept[0].picture, range(len(kept), total + 1)

    with _explaining_memory():
        # Every encoder runs before the first state, so that a host swaps its models in and out only once.
        references = [
            resize(extra, editor.working_size(size_of(extra), sampling.megapixels)) for extra in options.references
        ]
        texts = stages or [instruction] * len(new)
        prompts = _embed(editor, texts, options.negative_prompt, [source, *references], sampling)
        known = [editor.encode(state.picture[None]) if state.latent is None else state.latent for state in kept]
        reference_latents = [editor.encode(reference[None]) for reference in references]
        correcting = teacher is not None and teacher.strength > 0
        if teacher is not None and correcting:
            teacher.require_latent_space(source, known[0])
            teacher_prompt = teacher.embed(instruction, source)

        history = History(editor, known[0], reference_latents)
        shapes = [_shape(history, size_of(source), sampling, index) for index in new]
        schedules = [_times(editor, options, sampling, index, shape) for index, shape in zip(new, shapes, strict=True)]
        on_step = _counter(progress, sum(len(times) - 1 for times in schedules) + correcting)
        history.offload = _must_offload(history, total, prompts[0])
        for latent in known[1:]:
            history.append(latent)

        def sample(position: int, guidance: Guidance) -> Tensor:
            own_seed = state_seed(seed, source, new[position], candidate)
            noise = seeded_noise(shapes[position], own_seed)
            latent = editor.denoise(
                known[0].new_zeros(noise.shape),
                noise,
                schedules[position],
                guidance,
                seed=own_seed,
                sampler=options.sampler,
                on_step=on_step,
            )
            return _require_finite(latent, f"State {new[position]}")

        try:
            latents = unroll(history, prompts, shapes, sample)
        finally:
            history.release()

        if teacher is not None and correcting:
            noise = seeded_noise(shapes[-1], derive_seed(state_seed(seed, source, total, candidate), "teacher"))
            corrected = teacher.correct(latents[-1], known[0], teacher_prompt, noise, teacher.strength)
            latents[-1] = _require_finite(corrected, "The teacher's correction")
            on_step()
        pictures = [
            resize(_require_finite(editor.decode(latent), "The VAE's output")[0], size_of(source)) for latent in latents
        ]

    opening = [replace(state, time=index / total, latent=known[index]) for index, state in enumerate(kept)]
    sampled = map(
        State, pictures, [index / total for index in new], stages or [""] * len(new), [()] * len(new), latents
    )
    settings = {
        "model": editor.name,
        "history": editor.history,
        "seed": seed,
        "candidate": candidate,
        **asdict(sampling),
    }
    return Trajectory(instruction, (*opening, *sampled), settings=settings)


def draft_size(editor: Editor, size: Size) -> Size:
    """Half of each side, rounded up to the editor's grid."""
    height, width = (-(-side // (2 * editor.side_multiple)) * editor.side_multiple for side in size)
    return height, width


def _shape(history: History, size: Size, sampling: Sampling, index: int) -> Shape:
    """The latent shape of state `index`, for a source of `size` pixels. Only our cache can place a smaller frame."""
    *leading, rows, columns = history.frames[0].shape
    height, width = draft_size(history.editor, size) if _is_draft(sampling, index) and history.is_cached else size
    return (*leading, rows * height // size[0], columns * width // size[1])


def _is_draft(sampling: Sampling, index: int) -> bool:
    return sampling.preset == "draft" and index < sampling.states


def _state_count(editor: Editor, states: int | None, stages: Sequence[str], branch: Trajectory | None) -> int:
    done = len(branch.states) - 1 if branch else 0
    if states is None:
        usual = branch.settings.get("states", 0) if branch else editor.defaults.states
        states = done + len(stages) if stages else max(usual, done + 1)
    if require_state_count(states) <= done:
        raise PhysEditError(f"The branch has {done} states already. Ask for more, or branch from an earlier state.")
    if stages and len(stages) != states - done:
        raise PhysEditError(f"There are {len(stages)} stage prompts for {states - done} new states. Give one for each.")
    return states


def _opening(editor: Editor, source: Picture, branch: Trajectory | None, sampling: Sampling) -> list[State]:
    """The states that need no sampling, at the working size."""
    size = editor.working_size(size_of(source), sampling.megapixels)
    if branch is None:
        return [State(resize(source, size), 0.0)]
    if (resize(source, size_of(branch.source)) - branch.source).abs().mean() > 0.02:
        raise PhysEditError("The trajectory to branch from began with another picture. Give the same source.")
    same_latents = branch.settings.get("model") == editor.name and size_of(branch.source) == size
    return [
        State(resize(state.picture, size), state.time, state.stage, latent=state.latent if same_latents else None)
        for state in branch.states
    ]


def _embed(
    editor: Editor, texts: Sequence[str], negative: str, pictures: Sequence[Picture], sampling: Sampling
) -> list[Prompts]:
    @cache
    def embedded(text: str, with_pictures: bool = True) -> Prompt:
        return editor.embed(editor.wording(text, sampling.states), pictures if with_pictures else [])

    guided = sampling.cfg != 1 or sampling.image_cfg != 1
    negatives = embedded(negative) if guided else None, embedded(negative, False) if sampling.image_cfg != 1 else None
    return [Prompts(embedded(text), *negatives, sampling.cfg, sampling.image_cfg) for text in texts]


def _times(editor: Editor, options: Options, sampling: Sampling, index: int, shape: Shape) -> Tensor:
    steps = min(sampling.steps, DRAFT_STEPS) if _is_draft(sampling, index) else sampling.steps
    if options.sigmas is None:
        return editor.schedule(steps, shape)
    return options.sigmas[torch.linspace(0, sampling.steps, steps + 1).round().long()]


def _must_offload(history: History, states: int, prompts: Prompts) -> bool:
    if not history.is_cached:
        return False
    editor, (rows, columns) = history.editor, history.frames[0].shape[-2:]
    caches = 2 if editor.history == "prefix" and prompts.negative is not None else 1
    return editor.must_offload(caches * (states + len(history.references)) * rows * columns // editor.family.patch**2)


def _counter(progress: Progress | None, total: int) -> Callable[[], None]:
    done = count(1)
    return lambda: progress(min(next(done), total), total) if progress else None


def _require_finite(tensor: Tensor, name: str) -> Tensor:
    if not tensor.isfinite().all():
        raise PhysEditError(
            f"{name} came out as NaN. The usual causes are fp16 and sage attention: use bf16 and PyTorch's attention."
        )
    return tensor


@contextmanager
def _explaining_memory() -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError as error:
        raise PhysEditError(
            "Out of memory. Use fewer megapixels or states, the draft preset, or a smaller or quantised model."
        ) from error
