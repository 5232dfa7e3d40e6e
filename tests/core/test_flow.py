from itertools import pairwise

import pytest
import torch
from torch.distributions import Normal, kl_divergence

from physedit.flow import add_noise, clean_estimate, euler, sde_step, shifted_schedule

MEAN, DEVIATION = 2.0, 0.5


def marginal(time):
    return (1 - time) * MEAN, (((1 - time) * DEVIATION) ** 2 + time**2) ** 0.5


def gaussian_velocity(noisy, time):
    """E[ε − x | z] when x is Gaussian."""
    mean, deviation = marginal(time)
    return (time - (1 - time) * DEVIATION**2) / deviation**2 * (noisy - mean) - MEAN


def test_the_clean_estimate_undoes_noising_at_each_rows_time():
    clean, noise = torch.randn(2, 3, 4, 5)
    times = torch.tensor([0, 0.3, 1])
    torch.testing.assert_close(clean_estimate(add_noise(clean, noise, times), noise - clean, times), clean)


def test_euler_carries_noise_to_the_target():
    noise = torch.linspace(-2, 2, 9)
    result = euler(gaussian_velocity, noise, shifted_schedule(1000, 3))
    torch.testing.assert_close(result, MEAN + DEVIATION * noise, atol=0.01, rtol=0)


def test_the_sde_keeps_the_odes_marginals():
    torch.manual_seed(0)
    noisy = torch.randn(1, 40_000)
    for step, (time, next_time) in enumerate(pairwise(shifted_schedule(200, 1).tolist()), start=1):
        noisy = sde_step(noisy, gaussian_velocity(noisy, time), time, next_time, 0.7).sample(torch.randn_like(noisy))
        if step % 50 == 0:
            assert (noisy.mean().item(), noisy.std().item()) == pytest.approx(marginal(next_time), abs=0.015)


def test_the_sde_without_noise_is_eulers_step():
    noisy, velocity = torch.randn(2, 1, 6)
    torch.testing.assert_close(sde_step(noisy, velocity, 0.8, 0.5, 0).mean, noisy - 0.3 * velocity)


@pytest.mark.parametrize("time", [1.0, 0.7])
def test_log_probability_and_kl_equal_torchs(time):
    noisy, velocity, other, value = torch.randn(4, 2, 3, 5)
    policy, reference = (sde_step(noisy, each, time, 0.6, 0.7) for each in (velocity, other))
    normal = Normal(policy.mean, policy.deviation)
    torch.testing.assert_close(policy.log_probability(value), normal.log_prob(value).mean((1, 2)))
    expected = kl_divergence(normal, Normal(reference.mean, reference.deviation)).mean((1, 2))
    torch.testing.assert_close(policy.kl_from(reference.mean), expected)
