"""ComfyUI's entry point."""

from typing import Any


async def comfy_entrypoint() -> Any:
    # Imported here, since pytest and other tools load this file without ComfyUI.
    from .nodes import PhysEdit

    return PhysEdit()
