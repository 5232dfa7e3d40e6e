"""Rectified flow. Time runs from 1 (noise) to 0 (clean): z = (1 − t)·x + t·ε, and the velocity is v = ε − x."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor

type Time = float | Tensor
"""One time for the whole batch, or one for each of its rows."""

type Velocity = Callable[[Tensor, float], Tensor]


def per_row(time: Time, like: Tensor) -> Tensor:
    """`time`, shaped to broadcast over the batch `like`."""
    return torch.as_tensor(time, dtype=like.dtype, device=like.device).reshape(-1, *[1] * (like.ndim - 1))


def add_noise(clean: Tensor, noise: Tensor, time: Time) -> Tensor:
    return torch.lerp(clean, noise, per_row(time, clean))


def clean_estimate(noisy: Tensor, velocity: Tensor, time: Time) -> Tensor:
    return noisy - per_row(time, noisy) * velocity


def shift_times(times: Tensor, shift: float) -> Tensor:
    """Bend times towards noise (shift > 1) or towards the clean end (shift < 1), keeping 0 and 1."""
    return shift * times / (1 + (shift - 1) * times)


def shifted_schedule(steps: int, shift: float) -> Tensor:
    """The `steps + 1` times from 1 down to 0."""
    return shift_times(torch.linspace(1, 0, steps + 1), shift)


def euler(velocity: Velocity, noisy: Tensor, times: Tensor, on_step: Callable[[], None] = lambda: None) -> Tensor:
    """Follow the flow's ODE from `times[0]` to `times[-1]`."""
    for time, next_time in pairwise(times.tolist()):
        noisy = noisy - (time - next_time) * velocity(noisy, time)
        on_step()
    return noisy


@dataclass(frozen=True)
class Transition:
    """The Gaussian that one SDE step draws from. Its figures are means over each row's elements, in fp32."""

    mean: Tensor
    deviation: float

    def sample(self, noise: Tensor) -> Tensor:
        return self.mean + self.deviation * noise

    def log_probability(self, value: Tensor) -> Tensor:
        return -self._half_squared_distance(value) - math.log(self.deviation * math.sqrt(2 * math.pi))

    def kl_from(self, reference_mean: Tensor) -> Tensor:
        """KL(self ‖ reference), for a reference with the same deviation."""
        return self._half_squared_distance(reference_mean)

    def _half_squared_distance(self, value: Tensor) -> Tensor:
        return (value - self.mean).square().flatten(1).mean(1) / (2 * self.deviation**2)


def sde_step(noisy: Tensor, velocity: Tensor, time: float, next_time: float, noise_level: float) -> Transition:
    """One step of the SDE that has the same marginals as the ODE (Flow-GRPO). At noise level 0 it is Euler's step."""
    step = time - next_time
    # The diffusion is infinite at t = 1, so the first step borrows the schedule's second time.
    diffusion = noise_level * math.sqrt(time / (1 - (time if time < 1 else next_time)))
    noisy, velocity = noisy.float(), velocity.float()
    drift = velocity + diffusion**2 / (2 * time) * (noisy + (1 - time) * velocity)
    return Transition(noisy - step * drift, diffusion * math.sqrt(step))
