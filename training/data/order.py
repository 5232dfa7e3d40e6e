"""Which samples each step trains on. It follows from the seed alone, whatever the number of processes."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from itertools import batched, count, cycle, islice
from random import Random

from physedit.noise import derive_seed

from ..settings import Settings
from .survey import Sample

_TIME_TOLERANCE = 0.02


@dataclass(frozen=True)
class Request:
    """One micro-batch, before it is read."""

    samples: tuple[Sample, ...]
    states: int
    draft: bool = False
    seed: int = 0


def frames_for(sample: Sample, states: int) -> list[int] | None:
    """The frames at times 1/N … 1, if the sample has them. All of its frames, if it has just N."""
    times = [state.time for state in sample.record.states]
    if len(times) == states + 1:
        return list(range(1, states + 1))
    frames = []
    for wanted in (index / states for index in range(1, states + 1)):
        distance, frame = min((abs(time - wanted), frame) for frame, time in enumerate(times))
        if distance > _TIME_TOLERANCE:
            return None
        frames.append(frame)
    return frames


def lengths_for(sample: Sample, wanted: Sequence[int]) -> list[int]:
    """The wanted numbers of states that a sample can serve, or else its own: a pair trains N = 1."""
    return [states for states in wanted if frames_for(sample, states)] or [len(sample.record.states) - 1]


def steps_of(
    samples: Sequence[Sample], settings: Settings, shape_of: Callable[[Sample], Hashable]
) -> Iterator[list[Request]]:
    """Each step's micro-batches, without end.

    A micro-batch holds samples of one shape. A step holds one N, so that every process makes the same passes.
    """
    per_step = settings.batch // settings.micro_batch
    options = [(lengths_for(sample, settings.states), shape_of(sample), sample) for sample in samples]
    for epoch in count():
        random = Random(derive_seed(settings.seed, "order", epoch))
        buckets: dict[tuple[int, Hashable], list[Sample]] = defaultdict(list)
        for lengths, shape, sample in random.sample(options, len(options)):
            buckets[random.choice(lengths), shape].append(sample)
        by_length: dict[int, list[tuple[Sample, ...]]] = defaultdict(list)
        for (states, _), bucket in buckets.items():
            by_length[states] += batched(bucket, settings.micro_batch)
        steps = []
        for states, groups in by_length.items():
            random.shuffle(groups)
            # The last step is filled up from the first.
            filled = islice(cycle(groups), len(groups) + -len(groups) % per_step)
            steps += [(states, step) for step in batched(filled, per_step)]
        for states, step in random.sample(steps, len(steps)):
            draft = random.random() < settings.draft_share
            yield [Request(group, states, draft, random.getrandbits(63)) for group in step]
