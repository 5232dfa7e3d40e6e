"""The trainers' settings. Each is a key in a config file and a flag of the command."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from physedit.errors import PhysEditError
from physedit.limits import require_state_count

SCRATCH = "scratch"
STOCK = "stock"


@dataclass(kw_only=True)
class Settings:
    data: Path
    """A folder of trajectories."""
    out: Path
    """Where model.safetensors, checkpoints and logs go. Run the same command again to resume."""
    model: str | None = None
    """A diffusers folder or Hub id, or `scratch` for a new demo model. The default is what --init was trained from."""
    init: str | None = None
    """Start from this weights file, or from `demo`. It decides between LoRA and all weights."""
    lora_rank: int = 64
    """0 trains all weights."""
    demo_layers: int = 5
    """The depth of a new demo model."""
    demo_heads: int = 4
    """The width of a new demo model, in heads of 64 channels."""

    states: list[int] = field(default_factory=lambda: [4])
    """The numbers of states to train for. The first becomes the weights' default."""
    megapixels: float = 1.0
    """The working size."""
    draft_share: float = 0.0
    """The share of steps whose intermediate states have half the side, as in the draft preset."""
    jitter: bool = False
    """Shake every state but the source as it is read, to imitate generated video."""
    held_out: int = 4
    """How many samples to keep out of training and draw in TensorBoard. At most a tenth of the data is kept out."""
    cache: Path | None = None
    """Where latents and text embeddings are kept. The default is inside --out."""
    workers: int = 0
    """How many extra processes read data."""

    steps: int | None = None
    """How many batches to train on. The default is as many as `epochs` takes."""
    epochs: float = 2.0
    """Passes over the data, if `steps` is not given."""
    batch: int = 8
    """Trajectories in one step, over all processes."""
    micro_batch: int = 1
    """Trajectories in one pass of one process. Gradients accumulate up to `batch`."""
    optimizer: Literal["adamw", "muon"] = "adamw"
    """Muon takes the blocks' matrices and leaves the rest to AdamW."""
    learning_rate: float = 1e-5
    """The peak rate."""
    weight_decay: float = 0.0
    """Decoupled, as in AdamW."""
    warmup_steps: int = 0
    """The rate rises over this many steps."""
    cooldown_share: float = 0.0
    """The rate falls to zero over this last share of the steps."""
    max_gradient_norm: float = 1.0
    """Gradients are scaled down to this."""
    seed: int = 0
    """Decides the initial weights, the data order and all noise."""

    precision: Literal["bf16", "fp32"] | None = None
    """Of the arithmetic, and of a file of all weights: by default bf16 on a GPU, and fp32 on a CPU, where bf16 is
    often thirty times as slow. What is trained is kept in fp32."""
    gradient_checkpointing: bool = True
    """Run each block again in the backward pass rather than keep its activations."""
    parallelism: Literal["ddp", "fsdp"] = "ddp"
    """With several processes, `fsdp` shards weights, gradients and optimiser state over them."""
    log_every: int = 10
    """Steps between figures in TensorBoard."""
    save_every: int = 500
    """Steps between checkpoints, and between held-out pictures."""

    def __post_init__(self) -> None:
        if not (self.model or self.init):
            raise PhysEditError("Give a model to train, or weights to start from with --init.")
        for count in self.states or [0]:
            require_state_count(count)
        self.require_positive("steps", "epochs", "batch", "micro_batch", "megapixels", "learning_rate")
        self.require_positive("max_gradient_norm", "log_every", "save_every", "demo_layers", "demo_heads")
        self.require_share("draft_share", "cooldown_share")
        for name in ("lora_rank", "held_out", "workers", "warmup_steps", "weight_decay"):
            if getattr(self, name) < 0:
                raise PhysEditError(f"{name} cannot be negative.")

    def require_positive(self, *names: str) -> None:
        for name in names:
            if (value := getattr(self, name)) is not None and not value > 0:
                raise PhysEditError(f"{name} must be above 0, not {value}.")

    def require_share(self, *names: str) -> None:
        for name in names:
            if (value := getattr(self, name)) is not None and not 0 <= value <= 1:
                raise PhysEditError(f"{name} must be from 0 to 1, not {value}.")


@dataclass(kw_only=True)
class SftSettings(Settings):
    time_grid: int = 1000
    """Training times are drawn from the model's own schedule of this many steps."""
    dropout: float = 0.1
    """How often the prompt is dropped and, independently, the pictures, for classifier-free guidance."""
    forcing_time: float | None = None
    """t_s: history is the true frames, noised to this and denoised by the model. 0 is teacher forcing and 1 the
    paper's self-forcing. By default it is drawn for each state."""
    forcing_shift: float = 0.6
    """A drawn t_s is logit-normal, with this shift."""
    forcing_steps: int = 1
    """ODE steps from t_s to 0."""
    forcing_warmup: float = 0.1
    """The first share of the steps, which is teacher-forced."""
    teacher: str | None = None
    """For the consistency loss: `stock` (the model with its adapter off) or any model with the same latent space."""
    consistency_weight: float = 0.1
    """λ, the weight of the consistency loss."""
    consistency_times: tuple[float, float] = (0.1, 0.5)
    """The range of times that the result is noised to for the teacher."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_positive("time_grid", "forcing_shift", "forcing_steps", "consistency_weight")
        self.require_share("dropout", "forcing_time", "forcing_warmup")
        if not 0 < self.consistency_times[0] <= self.consistency_times[1] <= 1:
            raise PhysEditError("consistency_times must be a rising pair above 0 and at most 1.")


@dataclass(kw_only=True)
class GrpoSettings(Settings):
    epochs: float = 1.0
    """Passes over the data, if `steps` is not given."""
    judge: str | None = None
    """A Hub id, a folder or a server's name. Without one, the reward comes from the simulator's truth."""
    reward: Literal["soft", "hard"] = "soft"
    """`hard` is the paper's share of checks passed. `soft` is their mean probability, which seldom ties."""
    background_weight: float = 0.0
    """The weight of a reward for keeping what the true edit keeps, which is full at 40 dB."""
    group: int = 4
    """G, the rollouts of each prompt."""
    sampling_steps: int = 10
    """Denoising steps for each state."""
    stochastic_steps: int = 2
    """How many of each state's first steps explore, and are trained."""
    cfg: float = 1.0
    """Text guidance during rollouts."""
    noise_level: float = 0.7
    """The strength of the SDE's exploration."""
    updates: int = 1
    """Optimiser steps on each batch of rollouts."""
    clip: float = 1e-4
    """The ratio's clip range, which is tiny since log-probabilities are means over elements."""
    kl_weight: float = 0.01
    """β, the weight of the KL to the starting policy."""
    deviation_floor: float = 0.01
    """The least spread of rewards that an advantage is divided by."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_positive("sampling_steps", "stochastic_steps", "noise_level", "updates", "clip", "deviation_floor")
        if self.init is None:
            raise PhysEditError("GRPO improves SFT weights: give them with --init.")
        if self.group < 2:
            raise PhysEditError("A group needs at least 2 rollouts to compare.")
