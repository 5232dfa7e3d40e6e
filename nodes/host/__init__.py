"""ComfyUI's MODEL, CLIP and VAE as an editor."""

from pathlib import Path
from typing import Any

from ...physedit.checkpoint import read_card, read_tensors
from .adapter import with_adapter
from .editor import HostEditor
from .families import editor_kind


def host_editor(model: Any, clip: Any, vae: Any, adapter: Path | None = None, release: str = "auto") -> HostEditor:
    """The user's MODEL stays as it is, since other nodes may use it too."""
    editor = editor_kind(model)(model, clip, vae, release)
    if adapter is not None:
        card = read_card(adapter)
        card.require_family(getattr(editor, "family", None), adapter)
        editor.model = with_adapter(model, read_tensors(adapter), card, adapter)
        editor.name = f"{editor.name} + {adapter.name}"
        editor.adopt(card)
    return editor
