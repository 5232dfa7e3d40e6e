"""Bounds on input, set well above real use. Past one, the input is refused before any heavy work."""

from .errors import PhysEditError

MAX_STATES = 8
MAX_STEPS = 1000
MAX_MEGAPIXELS = 16
MAX_CHECKS = 64
MAX_BUDGET = 32
MAX_SIMULATED_SCENES = 1_000_000
SIMULATED_SIZES = range(48, 2049)
MAX_CLIP_FRAMES = 1001
MAX_SCORING_SIZE = 8192
MAX_PIXELS = 160_000_000
MAX_PHOTO_BYTES = 4 * 2**30
MAX_TEXT_LENGTH = 20_000
MAX_RECORD_BYTES = 8 * 2**20
MAX_TEXT_FILE_BYTES = 256 * 2**20


def require_text(text: str, name: str) -> str:
    """Return `text` without surrounding space, refusing it when empty or too long."""
    if len(text) > MAX_TEXT_LENGTH:
        raise PhysEditError(f"The {name} has {len(text):,} characters; the limit is {MAX_TEXT_LENGTH:,}.")
    if not (text := text.strip()):
        raise PhysEditError(f"The {name} is empty.")
    return text


def require_state_count(count: int) -> int:
    if not 1 <= count <= MAX_STATES:
        raise PhysEditError(f"The number of states must be from 1 to {MAX_STATES}, not {count}.")
    return count
