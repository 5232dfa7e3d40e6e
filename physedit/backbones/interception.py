"""Putting an `AttentionHook` inside a diffusers model, whose forward stays its own."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any

from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention
from torch.overrides import TorchFunctionMode
from torch.utils.checkpoint import checkpoint

from ..cache import AttentionHook
from ..errors import PhysEditError

_hook: ContextVar[AttentionHook | None] = ContextVar("attention hook", default=None)


def intercept(attention_layers: Iterable[nn.Module]) -> None:
    """Make these layers obey `hooked`. Outside it they behave as before."""
    for index, layer in enumerate(attention_layers):
        layer.forward = partial(_forward, layer.forward, index)


@contextmanager
def hooked(hook: AttentionHook | None) -> Iterator[None]:
    token = _hook.set(hook)
    try:
        yield
    finally:
        _hook.reset(token)


def checkpoint_with_hook(block: nn.Module, *arguments: Any) -> Any:
    """Gradient checkpointing that restores the pass's hook when the block runs again, long after the pass ended."""
    hook = _hook.get()

    def run(*arguments: Any) -> Any:
        with hooked(hook):
            return block(*arguments)

    return checkpoint(run, *arguments, use_reentrant=False)


def _forward(forward: Callable[..., Any], layer: int, *arguments: Any, **keywords: Any) -> Any:
    if (hook := _hook.get()) is None:
        return forward(*arguments, **keywords)
    with _Interceptor(hook, layer) as interceptor:
        output = forward(*arguments, **keywords)
    if not interceptor.fired:
        raise PhysEditError(
            "The KV cache needs PyTorch's own attention. Set the model's attention backend to 'native'."
        )
    return output


class _Interceptor(TorchFunctionMode):
    def __init__(self, hook: AttentionHook, layer: int) -> None:
        self.hook, self.layer, self.fired = hook, layer, False

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return (self._attend if function is scaled_dot_product_attention else function)(*args, **(kwargs or {}))

    def _attend(self, query: Tensor, key: Tensor, value: Tensor, **options: Any) -> Tensor:
        self.fired = True
        return scaled_dot_product_attention(*self.hook(self.layer, query, key, value), **options)
