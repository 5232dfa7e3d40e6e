"""What the demo model knows, so that it can turn away what it does not."""

import re
from collections.abc import Iterable

import torch
from torch import Tensor, nn
from torch.nn.functional import adaptive_avg_pool2d

THUMBNAIL_SIDE = 12


def words_of(text: str) -> list[str]:
    return re.findall(r"\w+", text.casefold())


def vocabulary_of(texts: Iterable[str]) -> list[str]:
    return sorted({word for text in texts for word in words_of(text)})


class Scenery(nn.Module):
    """A Gaussian over thumbnails of the training pictures. Most photos lie far outside it."""

    mean: Tensor
    whitening: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(3 * THUMBNAIL_SIDE**2))
        self.register_buffer("whitening", torch.zeros(len(self.mean), len(self.mean)))

    def fit(self, pictures: Tensor) -> None:
        thumbnails = self._thumbnails(pictures).double()
        # The ridge forgives differences of about two 8-bit levels, such as those of a JPEG copy.
        covariance = thumbnails.T.cov(correction=0) + (2 / 255) ** 2 * torch.eye(len(self.mean)).to(thumbnails)
        variances, directions = torch.linalg.eigh(covariance)
        self.mean.copy_(thumbnails.mean(0))
        self.whitening.copy_(directions / variances.sqrt())
        self.whitening /= 1.5 * self.strangeness(pictures).max().clamp(min=1)

    def strangeness(self, pictures: Tensor) -> Tensor:
        """Below 1 for a picture of the demo's world."""
        distances: Tensor = ((self._thumbnails(pictures) - self.mean) @ self.whitening).norm(dim=1)
        return distances

    def _thumbnails(self, pictures: Tensor) -> Tensor:
        return adaptive_avg_pool2d(pictures, THUMBNAIL_SIDE).flatten(1).to(self.mean)
