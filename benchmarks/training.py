"""Time the trainers' own steps against the same steps without our savings, on Qwen-Image 2.1 with random weights.

Both sides of a ratio train a LoRA with gradient checkpointing on four states, and leave out the encoders and the judge.
The figures are for the layers that are built: one on a CPU, unless told otherwise.
"""

import argparse
import ctypes
import sys
from collections.abc import Iterator
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import torch
from accelerate import Accelerator
from diffusers import QwenImage21Transformer2DModel
from rollout import INSTRUCTION, STATES, Qwen21, pipeline_of
from timing import DistinctKernels, building_on, clock_for, peak_memory, report, timed

from physedit.training import grpo, student
from physedit.training.data.batches import Batch, Reader
from physedit.training.data.encoded import Encodings
from physedit.training.data.order import Request
from physedit.training.data.survey import require_samples
from physedit.training.learner import Learner
from physedit.training.objective import Objective, Step
from physedit.training.settings import GrpoSettings, SftSettings
from physedit.training.sft import FlowMatching
from physedit.trajectory import State, Trajectory, save_trajectory

PAST_WARMUP = Step(9, 10)
M_MMAP_THRESHOLD = -3


def train_once(objective: Objective[Any, Any], batch: Batch) -> None:
    with torch.no_grad():
        experience = objective.gather(batch, PAST_WARMUP)
    loss, _ = objective.learner.run(partial(objective.loss, experience))
    loss.backward()
    # At a rate of zero every way starts from the same weights.
    objective.learner.update(0.0)


def ways(folder: Path, device: torch.device, given: argparse.Namespace) -> Iterator[tuple[str, Any, Batch]]:
    picture = torch.zeros(3, given.side, given.side)
    states = tuple(State(picture, index / STATES) for index in range(STATES + 1))
    save_trajectory(Trajectory(INSTRUCTION, states), folder / "sample")
    samples = require_samples(folder)
    common: dict[str, Any] = {"data": folder, "out": folder, "states": [STATES], "megapixels": given.side**2 / 1024**2}
    sft = SftSettings(**common, model="random", dropout=0, forcing_steps=given.forcing_steps)

    with building_on(device):
        editor = Qwen21("random", pipeline_of(QwenImage21Transformer2DModel(num_layers=given.layers)))
    with patch.object(student, "load_editor", return_value=editor):
        learner = Learner(*student.make_student(sft, samples, device), sft, Accelerator())
    encodings = Encodings(editor, folder / "cache")
    objective = FlowMatching(learner, sft, encodings)
    batch = Reader(encodings, objective.wordings, sft).read(Request(tuple(samples), STATES)).to(device)

    # With no cache, the model's own block-causal pass takes every earlier frame again. The gradient is the same.
    editor.history = "native"
    yield "sft_uncached", objective, batch
    editor.history = "prefix"
    yield "sft", objective, batch
    for name, trained in ("grpo", GrpoSettings.stochastic_steps), ("grpo_all_steps", GrpoSettings.sampling_steps):
        settings = GrpoSettings(**common, init="random", group=given.group, stochastic_steps=trained)
        with patch.object(grpo, "make_reward", return_value=lambda _, results: list(map(float, range(len(results))))):
            policy = grpo.GroupPolicy(learner, settings, encodings)
        yield name, policy, batch


def main() -> None:
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    on_gpu = device.type == "cuda"
    parser = argparse.ArgumentParser(description=__doc__)
    # At 1024, the activations of GRPO on every step would outgrow an 80 GB GPU, and a CPU would need an hour.
    parser.add_argument("--side", type=int, default=512 if on_gpu else 256, help="of the picture, in pixels")
    parser.add_argument("--layers", type=int, default=32 if on_gpu else 1, help="how many to build")
    parser.add_argument("--group", type=int, default=GrpoSettings.group if on_gpu else 2, help="rollouts of a prompt")
    parser.add_argument("--forcing-steps", type=int, default=SftSettings.forcing_steps, help="of self-forcing")
    parser.add_argument("--only", choices=["sft", "grpo"], default="", help="time one trainer")
    parser.add_argument("--repeats", type=int, default=2 if on_gpu else 1, help="of each step")
    parser.add_argument("--every-pass", action="store_true", help="run all the work, not one piece of each kind")
    parser.add_argument("--cpu-time", action="store_true", help="count CPU time, which a busy machine disturbs less")
    parser.add_argument("--json", action="store_true", help="print on one line")
    given = parser.parse_args()
    if sys.platform == "linux" and not on_gpu:
        # Otherwise glibc's heap fragments around the graph's small nodes, to several times what the tensors take.
        ctypes.CDLL(None).mallopt(M_MMAP_THRESHOLD, 2**20)

    found, kernels = {}, DistinctKernels(clock_for(device, given.cpu_time))
    with TemporaryDirectory() as folder:
        for name, objective, batch in ways(Path(folder), device, given):
            if name.startswith(given.only):
                with peak_memory(device) as peak, nullcontext() if on_gpu or given.every_pass else kernels:
                    _, seconds = timed(partial(train_once, objective, batch), kernels, given.repeats)
                found[name] = {"seconds": seconds, "peak_gib": peak.gib}
                print(name, found[name], file=sys.stderr, flush=True)
    pairs = {"sft_vs_uncached": ("sft_uncached", "sft"), "grpo_vs_all_steps": ("grpo_all_steps", "grpo")}
    ratios = {
        key: found[slow]["seconds"] / found[ours]["seconds"] for key, (slow, ours) in pairs.items() if ours in found
    }
    report(device, given, ways=found, ratios=ratios)


if __name__ == "__main__":
    main()
