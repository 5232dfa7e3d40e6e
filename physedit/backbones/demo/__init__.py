"""The demo model's bundled files. It lives in `model`, so that listing these imports nothing heavy."""

import json
from pathlib import Path

_FOLDER = Path(__file__).parent

BUNDLED_MODELS = {"demo": _FOLDER / "demo.safetensors", "demo-teacher": _FOLDER / "demo-teacher.safetensors"}


def bundled_scenes() -> dict[Path, str]:
    """Pictures from the demo model's world that it was not trained on, each with an instruction."""
    instructions = json.loads((_FOLDER / "scenes" / "instructions.json").read_text(encoding="utf-8"))
    return {_FOLDER / "scenes" / name: instruction for name, instruction in instructions.items()}
