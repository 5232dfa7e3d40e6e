"""Clocks and a memory gauge for the benchmarks, on a CPU or a GPU."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import torch
from torch import nn
from torch.profiler import ProfilerActivity, profile

type Clock = Callable[[], float]


def clock_for(device: torch.device, cpu_time: bool = False) -> Clock:
    """Seconds, once the device has finished what it was given. A busy machine disturbs CPU time less."""

    def now() -> float:
        if device.type == "cuda":
            torch.cuda.synchronize(device)
        return time.process_time() if cpu_time else time.perf_counter()

    return now


class FullDepthClock:
    """Times a model that has only some of its layers as if it had `depth` of them.

    It runs fast while a layer does, so the work around the layers counts once, as it would in the whole model.
    """

    def __init__(self, clock: Clock, layers: Sequence[nn.Module], depth: int) -> None:
        self.clock, self.extra_layers = clock, depth / len(layers) - 1
        self.entered = self.in_layers = 0.0
        for layer in layers if self.extra_layers else ():
            layer.register_forward_pre_hook(self._enter)
            layer.register_forward_hook(self._leave)

    def __call__(self) -> float:
        return self.clock() + self.extra_layers * self.in_layers

    def _enter(self, *_: Any) -> None:
        self.entered = self.clock()

    def _leave(self, *_: Any) -> None:
        self.in_layers += self.clock() - self.entered


def timed[T](work: Callable[[], T], clock: Clock, repeats: int = 1) -> tuple[T, float]:
    """What `work` returns, and the shortest time that it took."""
    times = []
    for _ in range(repeats):
        start = clock()
        result = work()
        times.append(clock() - start)
    return result, min(times)


@dataclass
class Peak:
    gib: float = 0.0


@contextmanager
def peak_memory(device: torch.device) -> Iterator[Peak]:
    """The most that tensors made inside this block take at once, which leaves out the weights."""
    peak = Peak()
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats(device)
        before = torch.cuda.memory_allocated(device)
        yield peak
        peak.gib = (torch.cuda.max_memory_allocated(device) - before) / 2**30
    else:
        os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # The profiler otherwise announces each start and stop.
        with profile(activities=[ProfilerActivity.CPU], profile_memory=True) as record:
            yield peak
        events = sorted(record.profiler.kineto_results.events(), key=lambda event: event.start_ns())
        peak.gib = max(accumulate((event.nbytes() for event in events), initial=0)) / 2**30


@contextmanager
def building_on(device: torch.device) -> Iterator[None]:
    """Modules made inside get their random weights right there, in the precision that `load_editor` would give."""
    usual = torch.get_default_dtype()
    torch.set_default_dtype(torch.float32 if device.type == "cpu" else torch.bfloat16)
    try:
        with device:
            yield
    finally:
        torch.set_default_dtype(usual)
