"""What a restoration found."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Report:
    shift: tuple[float, float]
    """How far the editor moved the centre of the picture, right and down, in the original's pixels."""
    zoom: tuple[float, float]
    """How much the editor enlarged the scene within its frame, across and down."""
    changed: float
    """The share of the picture that changed."""
    confidence: float
    """The share of the detail in both pictures that lines up."""
    registered: bool
    """If not, the result is the edit, resized."""
    is_global: bool
    """The edit changed the whole picture, so its colours were left as they are."""

    def __str__(self) -> str:
        if not self.registered:
            return f"The edit could not be lined up (confidence {self.confidence:.2f}), so it was only resized."
        extent = "The edit is global" if self.is_global else f"{100 * self.changed:.1f} % of the picture changed"
        return (
            f"{extent}. The editor shifted it by {self.shift[0]:+z.1f}, {self.shift[1]:+z.1f} px and zoomed it by "
            f"{self.zoom[0]:.3f} x {self.zoom[1]:.3f} (confidence {self.confidence:.2f})."
        )
