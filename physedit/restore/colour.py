"""The tint and tone curve that an editor lays over the whole picture."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ..pictures import Mask, Picture, size_of
from .filters import blur, fit_within, rescale, spread

SAMPLES = 160**2
# No editor drifts further. A larger change, such as a lamp going out, is the edit and must not be fitted away.
MAX_OFFSET, MAX_GAIN = 0.025, 0.12
# Keeps the curve shallow, or on a plain wall it would learn the one shade that a faint shadow has.
RIDGE = 0.01**2


@dataclass(frozen=True)
class Drift:
    tint: Picture
    """What to take from the edit to give it the original's colours."""
    untouched: Mask
    """How well that alone explains each pixel."""

    @property
    def strength(self) -> float:
        return float((self.tint.abs().amax(0) * self.untouched).sum() / self.untouched.sum().clamp_min(1))


def fit_drift(original: Picture, edited: Picture, usable: Tensor) -> Drift:
    """Fit a quadratic in RGB to the `usable` pixels, trusting the ones that miss it less with each round."""
    size = fit_within(size_of(original), SAMPLES)
    before, after = rescale(original, size).flatten(1), rescale(edited, size).flatten(1)
    error = after - before
    candidates = (error.abs() < MAX_OFFSET + MAX_GAIN * before).all(0) & (
        rescale(usable.float(), size).flatten() > 0.99
    )
    if not candidates.any():
        return Drift(torch.zeros_like(edited), torch.zeros(usable.shape))
    centre = after[:, candidates].mean(1, keepdim=True)
    terms = _terms(after - centre).double()
    ridge = torch.diag(torch.tensor([1e-9] + [RIDGE] * (len(terms) - 1)))
    fitted = error[:, candidates].median(1, keepdim=True).values
    for leniency in (8, 6, 4, 4, 3, 3, 3, 3):
        miss = (error - fitted).abs().amax(0)
        scale = leniency * miss[candidates].quantile(0.4).clamp(0.3 / 255, 1.5 / 255)
        weight = candidates / (1 + (miss / scale) ** 2) ** 2
        weighted = terms * (weight / weight.sum())
        curve = torch.linalg.solve(weighted @ terms.T + ridge, weighted @ error.T.double()).T
        fitted = (curve @ terms).float()
    # The edit may hold colours that the fit never saw, and a quadratic runs away outside its data.
    low, high = fitted[:, weight >= weight.max() / 4].aminmax(dim=1, keepdim=True)
    tint = (curve.float() @ _terms(edited.flatten(1) - centre)).clamp_(low, high)
    return Drift(tint.view_as(edited), rescale(weight.view(size), size_of(original)))


def local_tint(difference: Tensor, untouched: Tensor) -> Tensor:
    """What drift is left around a change, continued across it so that its outline does not show."""
    size = fit_within(size_of(difference), 48**2)
    weight = rescale(untouched.float(), size)
    around = spread(rescale(difference * untouched, size) / weight.clamp_min(1e-6), weight)
    return rescale(blur(around, 1), size_of(difference))


def _terms(colours: Tensor) -> Tensor:
    return torch.cat([torch.ones_like(colours[:1]), colours, colours**2, colours * colours.roll(1, 0)])
