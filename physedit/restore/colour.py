"""The tint and tone curve that an editor lays over the whole picture."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ..pictures import Mask, Picture, Size, size_of
from .filters import blur, fit_within, rescale, spread

SAMPLES = 160**2
# No editor drifts further. A larger change, such as a lamp going out, is the edit and must not be fitted away.
MAX_OFFSET, MAX_GAIN = 0.025, 0.12
MAX_FALLOFF = 0.035  # the gain's deviation over the frame; more is a change of light
RIDGE = 0.01**2  # keeps the curve flat where the picture has too few colours to shape it
CLIPPED = 4 / 255  # within noise of black or white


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
    """The drift that most `usable` pixels agree on: a quadratic in RGB, and a slight falloff across the frame."""
    size = fit_within(size_of(original), SAMPLES)
    before, after = rescale(original, size).flatten(1), rescale(edited, size).flatten(1)
    error = after - before
    excess = (error.abs() / (MAX_OFFSET + MAX_GAIN * before)).amax(0)
    excess[(((after - 0.5).abs() > 0.5 - CLIPPED) & (error.abs() > CLIPPED)).any(0)] = torch.inf  # off any curve
    inside = rescale(usable.float(), size).flatten() > 0.99
    candidates = inside & (excess < 1)
    if not candidates.any():
        return Drift(torch.zeros_like(edited), torch.zeros(usable.shape))
    if candidates.sum() > 0.5 * inside.sum():
        # A curve that is mild on most of the picture may go further in its shadows or its most vivid colours.
        candidates = inside & (excess < 2.5)
    centre, falloff = after[:, candidates].mean(1, keepdim=True), _falloff_terms(size)
    colours = _colour_terms(after - centre)
    guides = _colour_terms(before - before[:, candidates].mean(1, keepdim=True))
    terms = torch.cat([colours, falloff * after.mean(0)]), torch.cat([guides, falloff * before.mean(0)])
    fit, weight = _robust_fit(*terms, error, candidates)
    curve, shading = fit.split([len(colours), len(falloff)], dim=1)
    gain = shading @ falloff
    if gain.square().mean().sqrt() > MAX_FALLOFF:
        (curve, weight), gain = _robust_fit(colours, guides, error, candidates), torch.zeros_like(gain)
    # The edit may hold colours that the fit never saw, and a quadratic runs away outside its data.
    low, high = (curve @ colours[:, weight >= weight.max() / 4]).aminmax(dim=1, keepdim=True)
    tint = (curve @ _colour_terms(edited.flatten(1) - centre)).clamp_(low, high).view_as(edited)
    tint.addcmul_(rescale(gain.view(3, *size), size_of(edited)), edited.mean(0))
    # Where the drift ran into black or white, any original beyond that point would have come out the same.
    tint = torch.where(edited < CLIPPED, tint.maximum(edited - original), tint)
    tint = torch.where(edited > 1 - CLIPPED, tint.minimum(edited - original), tint)
    return Drift(tint, rescale(weight.view(size), size_of(original)))


def _robust_fit(terms: Tensor, guides: Tensor, error: Tensor, candidates: Tensor) -> tuple[Tensor, Tensor]:
    """Least squares that trusts the pixels that miss less with each round. Returns the coefficients and the trust.

    `guides` are the same terms on the original. As instruments, they stop the fit from explaining the editor's noise
    or a faint shadow by the very shade that it produced.
    """
    terms, error = terms.double(), error.double()
    ridge = torch.diag(torch.tensor([1e-9] + [RIDGE] * (len(terms) - 1)))
    fitted = error[:, candidates].median(1, keepdim=True).values
    for leniency in (8, 6, 4, 4, 3, 3, 3, 3):
        miss = (error - fitted).abs().amax(0)
        scale = leniency * miss[candidates].quantile(0.4).clamp(0.3 / 255, 1.5 / 255)
        weight = candidates / (1 + (miss / scale) ** 2) ** 2
        weighted = guides * (weight / weight.sum())
        curve = torch.linalg.solve(weighted @ terms.T + ridge, weighted @ error.T).T
        fitted = curve @ terms
    return curve.float(), weight.float()


def local_tint(difference: Tensor, untouched: Tensor) -> Tensor:
    """What drift is left around a change, continued across it so that its outline does not show."""
    size = fit_within(size_of(difference), 48**2)
    weight = rescale(untouched.float(), size)
    around = spread(rescale(difference * untouched, size) / weight.clamp_min(1e-6), weight)
    return rescale(blur(around, 1), size_of(difference))


def _colour_terms(colours: Tensor) -> Tensor:
    return torch.cat([torch.ones_like(colours[:1]), colours, colours**2, colours * colours.roll(1, 0)])


def _falloff_terms(size: Size) -> Tensor:
    y, x = torch.cartesian_prod(*(torch.linspace(-1, 1, length) for length in size)).T
    return torch.stack([x, y, x * y, x**2 - 1 / 3, y**2 - 1 / 3])
