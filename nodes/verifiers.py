"""The node that chooses a verifier. A workflow can only pick from what the user has installed or set up."""

import logging
from pathlib import Path
from typing import Any

import folder_paths
from comfy import model_management
from comfy_api.latest import io

from ..physedit.errors import PhysEditError
from ..physedit.judges import DEFAULT_MODEL
from ..physedit.judges.settings import read_servers, settings_path
from .sockets import CATEGORY, Verifier

FROM_CLIP = "connected CLIP"
SERVER_PREFIX = "server: "
VLM_FOLDER = "LLM"
"""Other packs keep their language models here, so one download serves them all."""

log = logging.getLogger(__name__)


def model_folders() -> dict[str, Path]:
    """Each installed model by its name, which may be `owner/model`. Of two with one name, the earlier root's wins."""
    folder_paths.add_model_folder_path(VLM_FOLDER, str(Path(folder_paths.models_dir, VLM_FOLDER)))
    found: dict[str, Path] = {}
    for root in map(Path, folder_paths.get_folder_paths(VLM_FOLDER)):
        for config in sorted([*root.glob("*/config.json"), *root.glob("*/*/config.json")]):
            found.setdefault(config.parent.relative_to(root).as_posix(), config.parent)
    return found


def server_choices() -> list[str]:
    try:
        return [SERVER_PREFIX + name for name in read_servers()]
    except PhysEditError as error:
        # Raising while ComfyUI lists its nodes would hide this one.
        log.error("PhysEdit cannot offer your servers. %s", error)
        return []


class LoadVerifier(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="PhysEditLoadVerifier",
            display_name="Load Verifier",
            category=CATEGORY,
            description="Chooses the vision-language model that plans and answers physical checks.",
            inputs=[
                io.Combo.Input(
                    "model",
                    options=[FROM_CLIP, *model_folders(), *server_choices()],
                    default=FROM_CLIP,
                    tooltip="The connected CLIP, a folder in models/LLM, or a server from your own servers.toml.",
                ),
                io.Clip.Input(
                    "clip",
                    optional=True,
                    tooltip="A Qwen3-VL text encoder, such as Qwen-Image 2.1's. It needs no second download.",
                ),
            ],
            outputs=[Verifier.Output("verifier", tooltip="For Plan, Verify and Auto Edit.")],
        )

    @classmethod
    def fingerprint_inputs(cls, model: str = FROM_CLIP, **_: Any) -> list[int]:
        # ComfyUI saves this into pictures with the workflow, so it holds times and nothing from the settings.
        folder = model_folders().get(model)
        files = sorted(folder.iterdir()) if folder else [settings_path()] if model != FROM_CLIP else []
        return [file.stat().st_mtime_ns for file in files if file.is_file()]

    @classmethod
    async def execute(cls, model: str, clip: Any = None) -> io.NodeOutput:
        """Asynchronous only because ComfyUI runs such nodes first, which puts a refusal before the sampling."""
        if model == FROM_CLIP:
            if clip is None:
                raise PhysEditError(
                    f"Connect a Qwen3-VL CLIP, or put a model such as {DEFAULT_MODEL} in models/{VLM_FOLDER} "
                    "and choose it."
                )
            from .clip_judge import ClipJudge

            judge = ClipJudge(clip)
            judge.require_sight()
            return io.NodeOutput(judge)
        if folder := model_folders().get(model):
            from .folder_judge import folder_judge

            return io.NodeOutput(folder_judge(folder))
        name = model.removeprefix(SERVER_PREFIX)
        if server := read_servers().get(name):
            from ..physedit.judges.server import ServerJudge

            return io.NodeOutput(ServerJudge(name, server, model_management.throw_exception_if_processing_interrupted))
        raise PhysEditError(f"The verifier '{name}' is neither in models/{VLM_FOLDER} nor in your servers.toml.")
