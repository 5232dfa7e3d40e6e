"""Clocks and a memory gauge for the benchmarks, on a CPU or a GPU."""

import json
import time
import weakref
from argparse import Namespace
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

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


class DistinctKernels(TorchDispatchMode):
    """A clock that lets a CPU stand in for a GPU's worth of arithmetic.

    While it is entered, a matrix product or attention of a given shape runs once. When the shape recurs, that time is
    booked again and the result is a constant. All other work runs as usual.
    """

    COSTLY = ("mm", "addmm", "bmm", "_scaled_dot_product")
    LEAST_SECONDS = 0.02

    def __init__(self, clock: Clock) -> None:
        super().__init__()
        self.clock, self.booked = clock, 0.0
        self.known: dict[Hashable, tuple[Any, float]] = {}

    def __call__(self) -> float:
        return self.clock() + self.booked

    def __torch_dispatch__(self, kernel: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        work = partial(kernel, *args, **kwargs or {})
        if not kernel.__name__.startswith(self.COSTLY):
            return work()
        kind = kernel, *((each.shape, each.stride()) for each in tree_leaves(args) if isinstance(each, Tensor))
        if kind in self.known:
            outline, seconds = self.known[kind]
            constant = partial(torch.full_like, fill_value=0.01, device="cpu")
            result, spent = timed(lambda: tree_map_only(Tensor, constant, outline), self.clock)
            self.booked += seconds - spent
            return result
        result, seconds = timed(work, self.clock)
        if seconds > self.LEAST_SECONDS:
            self.known[kind] = tree_map_only(Tensor, partial(torch.empty_like, device="meta"), result), seconds
        return result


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
        with _Allocations() as allocations:
            yield peak
        peak.gib = allocations.most / 2**30


class _Allocations(TorchDispatchMode):
    """Counts the bytes of the CPU tensors that kernels return, for as long as they live."""

    held = most = 0

    def __torch_dispatch__(self, kernel: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = kernel(*args, **kwargs or {})
        for storage in _storages(result) - _storages((args, kwargs)):
            self._add(storage.nbytes())
            weakref.finalize(storage, self._add, -storage.nbytes())
        return result

    def _add(self, size: int) -> None:
        self.held += size
        self.most = max(self.most, self.held)


def _storages(values: Any) -> set[torch.UntypedStorage]:
    return {each.untyped_storage() for each in tree_leaves(values) if isinstance(each, Tensor) and each.is_cpu}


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


def report(device: torch.device, given: Namespace, **figures: Any) -> None:
    name = torch.cuda.get_device_name() if device.type == "cuda" else f"CPU, {torch.get_num_threads()} threads"
    result = {"device": name, "torch": torch.__version__, "settings": vars(given), **figures}
    print(json.dumps(result, indent=None if given.json else 2))
