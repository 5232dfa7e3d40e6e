"""What the demo model has in place of a VAE's decoder."""

import torch
from torch import Tensor, nn

PAINT_CHANNELS = 7
_WIDTH = 24


class Brush(nn.Module):
    """Paints over the source. Paint is, for each pixel, a gain, a colour and a gate. Where the gate is shut, the source
    stays exactly as it is."""

    def __init__(self) -> None:
        super().__init__()
        # Paint arrives patch by patch. These hide the seams, and fit it to the source's edges.
        self.touch_up = nn.Sequential(
            nn.Conv2d(PAINT_CHANNELS + 6, _WIDTH, 3, padding=1),
            nn.SiLU(),
            nn.Conv2d(_WIDTH, _WIDTH, 3, padding=2, dilation=2),
            nn.SiLU(),
            last := nn.Conv2d(_WIDTH, PAINT_CHANNELS, 3, padding=1, bias=False),
        )
        nn.init.zeros_(last.weight)

    def forward(self, source: Tensor, paint: Tensor) -> Tensor:
        paint = paint.to(source)
        seen = torch.cat([source, _painted(source, paint), paint.tanh()], dim=1)
        return _painted(source, paint + self.touch_up(seen.contiguous(memory_format=torch.channels_last)))


def _painted(source: Tensor, paint: Tensor) -> Tensor:
    gain, colour, gate = paint.split(3, dim=1)
    return torch.lerp(source, gain * source + colour, gate.sigmoid())
