"""A student, spread over the processes, with its optimiser."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator, DistributedType
from torch import Tensor, nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard
from torch.distributed.tensor import DTensor
from torch.overrides import TorchFunctionMode

from physedit.backbones.backbone import Backbone
from physedit.backbones.interception import checkpoint_with_hook
from physedit.checkpoint import Card, save_weights
from physedit.errors import PhysEditError

from .settings import Settings
from .student import blocks_of, saved_tensors


class _Root(nn.Module):
    """DDP and FSDP expect one forward for each backward. A rollout makes many passes, so it runs inside this one."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, work: Callable[[], Any]) -> Any:
        return work()


class _WithoutBf16(TorchFunctionMode):
    """Muon orthogonalises in bf16, which most CPUs only emulate."""

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        widened = {name: torch.float32 if value is torch.bfloat16 else value for name, value in (kwargs or {}).items()}
        return function(*args, **widened)


class Learner:
    def __init__(self, editor: Backbone, card: Card, settings: Settings, accelerator: Accelerator) -> None:
        self.editor, self.card, self.settings, self.accelerator = editor, card, settings, accelerator
        precision = settings.precision or ("fp32" if accelerator.device.type == "cpu" else "bf16")
        self.dtype = torch.bfloat16 if precision == "bf16" else torch.float32
        if settings.gradient_checkpointing:
            editor.network.enable_gradient_checkpointing(checkpoint_with_hook)
        self.root = _Root(editor.network.to(accelerator.device))
        wants_shards = settings.parallelism == "fsdp" or accelerator.distributed_type == DistributedType.FSDP
        self.sharded = wants_shards and torch.distributed.is_initialized()
        self._spread = self._shard() if self.sharded else accelerator.prepare(self._in_full_precision(self.root))
        self.parameters = [parameter for parameter in self.root.parameters() if parameter.requires_grad]
        self.optimizers = self._optimizers()

    def run[T](self, work: Callable[[], T]) -> T:
        """Run anything that calls the model. Every process must make the same passes."""
        with torch.autocast(self.accelerator.device.type, torch.bfloat16, enabled=self.dtype == torch.bfloat16):
            result: T = self._spread(work)
        return result

    def accumulating(self, last: bool) -> AbstractContextManager[None]:
        """Spares DDP an exchange of gradients. FSDP exchanges them each time, which keeps them sharded."""
        return nullcontext() if last or self.sharded else self.accelerator.no_sync(self._spread)

    def update(self, learning_rate: float) -> Tensor:
        """Step the optimiser. Returns the gradient's norm."""
        for parameter in self.parameters:
            # Weights that this layout leaves unused need optimiser state too, or a checkpoint would not load.
            if parameter.grad is None:
                parameter.grad = torch.zeros_like(parameter)
        norm = nn.utils.clip_grad_norm_(self.parameters, self.settings.max_gradient_norm)
        for optimizer in self.optimizers:
            optimizer.param_groups[0]["lr"] = learning_rate
            with _WithoutBf16() if self.accelerator.device.type == "cpu" else nullcontext():
                optimizer.step()
            optimizer.zero_grad()
        return _whole(norm)

    def snapshot(self) -> list[Tensor]:
        return [parameter.detach().clone() for parameter in self.parameters]

    @contextmanager
    def wearing(self, weights: Sequence[Tensor]) -> Iterator[None]:
        """Run with a snapshot's weights for a while. No backward pass may be waiting."""
        own = self.snapshot()
        self._assign(weights)
        try:
            yield
        finally:
            self._assign(own)

    def export(self, path: Path) -> None:
        tensors = {}
        for name, tensor in saved_tensors(self.editor.network, self.card).items():
            whole = _whole(tensor)
            if not whole.isfinite().all():
                raise PhysEditError("Training diverged. Lower learning_rate; the last checkpoint is untouched.")
            if self.accelerator.is_main_process:
                tensors[name] = whole.to("cpu", self.dtype if self.card.kind == "full" else torch.float32)
        if self.accelerator.is_main_process:
            save_weights(tensors, self.card, path)

    @torch.no_grad()
    def _assign(self, weights: Sequence[Tensor]) -> None:
        for parameter, weight in zip(self.parameters, weights, strict=True):
            parameter.copy_(weight)

    def _shard(self) -> nn.Module:
        mesh = init_device_mesh(self.accelerator.device.type, (self.accelerator.num_processes,))
        policy = MixedPrecisionPolicy(self.dtype, torch.float32, cast_forward_inputs=False)
        # Block by block, so that the whole model is never held in fp32.
        for module in (*blocks_of(self.editor.network).values(), self.root):
            fully_shard(self._in_full_precision(module), mesh=mesh, mp_policy=policy, reshard_after_forward=True)
        return self.root

    def _in_full_precision(self, module: nn.Module) -> nn.Module:
        for parameter in module.parameters():
            if parameter.requires_grad and parameter.dtype != torch.float32:
                parameter.data = parameter.data.float()
        return module

    def _optimizers(self) -> list[torch.optim.Optimizer]:
        decay = self.settings.weight_decay
        blocks = blocks_of(self.editor.network).values() if self.settings.optimizer == "muon" else ()
        in_blocks = {id(parameter) for block in blocks for parameter in block.parameters() if parameter.ndim == 2}
        matrices = [parameter for parameter in self.parameters if id(parameter) in in_blocks]
        rest = [parameter for parameter in self.parameters if id(parameter) not in in_blocks]
        optimizers: list[torch.optim.Optimizer] = []
        if matrices:
            optimizers.append(torch.optim.Muon(matrices, weight_decay=decay, adjust_lr_fn="match_rms_adamw"))
        if rest:
            optimizers.append(torch.optim.AdamW(rest, betas=(0.9, 0.95), weight_decay=decay))
        return optimizers


def _whole(tensor: Tensor) -> Tensor:
    return tensor.full_tensor() if isinstance(tensor, DTensor) else tensor
